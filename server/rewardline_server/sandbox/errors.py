"""The sandbox's own failures, which are never a score."""

from rewardline import RewardlineError


class SandboxError(RewardlineError):
    """The sandbox failed, through no fault of the program."""
