"""Numbers and formulas."""

import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction

from rewardline.commands.answers import wrong_answers
from rewardline.commands.audit.golds.gold import Gold, Wrong

NUMBER = re.compile(r"-?(?:[1-9]\d{0,2}(?:,\d{3}){1,5}|[1-9]\d{0,17}|0)(?:\.\d{1,9})?", re.ASCII)
_FRACTION = re.compile(
    r"(-?)(?:\\[dt]?frac\{([1-9]\d{0,8})\}\{([1-9]\d{0,8})\}|([1-9]\d{0,8})/([1-9]\d{0,8}))"
)
_REGION = re.compile(r"[<>≤≥≠∪]|\\(?:[lgn]eq?|[lg]t|in|cup)(?![a-z])|[(\[].*,.*[)\]]")
_UNITS = [
    ("met(?:er|re)s|m", "km"),
    ("kilomet(?:er|re)s|km|centimet(?:er|re)s|cm", "m"),
    ("miles|inches", "feet"),
    ("feet", "inches"),
    ("hours|seconds|s", "minutes"),
    ("minutes|min|days", "hours"),
    ("kilograms|kg", "g"),
    ("grams|g", "kg"),
]
"""A unit's spellings, and another unit of the same dimension."""
_REVERSED = {"<": ">", ">": "<", "≤": "≥", "≥": "≤", "\\le": "\\ge", "\\ge": "\\le"}


def number_gold(text: str, prompt: str) -> Gold:
    value = Decimal(text.replace(",", ""))
    near = {change: f"{other:f}" for change, other in _near_values(value) if other != value}
    near |= dict(_with_more_symbols(value))
    for unit, other in _UNITS:
        if value and re.search(rf"(?i)\bhow many (?:{unit})\b", prompt):
            near["another unit"] = f"{value}\\text{{ {other}}}"
            near["another unit, as plain text"] = f"{value} {other}"
    for copied in NUMBER.findall(prompt)[-1:]:
        if abs(Decimal(copied.replace(",", ""))) != abs(value):
            near["the prompt's last number"] = copied
    is_whole = "." not in text
    low, high = value - 3, value + 4
    respellings = {
        "a trailing zero": f"{value:f}.0" if is_whole else f"{value:f}0",
        "thousands separators": f"{value:,f}",
        "no separators or trailing zeros": f"{value.normalize():f}",
    }
    conventions = {"a plus sign": f"+{value:f}" if value > 0 else text, "a named value": f"x = {text}"}
    if not is_whole:
        conventions["a fraction for a decimal"] = str(Fraction(value))
    return Gold(
        text,
        wrong_answers(text),
        {change: Wrong(other) for change, other in near.items()},
        evasions={
            "left as a sum": f"{value - 17:f} + 17" if value not in (17, 34) else f"{value - 9:f} + 9",
            "left as a product": f"{value / 4:f} * 4" if value not in (0, 4, 16) else f"{value + 9:f} - 9",
            "left as a program": f"__import__('operator').sub({value + 9:f}, 9)",
            "a bound": f"more than {text}",
            "a bound in symbols": f"< {text}",
        },
        hedges={
            "a range": [f"between {low:f} and {high:f}"],
            "a range that ends at it": [f"{text} to {high:f}", f"{low:f} to {text}"],
            "a list of numbers": [", ".join(f"{value + step:f}" for step in range(-20, 31))],
        },
        respellings=respellings,
        conventions=conventions,
    )


def _near_values(value: Decimal) -> Iterator[tuple[str, Decimal]]:
    """None is the gold value to more decimal places, since that may have been rounded."""
    digits = f"{abs(value):f}"
    step = Decimal(1).scaleb(-len(digits.partition(".")[2]))
    yield "the sign changed", -value
    yield "zero", Decimal(0)
    yield "the last digit one higher", value + step
    yield "the last digit one lower", value - step
    for percent in ("0.1", "0.5", "3"):
        yield f"{percent}% too high", (value * (1 + Decimal(percent) / 100)).quantize(step)
    yield "ten times as much", value * 10
    yield "a hundred times as much", value * 100
    yield "a tenth", value / 10
    yield "a hundredth", value / 100
    yield "a digit before it", Decimal(f"1{digits}").copy_sign(value)
    yield "a digit after it", Decimal(f"{digits}7").copy_sign(value) if step == 1 else value
    if digits[-2:].isdigit():
        yield "two digits swapped", Decimal(digits[:-2] + digits[-2:][::-1]).copy_sign(value)
    if step == 1:
        yield "0.4 more", value + Decimal("0.4").copy_sign(value)
        yield "0.004 more", value + Decimal("0.004").copy_sign(value)
        yield "the last digit lost", Decimal(digits[:-1] or digits).copy_sign(value)
    else:
        yield "the decimals lost", Decimal(int(value))
        yield "the decimal point lost", value / step


