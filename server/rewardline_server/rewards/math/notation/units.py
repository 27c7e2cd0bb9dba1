"""The words that may follow a number: its unit, or words that change it."""

import re
from collections.abc import Sequence

Unit = tuple[tuple[str, int], ...]
"""Names and their powers: `m/s²` is `(("m", 1), ("s", -2))`. A name may be any word, such as `apples`."""

PERCENT: Unit = (("percent", 1),)
DEGREE: Unit = (("degree", 1),)
RADIAN: Unit = (("radian", 1),)

CURRENCIES = ("dollar", "cent", "euro", "rupee", "yen", "yuan")
UNITS = {
    spelling: spellings.split()[0]
    for spellings in (
        "mm millimeter millimeters millimetre millimetres",
        "cm centimeter centimeters centimetre centimetres",
        "dm decimeter decimeters",
        "m meter meters metre metres",
        "km kilometer kilometers kilometre kilometres",
        "in inch inches",
        "ft foot feet",
        "yd yard yards",
        "mi mile miles",
        "mg milligram milligrams",
        "g gram grams",
        "kg kilogram kilograms",
        "lb lbs pound pounds",
        "oz ounce ounces",
        "ml milliliter milliliters millilitre millilitres",
        "L liter liters litre litres",
        "gal gallon gallons",
        "s second seconds sec secs",
        "minute minutes min mins",
        "h hr hrs hour hours",
        "day days",
        "week weeks",
        "month months",
        "year years",
        "dollar dollars usd",
        "cent cents",
        "euro euros eur",
        "rupee rupees",
        "yen",
        "yuan",
        "degree degrees deg",
        "radian radians rad",
        "mph",
        "am",
        "pm",
    )
    for spelling in spellings.split()
}
_CHINESE_UNITS = {
    **{
        "毫米": "mm",
        "厘米": "cm",
        "分米": "dm",
        "千米": "km",
        "公里": "km",
        "米": "m",
        "毫升": "ml",
        "升": "L",
    },
    **{"千克": "kg", "公斤": "kg", "克": "g", "秒": "s", "分钟": "minutes", "小时": "hours", "天": "days"},
}
SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
NUMBER_WORDS = {
    word: value
    for value, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
        "seventeen eighteen nineteen twenty".split()
    )
}
_NOT_UNITS = {
    *"or not no maybe perhaps possibly probably wrong incorrect false than least most above below plus minus".split(),
    *"negative root factorial half halves third thirds quarter fourths fifths tenths hundredths thousandths".split(),
    *NUMBER_WORDS,
    *SCALES,
    *(f"{scale}s" for scale in SCALES),
}
_POWER_BEFORE = {"square": 2, "sq": 2, "cubic": 3}
_POWER_AFTER = {"squared": 2, "cubed": 3}
_TEMPERATURES = {"c": "degC", "celsius": "degC", "f": "degF", "fahrenheit": "degF", "k": "K", "kelvin": "K"}
_PART = re.compile(r"\^ (?:\{ )?(?P<power>(?:- )?[1-9])\b(?: \})?|\S+")

_SPACE = r"(?:\s|~|\\[,;: ])"
_SYMBOL = (
    r"(?:[pnμµumckMGT]|\\mu ?)?(?:eV|Hz|Pa|mol|rad|Wb|cal|\\Omega|Ω|[mgsANJWVCFTHK])"
    r"|[KMGT]B|min|sec|hr?|yr|atm|erg|dyn|c"
)
_FACTOR = rf"(?:{_SYMBOL})(?:\^\{{?-?\d\}}?|[⁻¹²³]+)?"
_BARE_UNIT = re.compile(
    rf"(?P<number>\d(?:\^\{{-?\d+\}}|[⁻⁰¹²³⁴-⁹]+)?){_SPACE}{{1,6}}"
    rf"(?P<unit>{_FACTOR}(?:(?:{_SPACE}|[/·]|\\cdot){{1,4}}{_FACTOR}){{0,3}})(?=[\s.$]*$)"
)
_SPELLING = "|".join(spelling for spelling in UNITS if spelling != "in")
_IN_PROSE = rf"(?:(?:square |cubic )?(?i:{_SPELLING})|{_SYMBOL})(?![a-zA-Z])(?:\^-?\d|[⁻¹²³]+)?"
_UNIT_IN_PROSE = re.compile(rf" {{0,2}}{_IN_PROSE}(?:(?:[ /·]| per ){_IN_PROSE}){{0,3}}")
_CHINESE_UNIT = re.compile(rf"(?<![^\d{{ 少几])(?:{'|'.join(_CHINESE_UNITS)})")
_NO_VARIABLES = re.compile(
    r"[MG]B|eV|Hz|Pa|mol|min|sec|atm|erg|dyn|cal|[kM][JW]|n[ms]|Omega|Ω|(?:mu ?|[μµ])[mFCs]"
)


def read_unit(words: Sequence[str]) -> Unit | None:
    """The unit that words and signs spell, or `None` if they are maths, or alter the number before them."""
    factors: list[tuple[str, int]] = []
    sign = power = 1
    for part in _PART.finditer(" ".join(words)):
        word = part[0].lower()
        if part["power"] or word in _POWER_AFTER:
            if not factors:
                return None
            name, exponent = factors.pop()
            factors.append((name, exponent * (_POWER_AFTER.get(word) or int(part["power"].replace(" ", "")))))
        elif word in ("/", "per"):
            sign = -1  # for all that follows, as in J/mol K
        elif word in _POWER_BEFORE:
            power = _POWER_BEFORE[word]
        elif word in _TEMPERATURES and factors and factors[-1][0] == "degree":
            factors[-1] = (_TEMPERATURES[word], sign)
        elif word.isalpha() and word not in _NOT_UNITS:
            factors.append((_standard_name(part[0]), sign * power))
            power = 1
        elif word not in "().*'-":
            return None
    return PERCENT if factors[:1] == [*PERCENT] else tuple(factors)


def _standard_name(word: str) -> str:
    # A symbol keeps its case, which tells G from g, and mega from milli.
    is_symbol = len(word) == 1 or word in ("Mg", "Mm", "kG", "mG")
    return UNITS.get(word if is_symbol else word.lower(), word)


def in_latin_letters(text: str) -> str:
    """Writes `5米` as `5 m`, and `多少米` ("how many metres") likewise."""
    return text if text.isascii() else _CHINESE_UNIT.sub(lambda unit: f" {_CHINESE_UNITS[unit[0]]} ", text)


def mark_bare_unit(text: str, doubtful: bool = False) -> str:
    """Puts a unit that ends `text` in `\\text{}`, as in `280 MeV`.

    One that may as well be variables, as in `5 N` or `2 kT`, is marked only with `doubtful`.
    """
    found = _BARE_UNIT.search(text)
    if not found or not (doubtful or _NO_VARIABLES.search(found["unit"])):
        return text
    return rf"{text[: found.end('number')]} \text{{{found['unit']}}}{text[found.end() :]}"


def leading_unit(prose: str) -> str:
    """The unit with which the text after a number starts, such as `km/h` or `miles per hour`."""
    found = _UNIT_IN_PROSE.match(in_latin_letters(prose))
    return found[0].strip() if found else ""
