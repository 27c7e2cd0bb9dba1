"""The values that a final answer offers, whether it is marked or only the last number."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from rewardline_server.rewards import answers
from rewardline_server.rewards.answers import LABELS, Answer, Statement, is_withdrawn
from rewardline_server.rewards.answers.finder import later_statements
from rewardline_server.rewards.answers.marks import WINDOW
from rewardline_server.rewards.answers.retractions import alternative, find_retraction, without_recall
from rewardline_server.rewards.answers.stance import stance
from rewardline_server.rewards.math.extraction import prose
from rewardline_server.rewards.math.extraction.spans import Span, find_spans
from rewardline_server.rewards.math.notation.units import SCALES, leading_unit

Form = Literal[answers.Form, "bold", "last_number"]

_BOLD = re.compile(r"(?<![\w)])\*\*(?![\s*])([^*\n]{1,200})\*\*(?!:)")
_BOLD_HEADING = re.compile(r"(?i)(?:step|case|part|method) ?\d|\d+\. [a-z]|.*:$")
_JUST_A_NUMBER = re.compile(r"[-$*\\() ]*\d[\d,.$*\\() ]*")
_NUMBER_AND_NOUN = re.compile(
    rf"(?:[Tt]here (?:are|were) |[$*]*[a-z] ?= ?)?(?P<number>{_JUST_A_NUMBER.pattern})"
    r"(?P<noun>(?<= )[a-zA-Z]{2,}|[\u3400-\u9fff]{1,2})?\**"
)
_NUMBER_ON_ITS_LINE = re.compile(r"([a-zA-Z]+: ?)?(-?\d+(?:,\d{3})*(?:\.\d+)?)")
_OPTION_LETTER = re.compile(r"(?:\([A-J]\)|[A-J][).:])(?: |$)")
_WORD = re.compile(r'(?<![\\a-zA-Z{])[a-zA-Z]{2}|^"|[\u0400-\u1dff\u3040-\ud7af]')
_NUMERIC = re.compile(r"[\dπ∞½]|\\pi|\\infty")
_DENIED_EQUATION = re.compile(
    r"(?i)(?:\\text\{)?\s*not\b[^,;.]*="
)  # else "not" would be read as part of a name
_YES_OR_NO = re.compile(r"(?i)(yes|no|true|false)\**[,.] ")
_DITHERS = re.compile(r"(?i)\b(?:yes|no(?! \w)|true|false|or not|wait|actually|maybe|perhaps)\b")
_REASON = re.compile(r",? (?:because|since|as)\b")


class Offer(NamedTuple):
    form: Form
    values: list[str]
    """More than one is a list, or a hedge. None is an empty or unfinished answer."""
    words: str = ""
    """The whole statement, for answers that are words."""


def read_offer(answer: Answer, forms: Collection[Form], question: str = "") -> Offer | None:
    if answer.form is not None:
        return _marked(answer.form, answer.statements, forms, question)
    text = answer.unmarked
    if "bold" in forms and "**" in text and (offer := _in_bold(_tail(text), question)):
        return offer
    return _last_number(text, question) if "last_number" in forms else None


def _marked(form: Form, statements: tuple[Statement, ...], forms: Collection[Form], question: str) -> Offer:
    if any(_DENIED_EQUATION.match(statement.text) for statement in statements):
        return Offer(form, [])
    offered = [_values(statement, question) for statement in statements]
    values = [value for each in offered for value in each]
    if len(statements) != 1:
        # A block of words is a rival to an answer that is no number.
        if values and not any(char.isdigit() for value in values for char in value):
            values += [
                statement.text for statement, each in zip(statements, offered, strict=True) if not each
            ]
        is_repeated = len({statement.text for statement in statements}) == 1
        return Offer(form, values, statements[0].text if is_repeated else "")
    [statement] = statements
    if statement.form in LABELS:
        return Offer(form, values, _without_reasons(statement.text))
    if "," not in statement.text:
        # A later statement that names another number leaves the reader to choose.
        for later in later_statements(statement, forms):
            values += _bare_number(later.text, has_unit=not all(map(_JUST_A_NUMBER.fullmatch, values)))
    return Offer(form, values, _without_reasons(statement.text) if statement.form == "answer_tag" else "")


def _bare_number(statement: str, has_unit: bool) -> list[str]:
    """The number of "68" or "68 apples". After a value that has a unit, "2 hours" may say the same again."""
    found = _NUMBER_AND_NOUN.fullmatch(statement)
    if not found or (has_unit and leading_unit(found["noun"] or "")):
        return []
    return [statement if found["noun"] in SCALES else found["number"].strip("* ")]


def _values(statement: Statement, question: str) -> list[str]:
    values = _stated_values(statement, question)
    other = alternative(statement.after)
    return [*values, other] if values and _JUST_A_NUMBER.fullmatch(other) else values


def _stated_values(statement: Statement, question: str) -> list[str]:
    text, form, before, after = statement
    if form == "boxed" and not after.strip(" \n$.\\])") and not prose.OR.search(before):
        return [text]
    if form == "boxed":
        return [
            *prose.rivals_before(before, after),
            _with_its_unit(text, after),
            *prose.rivals_after(after),
            *prose.rivals_in_words(before, text, after),
        ]
    values = _read_sentence(text, question) if len(text) <= WINDOW else []
    return values + prose.rivals_after(after.lower()) if values else []


def _without_reasons(statement: str) -> str:
    """The words that answer: the `Yes` of "Yes, it is prime", and the `east` of "east, because ..."."""
    statement = statement.strip('* "\n')
    reply = _YES_OR_NO.match(statement)
    if reply and not _DITHERS.search(statement, reply.end()):
        return reply[1]
    return _REASON.split(statement)[0].strip('* "')


def _with_its_unit(boxed: str, after: str) -> str:
    """The unit of a number may stand outside its box."""
    unit = (
        leading_unit(after.removeprefix("$").removeprefix("\\)")) if _JUST_A_NUMBER.fullmatch(boxed) else ""
    )
    return rf"{boxed} \text{{{unit}}}" if unit else boxed


def _read_sentence(sentence: str, question: str) -> list[str]:
    sentence = sentence.strip().removeprefix("**").removesuffix("**")
    if _OPTION_LETTER.match(sentence) or not _WORD.search(sentence):
        return [sentence.replace("** ", " ")] if sentence.strip(" .$") else []
    return prose.stated_value(sentence, question)


def _tail(text: str) -> str:
    """The text that ends with the last digit's line, cut at a line's start where one is near."""
    if len(text) <= 200:
        return text
    end = max(map(text.rfind, "0123456789$π∞½")) + 200
    if end <= WINDOW:
        return text[:end]
    start = text.find("\n", end - WINDOW, end - 600)
    if start < 0:
        start = text.find(" ", end - WINDOW, end - 300)
    return text[start:end] if start >= 0 else ""  # else any cut would be in the middle of a number


def _in_bold(tail: str, question: str) -> Offer | None:
    paragraph = tail.rstrip().rpartition("\n\n")[2]
    for bold in reversed(list(_BOLD.finditer(paragraph))):
        if _BOLD_HEADING.match(bold[1]):
            return None  # a heading, with the working below it
        spans = find_spans(paragraph)
        if inside := [at for at, span in enumerate(spans) if bold.start() <= span.start < bold.end()]:
            if is_withdrawn(paragraph, *bold.span(), question):
                return None
            if len(inside) > 1:
                return Offer("bold", _read_sentence(bold[1], question), bold[1])
            return Offer("bold", prose.offered(paragraph, spans, inside[0], question), bold[1])
    return None


def _last_number(text: str, question: str) -> Offer | None:
    if number := _on_its_own_line(text):
        return Offer("last_number", [number])
    tail = _tail(text)
    spans = find_spans(tail)
    candidates = [at for at, span in enumerate(spans) if _NUMERIC.search(span.text)]
    if not candidates and spans and spans[-1].text.startswith(("$", "\\")):  # a formula that has no digits
        candidates = [len(spans) - 1]
    if not candidates:
        return _in_words(tail.strip(), question)
    *others, last = candidates
    if others and (earlier := spans[others[-1]]).text == spans[last].text:
        resume = find_retraction(tail[earlier.end : spans[last].start], earlier.text, question)
        if resume is not None:
            return _last_number(without_recall(tail[earlier.end + resume :], earlier.text), question)
    if others and _contrasts(tail, spans[others[-1]], spans[last]):
        last = others[-1]
    if is_withdrawn(tail, spans[last].start, spans[last].end, question):
        return Offer("last_number", [])
    return Offer("last_number", prose.offered(tail, spans, last, question), _without_reasons(tail))


def _in_words(text: str, question: str) -> Offer | None:
    if not 0 < len(text) < 100 or is_withdrawn(text, 0, len(text.split()[0]), question):
        return None
    return Offer("last_number", [], _without_reasons(text))


def _on_its_own_line(text: str) -> str:
    """A number that has the last line to itself, or to itself and a label, unless it ends a column of numbers."""
    above, _, line = text.rstrip().rpartition("\n")
    number = _NUMBER_ON_ITS_LINE.fullmatch(line)
    if not number or number[1]:
        return number[2] if number else ""
    introduction = above.rpartition("\n")[2]
    return (
        number[2] if re.search(r"[a-zA-Z:]", introduction) and stance(introduction, "") == "asserted" else ""
    )


def _contrasts(text: str, first: Span, second: Span) -> bool:
    """Whether the second only sets off the first, as in "63, not 62"."""
    gap = text[first.end : second.start]
    is_near = len(gap) < 40 and not re.search(r"[?\n]", gap)
    return is_near and first.text != second.text and stance(gap, text[second.end :]) == "negated"
