"""Reads a final answer that is a few words, such as a name."""

import re

from rewardline import Sample
from rewardline_server.rewards.answers.finder import (
    Statement,
    final_answer,
    later_statements,
    verbatim_statement,
)
from rewardline_server.rewards.answers.marks import LABELS
from rewardline_server.rewards.answers.retractions import alternative, restatement
from rewardline_server.rewards.parsing.answers import question_text

_LATEX_TEXT = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf)|mbox) ?\{([^{}]*)\}")
_LATEX_SPACE = re.compile(r"\\[ ,;]|~")
_ESCAPED = re.compile(r"\\([&%$#_])")
_WRAPPED = re.compile(
    r'\$([^$]+)\$|"([^"]+)"[,}\s]*|“(.+)”|[‘\'](.+)[’\']|`+([^`]+)`+|\**([^*]+)\*+|\\\((.+)\\\)'
)
_REASON = re.compile(r",? (?:because|since|and not)\b|, (?:not|which|as)\b| \(not\b|，因为")
_HOW_SURELY = re.compile(r"^(?:most )?(?:probably|likely|clearly|certainly|definitely|therefore|indeed) ")
_RIVAL_BEFORE = re.compile(r"\w[*$]*,? or [\s$*\\(]*$")


def short_answers(sample: Sample) -> list[str]:
    """The one answer that is given, first without its markup and then as written. None if there are rivals."""
    answer = final_answer(sample)
    if answer.form is None:
        text = restatement(answer.unmarked) if answer.revised else answer.unmarked.strip()
        return [text] if text else []
    spellings = [_spellings(statement) for statement in answer.statements]
    if len({each[0] for each in spellings}) != 1 or any(map(_has_rival, answer.statements)):
        return []
    return [spelling for spelling in dict.fromkeys(spellings[-1]) if spelling]


def verbatim_answers(sample: Sample) -> list[str]:
    """All that the tag or the labelled line holds. A title or a list may read like a retraction."""
    statement = verbatim_statement(sample, question_text(sample))
    if statement is None or statement.form == "boxed" or _has_rival(statement):
        return []
    stop = "." * statement.after.startswith(".")
    return [_unwrapped(statement.text), statement.text + stop]


def _spellings(statement: Statement) -> list[str]:
    text = statement.text.strip()
    if statement.form == "answer_tag":
        return [text]
    if statement.form == "boxed":
        return [_without_latex(text), text]
    # The sentence's stop may be the answer's own, as in "Washington, D.C."
    stop = statement.after[:1] if statement.after.startswith((".", "!", "?")) else ""
    paragraph = (text + statement.after).partition("\n\n")[0].strip()
    bare = _HOW_SURELY.sub("", _REASON.split(text)[0])
    return [_unwrapped(bare), _unwrapped(text), text, text + stop, paragraph]


def _without_latex(text: str) -> str:
    return _ESCAPED.sub(r"\1", _LATEX_SPACE.sub(" ", _LATEX_TEXT.sub(r"\1", text))).strip()


def _unwrapped(text: str) -> str:
    wrapped = _WRAPPED.fullmatch(text)
    return _without_latex("".join(wrapped.groups(""))) if wrapped else text


def _has_rival(statement: Statement) -> bool:
    if alternative(statement.after) or (
        statement.form not in LABELS and _RIVAL_BEFORE.search(statement.before)
    ):
        return True
    own = _spellings(statement)[0]
    return any(_names_another(each, own) for each in later_statements(statement, LABELS))


def _names_another(later: Statement, own: str) -> bool:
    """Whether a later statement gives another answer. "The answer is well known" only describes this one."""
    describes = (
        later.form == "answer_is" and later.text[0].islower() and (" " in later.text or not own.islower())
    )
    return not describes and own.casefold() not in later.text.casefold()