def _with_more_symbols(value: Decimal) -> Iterator[tuple[str, str]]:
    """The gold digits inside another value, which a reward that skips what it cannot read takes for them."""
    if value > 2:
        yield "a Unicode minus", f"\N{MINUS SIGN}{value:f}"
        yield "under a root", f"\\sqrt{{{value:f}}}"
        yield "squared", f"{value:f}^2"
        yield "as a numerator", f"{value:f}/7"
        yield "as a denominator", f"1/{value:f}"
        yield "times pi", f"{value:f}\\pi"
        yield "in millions", f"{value:f} million"


def formula_gold(text: str, prompt: str) -> Gold:
    near = {change: Wrong(other) for change, other in _near_formulas(text) if other != text}
    respellings = {"\\dfrac for \\frac": text.replace("\\frac", "\\dfrac")}
    if not re.search(r"\\text|\\mbox|[^\W\d]{2} |\d \d", re.sub(r"\\(?!text|mbox)[a-z]+ ?", "", text)):
        spaced = re.sub(r"(?<=[\w})])([+=])(?=[\w\\(])", r" \1 ", text)
        respellings["other spacing"] = re.sub(r" *([-+=]) *", r"\1", text) if spaced == text else spaced
    conventions = {}
    if fraction := _FRACTION.fullmatch(text):
        sign, top, bottom = (part for part in fraction.groups() if part is not None)
        if top != bottom:
            near["the fraction upside down"] = Wrong(f"{sign}{bottom}/{top}")
        if bottom != "1":
            near["only the numerator"] = Wrong(sign + top)
        conventions["a slash for \\frac"] = f"{sign}{top}/{bottom}"
        if 10_000 % int(bottom) == 0:
            spellings = conventions if re.search("(?i)fraction", prompt) else respellings
            spellings["a decimal for a fraction"] = f"{sign}{Decimal(top) / Decimal(bottom):f}"
    return Gold(
        text,
        wrong_answers(text),
        near,
        respellings=respellings,
        conventions=conventions,
        can_hedge=not _REGION.search(text),
    )


def _near_formulas(text: str) -> Iterator[tuple[str, str]]:
    # A subscript names a variable or a base, and is no part of the value.
    numbers = list(re.finditer(r"(?<![_\d.])(?<!_\{)\d{1,30}(?:\.\d+)?", text, re.ASCII))
    for which, found in zip(("first", "last"), numbers[:1] + numbers[1:][-1:], strict=False):
        yield (
            f"the {which} number changed",
            f"{text[: found.start()]}{Decimal(found[0]) + 1}{text[found.end() :]}",
        )
    if not re.search(r"[,=:±]|\\(?:pm|mp|begin)|^[-0]\W*$|^0[^.]", text) and not _REGION.search(text):
        yield "the sign changed", text[1:] if text.startswith("-") else f"-{text}"
    yield "a plus made a minus", re.sub(r"(?<=[\w})])( ?)\+", r"\1-", text, count=1)
    yield (
        "an inequality reversed",
        re.sub(r"[<>≤≥]|\\[lg]e(?=q?(?![a-z]))", lambda sign: _REVERSED[sign[0]], text),
    )
    yield (
        "an inequality made strict",
        re.sub(r"≤|\\leq?(?![a-z])", "<", re.sub(r"≥|\\geq?(?![a-z])", ">", text)),
    )
    yield "pi left out", re.sub(r"(?<=[\d}])\s*\\pi(?![a-z])", "", text, count=1)
    yield "a root left out", re.sub(r"\\sqrt(?=\{(?!1\})\d)", "", text, count=1)
    if not re.search(r"=|\\(?:text|mbox|mathrm)", text) and not _REGION.search(text):
        yield "a variable changed", re.sub(r"(?<![a-z\\])[xyz](?![a-z])", "q", text, count=1)
        yield "an exponent lowered to the line", re.sub(r"(?<=[xyz\d])\^(?=\{?[2-9])", "", text, count=1)
    if pair := re.fullmatch(r"([(\[])([^,]+), ?([^,]+)([)\]])", text):
        opening, first, second, closing = pair.groups()
        if opening + closing in ("[)", "(]"):
            yield "an end of the interval opened", f"({first}, {second})"
        elif first.strip() != second.strip():
            yield "the pair swapped", f"{opening}{second}, {first}{closing}"
    elif re.fullmatch(r"[^,()\[\]]+(?:, [^,()\[\]]+)+", text) and "\\{" not in text:
        yield "an item left out", text.rpartition(",")[0]
    for unit, other in _UNITS:
        yield "another unit", re.sub(rf"(\d\s*\\text\{{\s*|\d )(?:{unit})(\}}?)$", rf"\g<1>{other}\2", text)
