"""Chooses the marks that hold the final answer, and leaves out those that are denied or taken back."""

import re
from collections.abc import Collection
from typing import NamedTuple

from rewardline import Sample, Score
from rewardline.sample import may_be_all_reasoning
from rewardline_server.rewards.answers.boxes import last_boxes
from rewardline_server.rewards.answers.labels import last_label
from rewardline_server.rewards.answers.marks import FORMS, LABELS, MAX_MARKS, WINDOW, Form, Mark
from rewardline_server.rewards.answers.prefill import prompt_ending
from rewardline_server.rewards.answers.retractions import REACH, find_retraction, restatement, without_recall
from rewardline_server.rewards.answers.sentences import first_sentence
from rewardline_server.rewards.answers.stance import stance
from rewardline_server.rewards.answers.tags import find_tags
from rewardline_server.rewards.parsing.answers import question_text

MAX_WITHDRAWN = 10

_MAY_BE_REASONING = (
    "cut off, and may be all reasoning: send `reasoning_opened: false` if the template opens none"
)
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,30}\|>|</s>")
_STRUCK_OUT = re.compile(r"(?<!~)~~[^~\s][^~\n]{0,200}(?<!\s)~~(?!~)")
_CONTRAST = re.compile(r"\b(?:but(?: rather)?|sondern|sino|mais)\b|而是|[;；—]|[,，](?= ?(?:it|so|the|是))")
_REPLY = re.compile(r"(?i)^[?？] ?(?:no\b|不是?)")
_DENIAL = re.compile(r"(?:\w+ly )?(?:not|nicht) ")
_FIRST_CLAUSE = re.compile(r"(?:[^\s,;，]|,(?=\d))++(?: [^\s,;，(—–-]++){0,3}")
_LETTER = re.compile(r"[^\W\d]|####")
_ANOTHER_CASE = re.compile(r"(?i)\b(?:if|for|with|when)\b[^.\n]*\d[^.\n]*$")
_LAST_SENTENCE_END = re.compile(r"(?s).*(?:[.!?,;]\s|[。，\n]|\}\$? |</answer>)")


class Statement(NamedTuple):
    """One marked value or sentence, with the text on either side of it."""

    text: str
    form: Form
    before: str
    after: str


class Answer(NamedTuple):
    form: Form | None
    """`None` if nothing is marked."""
    statements: tuple[Statement, ...] = ()
    """Several are a list or a hedge. There is none if the mark is empty or unfinished."""
    unmarked: str = ""
    """If nothing is marked, the text that has not been withdrawn."""
    revised: bool = False
    """An answer was withdrawn before this one."""


def final_answer(sample: Sample, forms: Collection[str] = FORMS, question: str | None = None) -> Answer:
    """The answer in the graded turn's final text."""
    text = sample.last_turn.final_text
    if "}" in text and _closes_a_box(text, sample):
        text = "\\boxed{" + text
    question = question_text(sample) if question is None else question
    return find_answer(text, forms, question, truncated=sample.finish_reason == "length")


def no_answer(sample: Sample, reason: str) -> Score:
    """The 0 of a completion in which no answer is found."""
    return Score(0.0, _MAY_BE_REASONING if may_be_all_reasoning(sample) else reason)


def find_answer(
    text: str, forms: Collection[str] = FORMS, question: str = "", truncated: bool = False
) -> Answer:
    """The last answer that stands. Tags come before boxes, unless a box follows them, and boxes before labels."""
    if "<|" in text or "</s>" in text:
        text = _SPECIAL_TOKEN.sub("\n", text)
    if "~~" in text:
        text = _STRUCK_OUT.sub("", text)
    for withdrawn in range(MAX_WITHDRAWN):
        marks = _last_marks(text, forms, question)
        if not marks:
            return Answer(None, unmarked="" if truncated else text, revised=withdrawn > 0)
        last = marks[-1]
        may_go_on = truncated and last.form in LABELS and last.end == len(text)
        if not last.text or may_go_on or len(marks) > MAX_MARKS:
            return Answer(last.form)
        remaining = _without(last, text, question)
        if remaining is None:
            return Answer(last.form, _statements(marks, text, question), revised=withdrawn > 0)
        text = remaining
    return Answer(None, revised=True)


def verbatim_statement(sample: Sample, question: str) -> Statement | None:
    """All that the last tag holds, or the last box or label and the rest of its line, unless it is withdrawn.

    No words within it count as a retraction, so it is only for comparing as a whole: "Answer: Dr. No".
    """
    text = sample.last_turn.final_text
    marks = _last_marks(text, FORMS, question)
    if len(marks) != 1 or not (mark := marks[0]).text:
        return None
    rest = "" if mark.form == "answer_tag" else text[mark.end : mark.end + WINDOW].partition("\n")[0]
    may_go_on = sample.finish_reason == "length" and mark.form in LABELS and "\n" not in text[mark.end :]
    rest = rest.rstrip(" .?？")
    end = mark.end + len(rest)
    if may_go_on or is_withdrawn(text, mark.start, end, question):
        return None
    return Statement(mark.text + rest, mark.form, text[: mark.start][-120:], text[end : end + WINDOW])


