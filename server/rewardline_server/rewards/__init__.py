"""The built-in rewards. Importing one registers it."""

from rewardline_server.rewards import environment, exact_match, format, math

__all__ = ["environment", "exact_match", "format", "math"]
