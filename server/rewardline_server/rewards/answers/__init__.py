"""The one place that finds a completion's final answer. It never sees the gold answer."""

from rewardline_server.rewards.answers.fences import CodeBlock, fenced_blocks, find_code
from rewardline_server.rewards.answers.finder import (
    Answer,
    Statement,
    final_answer,
    find_answer,
    is_withdrawn,
    no_answer,
)
from rewardline_server.rewards.answers.marks import FORMS, LABELS, Form
from rewardline_server.rewards.answers.short import short_answers, verbatim_answers

__all__ = [
    "FORMS",
    "LABELS",
    "Answer",
    "CodeBlock",
    "Form",
    "Statement",
    "fenced_blocks",
    "final_answer",
    "find_answer",
    "find_code",
    "is_withdrawn",
    "no_answer",
    "short_answers",
    "verbatim_answers",
]
