"""`rewardline export`."""
