"""A mark is a tag, a box or a label that says "this is the answer"."""

import re
from typing import Literal, NamedTuple, get_args

Form = Literal["boxed", "hashes", "answer_line", "answer_tag", "answer_is"]
FORMS: tuple[Form, ...] = get_args(Form)
LABELS: tuple[Form, ...] = ("hashes", "answer_line", "answer_is")

WINDOW = 1200
"""How much text beside a mark is read closely. It bounds the work, whatever the completion's length."""
MAX_MARKS = 50

_PLACEHOLDER = re.compile(
    r"""
    (?:\\text\{)? [\s<\[{($"'`*]*
    (?: \.\.\. | … | \\[lc]?dots | LETTER
      | (?i: (?:(?:your|my|the|final)[ _]){0,2} answer (?:(?:\ goes)?[ _]here)? ) )
    [\s>\]})$"'`*.]*
    """,
    re.VERBOSE,
)
_INTRODUCES_A_MARK = re.compile(
    r"(?i)(?:\b(?:in|inside|within|into|between|using|use|with|the|an?|format:?)\s[\s$*\\(]*|[`\"'“]\$?|[在用入] ?)$"
)
_NAMES_A_MARK = re.compile(r"(?i)[`\"'”$*\\) ]*(?:tags?|format|notation|command|blocks?|标签)\b")


class Mark(NamedTuple):
    form: Form
    start: int
    """Where the value starts, or the box or tag around it."""
    end: int
    text: str
    """Empty if the mark is left empty or is never closed."""


def is_only_mentioned(mark: Mark, text: str) -> bool:
    """Whether the text talks about the mark, as in "I will put it in \\boxed{}"."""
    if mark.text.strip("`'\" ") not in ("", "and"):  # "between <answer> and </answer>"
        return bool(_PLACEHOLDER.fullmatch(mark.text[:60]))
    before = text[max(0, mark.start - 20) : mark.start]
    return bool(_INTRODUCES_A_MARK.search(before) or _NAMES_A_MARK.match(text, mark.end))
