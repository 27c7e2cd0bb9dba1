"""`rewardline watch`: compare the reward that a run trains on with one that it does not."""
