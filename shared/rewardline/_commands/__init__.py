"""The commands that put a data set to the reward service: `score`, `check`, `audit` and `diff`."""
