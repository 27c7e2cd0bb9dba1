"""A thin RL trainer. Its public parts are `rewardline train` and `losses`."""
