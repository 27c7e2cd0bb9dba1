"""The question's own expression has the value that it asks for, and a policy would learn to write it back."""

import re
from functools import lru_cache

from rewardline_server.rewards.math.notation.units import UNITS
from rewardline_server.rewards.math.notation.values import unit_of
from rewardline_server.rewards.parsing.options import read_options

MAX_LENGTH = 1000

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_LAYOUT = re.compile(
    r"""
      \\(?:text\w*|mbox|mathrm) \ ?\{[^{}]*\} (?:\^\d)?         # words and units
    | \\(?:left|right|displaystyle|cdot|times|circ) (?![a-z])
    | \\[()\[\],;!\ ]                                           # delimiters and spacing
    | (?<=\\) [dt] (?=frac|binom)
    | [\s${}*×·°]
    """,
    re.VERBOSE,
)
_PADDING = re.compile(r"[-+] ?0(?![\d.])|(?:\\cdot|\\times|[*×/^]) ?(?:1(?![\d.])|\{1\})")
_ORNAMENT = re.compile(r"[()|]|^\+|(?<![\d.])0+(?=\d)|\.0+(?!\d)")  # `+(02)^{10.0}` is still `2^{10}`
_IN_LATEX = {
    "÷": r"\\div",
    r"\*\*(?=\d)|(?<=\d) (?:raised )?to the (?:power (?:of )?)?(?=\d)": "^",
    r"(?<=\d) squared": "^2",
    r"(?<=\d) cubed": "^3",
    r"(?<=\d) factorial": "!",
    r"factorial of (\d+)": r"\1!",
    r"(\d+) ?(?:\\?choose|C) ?(\d+)|C\((\d+), ?(\d+)\)": r"\\binom{\1\3}{\2\4}",
    r"(?:√|square root of |(?<!\\)sqrt)\(?(\d+)\)?": r"\\sqrt{\1}",
    r"[⁰¹²³⁴-⁹]+": r"^\g<0>",
}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
# One number without its layout: a fraction, a multiple of π, an angle or a percentage.
_LITERAL = re.compile(r"-?(?:\d*\\frac)?-?[\d.,]*(?:\\pi|π)?/?\d*(?:\\pi|π)?(?:\^|\\?%)?")
_ASKS_FOR_A_FORM = re.compile(
    r"(?i)\b(?:convert|simplif|reduce|lowest terms|simplest form|to radians|to degrees|in radians|in degrees"
    r"|(?:as|to) an? (?:\w+ )?(?:decimal|fraction|percent|mixed number))"
)


def is_echo(values: list[str], gold: str, question: str) -> bool:
    """Whether the values that are offered, together or each by itself, only repeat the question."""
    if not question or values == [gold]:
        return False
    if _is_echo(", ".join(values), gold, question):
        return True
    is_one_value = len(values) > 1 and "," not in gold
    return is_one_value and all(_is_echo(value, gold, question) for value in values)


def _is_echo(given: str, gold: str, question: str) -> bool:
    if len(given) > MAX_LENGTH or given.partition("=")[0].strip() == gold:  # `42 = 17 + 25`
        return False
    # An equation may be copied whole, or a name be given to the copy.
    sides = {(given, gold), (given.rpartition("=")[2], gold.rpartition("=")[2])}
    if any(_symbols(one) == _symbols(other) for one, other in sides):
        return _is_unconverted(given, gold, question)
    copies = {_bare(each) for one, _ in sides for each in (one, _PADDING.sub("", one))}
    copies |= {_ORNAMENT.sub("", copy) for copy in copies if re.fullmatch(r"[^-a-z]*[!^][^-a-z]*", copy)}
    return any(_is_copied(copy, gold, question) for copy in copies) or _is_unconverted(given, gold, question)


def _is_unconverted(given: str, gold: str, question: str) -> bool:
    """The question's own quantity, in another unit than the gold's: `2 km` for "How many metres is 2 km?"."""
    number, unit, gold_unit = _NUMBER.search(given.rpartition("=")[2]), unit_of(given), unit_of(gold)
    if not (number and unit and gold_unit) or unit == gold_unit or number[0] in _NUMBER.findall(gold):
        return False
    words = re.findall(rf"(?<![\d.]){re.escape(number[0])}(?![\d.])(?:\\text\w*|\\mathrm|\W)*(\w+)", question)
    return any(UNITS.get(word.lower(), word) == unit[0][0] for word in words)


def _is_copied(copy: str, gold: str, question: str) -> bool:
    """Whether the question has this expression, other than as one of its options."""
    # A lone number may be in the question by chance, and is the answer unless another form is wanted.
    if not re.search(r"[\d\\+^/-]", copy) or (
        _LITERAL.fullmatch(copy) and not _ASKS_FOR_A_FORM.search(question)
    ):
        return False
    if not re.search(rf"(?<![\d.]){re.escape(copy)}(?!\.?\d)", _bare(question)):
        return False
    is_an_option = any(copy in _bare(option) for option in read_options(question).values())
    return not (is_an_option or re.match(r"\(?[A-J]\)", _bare(gold)))


@lru_cache(maxsize=256)  # one sample needs each text several times
def _bare(text: str) -> str:
    for pattern, latex in _IN_LATEX.items():
        if re.search(pattern, text):  # few match, and `sub` prepares its replacement even then
            text = re.sub(pattern, latex, text)
    return _LAYOUT.sub("", text.translate(_SUPERSCRIPTS)).rstrip(".,")


def _symbols(text: str) -> list[str]:
    """What stays the same when only the notation or the order of terms changes."""
    bare = _bare(text).replace("√", "sqrt").replace("π", "pi")
    bare = re.sub(r"\\(?:frac|[lg]eq?)|(?<=\d)[a-zA-Z]{2,}$", "", bare)
    return sorted(re.findall(r"[1-9a-zA-Z]", bare))
