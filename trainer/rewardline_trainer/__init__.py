"""A thin RL trainer. Its public parts are `rewardline train`, `losses` and `advantages`."""
