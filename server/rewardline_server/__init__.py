"""The reward service. Its interface is HTTP and `rewardline serve`; every module here is private."""
