"""Whether two numbers or formulas are the same. Formulas are compared at fixed, irregular points."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

from rewardline_server.rewards.math.calculations import is_left_to_do
from rewardline_server.rewards.math.notation import arithmetic
from rewardline_server.rewards.math.notation.arithmetic import Number, Undefined, mp
from rewardline_server.rewards.math.notation.expression import POINTS, Expression, Point
from rewardline_server.rewards.math.notation.shapes import Scalar
from rewardline_server.rewards.math.quantities import UNCHANGED, Conversion, conversions

ENOUGH_POINTS = 3
FLOAT_DIGITS = 15
_DECIMAL = re.compile(r"(?P<digits>-?\d*\.\d+)(?:(?:[eE]|\*10\^\{?)(?P<exponent>[-+]?\d{1,3})\}?)?")


@dataclass(frozen=True)
class Leniency:
    """How a given value may differ from the gold one."""

    rounding: bool = False
    tolerance: float = 0.0
    arithmetic_left: bool = False
    """Accept `17 + 25` for 42."""
    question: str = ""
    """It shows whether a name in the gold answer is one that the completion could know."""

    def accepts(self, gold: Number, given: Number) -> bool:
        if arithmetic.equal(gold, given):
            return True
        if not self.tolerance or not mp.isfinite(size := abs(arithmetic.approximate(gold))):
            return False
        error = abs(arithmetic.approximate(arithmetic.add(given, -gold)))
        return bool(error <= size * mp.mpf(repr(self.tolerance)) * (1 + arithmetic.NOISE))


EXACT, ROUNDED = Leniency(arithmetic_left=True), Leniency(rounding=True, arithmetic_left=True)


def same_scalar(gold: Scalar, given: Scalar, leniency: Leniency) -> bool:
    if not leniency.arithmetic_left and is_left_to_do(gold.expression, given.expression):
        return gold.tokens == given.tokens and gold.unit == given.unit
    return any(
        _same(gold.expression, given.expression, conversion, leniency)
        for conversion in conversions(given.unit, gold.unit)
    )


def proportion(left: Sequence[Expression], right: Sequence[Expression]) -> Number | None:
    """The constant c, if there is one, with left[0] - left[1] = c · (right[0] - right[1])."""
    ratios = []
    for a, b, c, d in _values_at_points([*left, *right], Point()):
        p, q = arithmetic.add(a, -b), arithmetic.add(c, -d)
        if (p == 0) != (q == 0):
            return None
        if q != 0:
            ratios.append(arithmetic.divide(p, q))
            if not arithmetic.equal(ratios[-1], ratios[0]):
                return None
    return ratios[0] if len(ratios) >= ENOUGH_POINTS else None


def _same(gold: Expression, given: Expression, conversion: Conversion, leniency: Leniency) -> bool:
    if conversion == UNCHANGED and gold.tokens == given.tokens:
        return True
    log_bases = [Point.log_base]
    if r"\log" in gold.tokens + given.tokens:  # a bare one may have base e or base 10
        log_bases.append(Fraction(10))
    compare = _same_formula if gold.variables or given.variables else _same_number
    for log_base in log_bases:
        try:
            if compare(gold, given, conversion, leniency, log_base):
                return True
        except Undefined:
            continue
    return False


def _same_number(
    gold: Expression, given: Expression, conversion: Conversion, leniency: Leniency, log_base: Number
) -> bool:
    point = Point(log_base=log_base)
    gold_value, given_value = gold.at(point), conversion.forward(given.at(point))
    return (
        leniency.accepts(gold_value, given_value)
        or _rounds_to(gold, given_value, leniency.rounding)
        or _rounds_to(given, conversion.backward(gold_value), leniency.rounding)
    )


def _same_formula(
    gold: Expression, given: Expression, conversion: Conversion, leniency: Leniency, log_base: Number
) -> bool:
    agreed = 0
    point = Point(log_base=log_base)
    for gold_value, given_value in _values_at_points([gold, given], point):
        if not leniency.accepts(gold_value, conversion.forward(given_value)):
            return False
        agreed += 1
    # ln|x| and ln x agree wherever both are defined, and are still different answers.
    return agreed >= ENOUGH_POINTS and (agreed == POINTS or ("|" in gold.tokens) == ("|" in given.tokens))


def _values_at_points(expressions: Sequence[Expression], point: Point) -> Iterator[list[Number]]:
    """Leaves out the points at which one of them has no value."""
    discrete = any(each.discrete for each in expressions)
    for number in range(POINTS):
        try:
            yield [each.at(replace(point, number=number, discrete=discrete)) for each in expressions]
        except Undefined:
            continue


def _rounds_to(decimal: Expression, value: Number, rounding: bool) -> bool:
    """Whether `decimal` is written as one, and is `value` rounded. A float's full digits always count."""
    found = _DECIMAL.fullmatch("".join(decimal.tokens))
    if not found or not arithmetic.is_real(value):
        return False
    written = Decimal(f"{found['digits']}e{found['exponent'] or 0}")
    _, digits, last_place = written.as_tuple()
    error = abs(arithmetic.approximate(arithmetic.add(value, -Fraction(written))))
    if rounding and len(digits) >= 2 and error <= mp.mpf(10) ** last_place / 2 * (1 + arithmetic.NOISE):
        return True
    terminates = isinstance(value, Fraction) and 10**400 % value.denominator == 0
    is_near = bool(error <= abs(arithmetic.approximate(value)) * 1e-14)
    return len(digits) >= FLOAT_DIGITS and not terminates and is_near
