"""The unit that a question asks for, which a gold answer often leaves out."""

import re

from rewardline_server.rewards.math.notation.units import (
    CURRENCIES,
    PERCENT,
    Unit,
    in_latin_letters,
    leading_unit,
)
from rewardline_server.rewards.math.notation.values import unit_of
from rewardline_server.rewards.math.quantities import UNCHANGED, conversions

_ASKS = re.compile(
    r"""
    (?: (?P<counted> (?i: how\ many | 多少 | 几
                        | (?:what\ \w+(?:\ be)?|find|calculate|compute|determine)\ the\ (?:\w+\ ){0,2}number\ of )
                     (?:\ (?:more|fewer|total|whole|full|extra|additional))? )
      | \b(?i:in|into|to|(?P<nearest>nearest)) (?:\ (?:units|terms)\ of)? (?=\ [$\\(]*[^\W\d])
      | (?<=[a-z])(?=\ \([^\W\d][^ ()]*\)) )
    \ (?:[$(]|\\\(|\\(?:text|mathrm)\{)*
    """,
    re.VERBOSE,
)
_NAMED_UNIT = re.compile(
    r"(?i)^(?:kilo|mega|giga|milli|micro|nano)?"
    r"(?:joule|watt|newton|volt|ampere|pascal|hertz|ohm|calorie|byte|ton(?:ne)?)s?\b"
)
_REQUEST = re.compile(
    r"(?i)[?？]|多少|\b(?:what|how|find|give|express|calculate|compute|determine|estimate|answer|round|convert|write)\b"
)
_QUESTION_WORD = re.compile(r"\b(?:How|What)\b")
_ALSO_PLAIN_WORDS = ("second", "minute", "hour", "day", "week", "month", "year", "foot", "yard", "degree")
_MONEY = re.compile(r"\\\$|^\$[\d,.]+$|[€£₹]")
_SIGNS = {"$": "dollar", "€": "euro", "£": "lb", "₹": "rupee"}  # "pounds" is read as lb


def is_in_another_unit(given: str, gold: str, question: str) -> bool:
    """Whether `given` is `5 km`, where the gold answer is 5 and the question asks "How many metres?"."""
    unit = (unit_of(given) or _currency(given)) if question else ()
    if not unit or unit == PERCENT or unit_of(gold):
        return False
    for ask in reversed(list(_ASKS.finditer(_requests(question)))):
        if not (asked := _unit_at(ask)):
            continue
        if ask["nearest"] and ("." in gold or asked[0][0] == "cent"):
            continue  # "to the nearest cent" is a precision, and the answer is still in dollars
        ways = conversions(unit, asked)
        if UNCHANGED in ways:
            return False
        # "In seconds" may describe another quantity. "How many seconds" is the question itself.
        is_the_question = ask["counted"] and not _QUESTION_WORD.search(ask.string, ask.end())
        if (
            ways
            or (is_the_question and len(unit) == len(asked) == 1)
            or (asked[0][0] in CURRENCIES and (unit[0][0] in CURRENCIES or "£" in given))
        ):
            return True
    return False


def _currency(given: str) -> Unit:
    sign = _MONEY.search(given)
    return ((_SIGNS[sign[0].lstrip("\\")[0]], 1),) if sign else ()


def _requests(question: str) -> str:
    """The sentences that ask for something, as opposed to giving facts."""
    sentences = re.split(r"(?<=[.?!])\s|(?<=[。？])", in_latin_letters(question[-2000:]))
    return " ".join(filter(_REQUEST.search, sentences))


def _unit_at(ask: re.Match[str]) -> Unit:
    following = ask.string[ask.end() : ask.end() + 40]
    written = leading_unit(following) or "".join(_NAMED_UNIT.findall(following))
    is_a_variable = len(written) == 1 and written not in "mgsL"  # "in A"
    is_a_date_or_rank = (
        ask[0].lower().startswith(("in", "to")) and written in _ALSO_PLAIN_WORDS
    )  # "in week 2"
    if is_a_variable or is_a_date_or_rank:
        return ()
    if scale := re.match(r"degrees? (Celsius|Fahrenheit)", following):
        written = scale[0]
    return unit_of(rf"1 \text{{{written}}}") if written else ()
