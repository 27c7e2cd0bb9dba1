"""`rewardline report`."""
