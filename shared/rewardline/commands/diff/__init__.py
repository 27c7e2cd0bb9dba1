"""`rewardline diff`."""

from rewardline.commands.diff.command import command

__all__ = ["command"]