def later_statements(statement: Statement, forms: Collection[str], question: str = "") -> list[Statement]:
    """What a label says after a box or a tag, unless it speaks of another case: "For 9, the answer is 4"."""
    if statement.form in LABELS or not _LETTER.search(statement.after):
        return []
    later = find_answer(statement.after, [form for form in LABELS if form in forms], question).statements
    return [each for each in later if not _ANOTHER_CASE.search(each.before)]


def is_withdrawn(text: str, start: int, end: int, question: str = "") -> bool:
    """Whether the value at this place is negated, doubted, only supposed, or taken back."""
    after = text[end : end + REACH]
    if stance(text[max(0, start - 120) : start], after, question) != "asserted":
        return True
    return find_retraction(after, text[start:end], question) is not None


def _closes_a_box(text: str, sample: Sample) -> bool:
    """Whether the prompt ends by opening a box, and the text closes it."""
    return prompt_ending(sample).rstrip().endswith("\\boxed{") and text.count("}") > text.count("{")


def _last_marks(text: str, forms: Collection[str], question: str) -> list[Mark]:
    tags = find_tags(text) if "answer_tag" in forms and "<" in text else []
    boxes = last_boxes(text) if "boxed" in forms else []
    if tags and not (boxes and tags[-1].text and boxes[-1].start >= tags[-1].end):
        return tags
    if boxes:
        return boxes
    label = last_label(text, forms, question)
    return [label] if label else []


def _without(mark: Mark, text: str, question: str) -> str | None:
    """The text that is left to search if the mark is withdrawn, or `None` if it stands."""
    value, end = mark.text, mark.end
    if mark.form in LABELS and (clause := _FIRST_CLAUSE.match(text, mark.start, mark.end)):
        value, end = clause[0], clause.end()  # the rest of the sentence may take it back
    before, after = text[max(0, mark.start - 120) : mark.start], text[end : end + REACH]
    if mark.form in LABELS and (denial := _DENIAL.match(mark.text)):
        return _without_denial(mark, denial.end(), text)
    is_a_title = mark.form == "answer_line" and " " in value and after.startswith("?")
    found = "asserted" if is_a_title else stance(before, after, question)
    if found == "asserted":
        resume = find_retraction(after, value, question)
        return None if resume is None else without_recall(text[end + resume :], value)
    sentence = first_sentence(after)
    contrast = _CONTRAST.search(sentence)
    rest = text[end + (contrast.end() if contrast else len(sentence)) :]
    if found == "doubted":
        return rest
    return _earlier_text(text, mark, value if found == "negated" else "") + _REPLY.sub("", rest)


def _without_denial(mark: Mark, length: int, text: str) -> str | None:
    """Reads "the answer is not 62 but 63". With nothing else to go on, "not guilty" is the answer."""
    if contrast := _CONTRAST.search(mark.text):
        rest = text[mark.start + contrast.end() :]
        return text[: mark.start] + rest if contrast[0].isalpha() or " " in contrast[0] else rest
    earlier, rest = _earlier_text(text, mark, mark.text[length:]), text[mark.end :]
    has_other = last_label(earlier + rest, LABELS) or re.search(r"(?i)\bit(?: is|['’]s)\b|\d", rest[:WINDOW])
    return earlier + rest if has_other else None


def _earlier_text(text: str, mark: Mark, denied: str) -> str:
    """What stands before the mark's clause, or nothing if the denied value is there too."""
    start = max(0, mark.start - 120)
    boundary = _LAST_SENTENCE_END.match(text[start : mark.start].rstrip(" \n$\\[("))
    earlier = text[: start + (boundary.end() if boundary else 0)]
    denied = denied.strip(" *$()")
    is_repeated = denied and re.search(rf"(?<![\w.]){re.escape(denied)}(?!\.?\w)", earlier)
    return "" if is_repeated else earlier


def _statements(marks: list[Mark], text: str, question: str) -> tuple[Statement, ...]:
    statements: list[Statement] = []
    starts, ends = [0, *(mark.end for mark in marks)], [*(mark.start for mark in marks[1:]), len(text)]
    for mark, start, end in zip(marks, starts, ends, strict=False):
        before = text[max(start, mark.start - 120) : mark.start]
        after = text[mark.end : min(end, mark.end + WINDOW)]
        if mark is not marks[-1] and _is_ruled_out(mark, before, after, question):
            continue
        if mark.form != "answer_tag":
            statements.append(Statement(mark.text, mark.form, before, after))
        elif (inner := find_answer(mark.text, ("boxed", *LABELS), question)).form:
            statements += inner.statements
        else:
            statements.append(Statement(_settled_on(inner.unmarked, question), mark.form, before, after))
    return tuple(statements)


def _settled_on(block: str, question: str) -> str:
    """A block's contents, or what they settle on if their first sentence is taken back."""
    first = first_sentence(block[:WINDOW])
    resume = find_retraction(block[len(first) :], first, question) if len(block) <= WINDOW else None
    return block if resume is None else restatement(block[len(first) + resume :])


def _is_ruled_out(mark: Mark, before: str, after: str, question: str) -> bool:
    """Whether an earlier mark is no rival to the last. One that is only doubted is still a guess."""
    is_denied = stance(before, after, question) in ("negated", "supposed")
    return is_denied or find_retraction(f"{after}\\boxed", mark.text, question) is not None
