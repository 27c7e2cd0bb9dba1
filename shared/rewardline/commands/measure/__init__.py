"""`rewardline measure`."""
