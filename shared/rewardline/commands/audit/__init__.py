"""`rewardline audit`."""
