"""The `rewardline` command: one file or folder for each of its commands."""
