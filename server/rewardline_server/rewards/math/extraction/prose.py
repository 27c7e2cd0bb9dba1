"""Finds which of the maths in a sentence is offered as the answer, and what is offered beside it."""

import re
from collections.abc import Sequence

from rewardline_server.rewards.answers.stance import stance
from rewardline_server.rewards.math.extraction.spans import NUMBER, Span, find_spans
from rewardline_server.rewards.math.notation.units import SCALES, UNITS, leading_unit

OR = re.compile(r"or\b(?<!\wor)")  # a pattern that opens with letters is searched for faster
_JOINED = re.compile(
    r"""
    (?P<unit> (?: (?!or\b|and\b) [a-z]+\  ){0,2}? [a-z]*? )     # up to three words after the first value
    [\s,;(]*
    (?: (?P<word> \b (?:or|and/or|and|maybe|perhaps|possibly|otherwise|vs|oder|ou|или|或者?) \b )
        (?: [\s,]+ (?:maybe|perhaps|possibly|else|even|also|rather|it|is|could|might|be) )* )?
    \s*
    """,
    re.VERBOSE,
)
_MARKUP = re.compile(r"\\(?:text\w*|q?quad|[ ,;()\[\]])|[$*{}]")
# What may stand just before a value: "is about", "in the first", "not".
_COPULA = re.compile(
    r"(?:\b(?:is|are|was|were|be|equals|equal to)|[=:])(?: (?:approximately|about|exactly|only|just))?[\s*]*$"
)
_ASIDE = re.compile(
    r"(?:\b(?:in|on|at|for|after|before|over|than|per|with|from|all|of) "
    r"(?:the |a |these |those )?(?:first |last |full )?|#)$"
)
_BOUND = re.compile(
    r"(?:\b(?:(?:more|less|greater|fewer) than|between)(?: or equal to)?|^(?:above|below|over|under)"
    r"|(?<![-=<>\w/])[<>]=?|[≤≥])[\s*]*$"
)
_SUBORDINATE = re.compile(r"\b(?:because|since|if|when|where|given|after|so that)\b")
# The `west` of "west or X", and of "X or west".
_WORDS_BEFORE = re.compile(r"(?<![\w\\{])((?:no |infinitely )?[a-zA-Z]+),? or [\s$*\\(\[]*$")
_WORDS_AFTER = re.compile(
    r"[$*\\)\]]*,? or (?:maybe |perhaps )?([a-zA-Z]+(?: [a-z]+){0,2})[$*]* *(?:[.!?\n]|$)"
)
_NO_VALUE = re.compile(
    r"(?i)no \w+(?: \w+)?|none|undefined|impossible|infinit\w+(?: \w+)?|does not exist|DNE"
)
_CONNECTIVES = "so thus hence therefore then finally consequently indeed exactly namely".split()
_NUMBER_THEN_OR = re.compile(r"(?<![\w^{=/.,])(?P<number>-?\d[\d.]*)(?P<gap>\D{0,30}\bor\b[^\d=]{0,20})$")
_THEN_OR = re.compile(r"[^\d\n]{0,30}?\b(?:or|maybe|perhaps|possibly)\b[a-z ,]{0,20}")
_ONLY_NUMBERS = re.compile(r"[-$\\()\d.,/ ]+")
_NEXT_WORD = re.compile(r" ?(%|(?:square |cubic )?[a-zA-Z]+(?:\.[mM]\b)?)")
_OR_MORE = re.compile(r" or (?:more|less|fewer|greater|higher|lower)\b")


def offered(text: str, spans: Sequence[Span], at: int, question: str = "") -> list[str]:
    """The span at `at` and those listed beside it, as in `4, 5 or 6`, each with its unit. None if denied."""
    first = last = at
    while first > 0 and _are_joined(text, spans[first - 1], spans[first]):
        first -= 1
    while last + 1 < len(spans) and _are_joined(text, spans[last], spans[last + 1]):
        last += 1
    before, after = text[max(0, spans[first].start - 120) : spans[first].start], text[spans[last].end :]
    if _BOUND.search(before[-30:]) or stance(before, after, question) != "asserted":
        return []
    values = [span.text + _unit_after(text, span) for span in spans[first : last + 1]]
    value = spans[at].text
    return values + (rivals_in_words(before, value, after) or _listed_words(before[-60:], value, after))


def rivals_before(before: str, after: str) -> list[str]:
    """The `4` of "4 or X", and the whole sum of "30 + 28, or X". `after` is what follows X."""
    found = _NUMBER_THEN_OR.search(before) if OR.search(before) else None
    if not found or not joins_rivals(found["gap"], after):
        return []
    spans = find_spans(before[: found.end("number")])
    return [spans[-1].text if spans and spans[-1].end == found.end("number") else found["number"]]


