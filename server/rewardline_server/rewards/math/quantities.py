"""How a number changes from one unit to another."""

import math
import operator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache, reduce
from typing import Any

from rewardline_server.rewards.math.notation import arithmetic
from rewardline_server.rewards.math.notation.arithmetic import Number, mp
from rewardline_server.rewards.math.notation.units import CURRENCIES, DEGREE, PERCENT, RADIAN, UNITS, Unit

_AS_A_NUMBER = {PERCENT: Fraction(1, 100), DEGREE: mp.pi / 180}
_ZERO_IN_KELVIN = {"degree_Celsius": Fraction("273.15"), "degree_Fahrenheit": Fraction("459.67") * 5 / 9}
_NOT_PHYSICAL = (*CURRENCIES, "am", "percent", "unit", "units")
_LOGARITHMIC = ("decibel", "neper", "octave", "decade")
# What a physicist means by G, Nm and AU, where pint means something else.
_MEANT = {"gauss": "si_gauss", "number_meter": "newton_meter", "absorbance_unit": "astronomical_unit"}
_DEFINITIONS = ("si_gauss = 1e-4 * tesla", "newton_meter = newton * meter")


@dataclass(frozen=True)
class Conversion:
    factor: Number = Fraction(1)
    offset: Fraction = Fraction(0)

    def forward(self, value: Number) -> Number:
        scaled = arithmetic.multiply(value, self.factor)
        return arithmetic.add(scaled, self.offset) if self.offset else scaled

    def backward(self, value: Number) -> Number:
        return arithmetic.divide(arithmetic.add(value, -self.offset) if self.offset else value, self.factor)


UNCHANGED = Conversion()


@dataclass(frozen=True)
class _Measure:
    """A unit in terms of pint's root units."""

    size: Fraction
    dimensions: Any
    zero: Fraction = Fraction(0)


@lru_cache(maxsize=1024)
def conversions(source: Unit, target: Unit) -> tuple[Conversion, ...]:
    """Each way in which a number in `source` may be written in `target`. There is none if they conflict."""
    if source == target or _is_short_for(source, target) or _is_short_for(target, source):
        return (UNCHANGED,)
    if {source, target} == {DEGREE, RADIAN}:
        return (_as_numbers(source, target),)
    if source and target and not {source, target} & _AS_A_NUMBER.keys():
        a, b = _measure(source), _measure(target)
        if a and b:
            if a.dimensions != b.dimensions or _confuses_turns_and_radians(source, target):
                return ()
            return (Conversion(a.size / b.size, (a.zero - b.zero) / b.size),)
    if _is_common(source) and _is_common(target):
        return ()
    # A unit that is left out, or is a word such as `apples`, changes nothing. 50% is both 50 and 1/2.
    return tuple(dict.fromkeys((UNCHANGED, _as_numbers(source, target))))


def _as_numbers(source: Unit, target: Unit) -> Conversion:
    one = Fraction(1)
    return Conversion(arithmetic.divide(_AS_A_NUMBER.get(source, one), _AS_A_NUMBER.get(target, one)))


def _is_short_for(short: Unit, full: Unit) -> bool:
    """`cm` is forgiven for `cm²`, and `hours` for `hours per day`. `m` for `m/s` is not."""
    if not (len(short) == 1 and short[0][1] == 1 and full and full[0][0] == short[0][0]):
        return False
    return full[0][1] > 0 and all(name in ("day", "week", "month", "year") for name, _ in full[1:])


def _is_common(unit: Unit) -> bool:
    return len(unit) == 1 and (unit[0][0] in UNITS or unit == PERCENT or unit[0][0].startswith("base "))


def _confuses_turns_and_radians(a: Unit, b: Unit) -> bool:
    """To pint an angle has no dimension, so that 1 Hz is 1 rad/s."""
    names = [name for name, _ in a + b]
    in_hertz = any(name.lower().endswith(("hz", "hertz")) for name in names)
    return in_hertz and any(name in ("radian", "degree", "rpm") for name in names)


def _measure(unit: Unit) -> _Measure | None:
    """`None` if one of its names is no physical unit."""
    if any(name in _NOT_PHYSICAL or not name.isalpha() for name, _ in unit):
        return None
    factors = [(measure, power) for name, power in unit if (measure := _measure_of(name))]
    if len(factors) < len(unit):
        return None
    if len(factors) == 1 and factors[0][1] == 1:
        return factors[0][0]
    size = math.prod((measure.size**power for measure, power in factors), start=Fraction(1))
    dimensions = reduce(operator.mul, (measure.dimensions**power for measure, power in factors))
    return _Measure(size, dimensions)  # in J/°C a degree is a difference, whatever the scale's zero


def _measure_of(name: str) -> _Measure | None:
    registry = unit_registry()
    spellings = (name, name.lower()) if len(name) > 3 else (name,)  # `Joules`, but not `MS` for `ms`
    readings = [reading for spelling in spellings for reading in registry.parse_unit_name(spelling)]
    if not readings:
        return None
    prefix, base, _ = min(readings, key=lambda reading: len(reading[0]))  # `min` is no milli-inch
    base = _MEANT.get(base, base)
    if base.startswith(_LOGARITHMIC) or (prefix and base.startswith("degree_")):
        return None
    size = Fraction(registry.get_root_units(prefix + base, check_nonmult=False)[0])
    return _Measure(size, registry.get_dimensionality(base), _ZERO_IN_KELVIN.get(base, Fraction(0)))


@cache
def unit_registry() -> Any:
    import pint  # with its registry this takes half a second, which only the workers' fork server spends

    registry: Any = pint.UnitRegistry(non_int_type=Fraction)
    for definition in _DEFINITIONS:
        registry.define(definition)
    return registry
