"""The one place that finds a completion's final answer. It never sees the gold answer."""

from rewardline_server.rewards.answers.fences import CodeBlock, fenced_blocks, find_code

__all__ = ["CodeBlock", "fenced_blocks", "find_code"]