def rivals_after(after: str) -> list[str]:
    """The `5` of "X, or maybe 5"."""
    gap = _THEN_OR.match(after.lstrip("$").replace(r"\)", "", 1))
    if not gap:
        return []
    rest = gap.string[gap.end() :].lstrip("} ")
    spans = find_spans(rest[:200])
    if spans and spans[0].start == 0 and joins_rivals(gap[0].replace(".", " "), rest[spans[0].end :]):
        return offered(rest, spans, 0)
    return []


def _listed_words(before: str, value: str, after: str) -> list[str]:
    """The others of a list of single words, on one line or several, of which only one is marked as maths."""
    if re.search(r"\d", value):
        return []
    placeholder = "\0"
    all_lines = before + placeholder + after[:100]
    own_line = before.rpartition("\n")[2] + placeholder + after[:100].partition("\n")[0]
    for text in (all_lines, own_line):
        items = [word for item in re.split(r"[,;/|\n]| and ", text) if (word := item.strip(" ."))]
        if all(item == placeholder or item.isalpha() for item in items):
            return [item for item in items if item.isalpha() and item.lower() not in _CONNECTIVES]
    return []


def rivals_in_words(before: str, value: str, after: str) -> list[str]:
    """What is offered beside a value without being maths: `\\text{east} or west`, `3 or no solution`."""
    is_number = bool(re.search(r"\d", value))
    if " or " not in before and " or " not in after[:20]:
        return []
    found = (_WORDS_BEFORE.search(before), _WORDS_AFTER.match(after))
    words = [each[1] for each in found if each]
    # Beside a number, other words are mostly its unit or a gloss, as in "12, or a dozen".
    return [each for each in words if _NO_VALUE.fullmatch(each)] if is_number else words


def stated_value(sentence: str, question: str) -> list[str]:
    """What a sentence that follows "the answer is" offers. Its other numbers mostly repeat the question's."""
    spans = find_spans(sentence)
    if not spans:
        return []
    if not sentence[: spans[0].start].strip("*_\"' "):
        return offered(sentence, spans, 0)
    clause = _SUBORDINATE.search(sentence, spans[0].end)
    main = [at for at, span in enumerate(spans) if not clause or span.start < clause.start()]
    asked = set(re.findall(NUMBER, question))
    for candidates in (main, range(len(spans))):
        if after_copula := [at for at in candidates if _COPULA.search(sentence, 0, spans[at].start)]:
            return offered(sentence, spans, after_copula[-1])
        numeric = [at for at in candidates if re.search(r"\d", spans[at].text)]
        new = [at for at in numeric if spans[at].text.strip("$") not in asked]
        if len(new) == 1:
            return offered(sentence, spans, new[0])
        if plain := [at for at in new or numeric if not _ASIDE.search(sentence, 0, spans[at].start)]:
            return offered(sentence, spans, plain[0])
    return offered(sentence, spans, main[-1])


def joins_rivals(gap: str, after: str) -> bool:
    """Whether the text between two values offers them side by side. `after` is what follows the second."""
    joined = _JOINED.fullmatch(_MARKUP.sub(" ", gap).strip(" ").lower()) if len(gap) < 80 else None
    if not joined:
        return False
    unit = joined["unit"].strip()
    if not unit:
        return True
    following = after.lstrip("$* ").lower()
    is_either = joined["word"] not in (None, "and")
    if not is_either and unit in UNITS and following.partition(" ")[0].rstrip(".") in UNITS:
        return not re.search("[,;(]", gap)  # "3 hours and 20 minutes" is not 3
    # "90 minutes, or 1.5 hours" says one thing twice.
    singular = unit.split()[0].removesuffix("s")
    has_other_unit = re.match(r"[a-z]", following) and not following.startswith(singular)
    return is_either and not has_other_unit


def _are_joined(text: str, a: Span, b: Span) -> bool:
    gap = text[a.end : b.start]
    if ";" in gap and stance("", text[b.end :]) == "negated":
        return False  # "63; 62 is wrong"
    are_numbers = _ONLY_NUMBERS.fullmatch(a.text) and _ONLY_NUMBERS.fullmatch(b.text)
    if not re.search("[a-z]", gap) and not are_numbers:
        return "," in gap and "\n" not in gap and not gap.strip(", ")  # lines of working are not a list
    return joins_rivals(gap, text[b.end : b.end + 30])


def _unit_after(text: str, span: Span) -> str:
    """The words after a value that belong to it, with a space before them."""
    after = text[span.end : span.end + 40]
    if _OR_MORE.match(after):
        return " or more"
    if unit := leading_unit(after):
        return f" {unit}"
    found = _NEXT_WORD.match(after)
    if not found:
        return ""
    word = found[1].split()[-1].lower().replace(".", "")
    return f" {found[1]}" if word in (*SCALES, "am", "pm", "%", "percent", "squared", "cubed") else ""
