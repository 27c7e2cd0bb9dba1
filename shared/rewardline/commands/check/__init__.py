"""`rewardline check`."""
