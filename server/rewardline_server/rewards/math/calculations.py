"""Tells a number from arithmetic that is left to do. Paying `17 + 25` would teach a policy to do none."""

import re

from rewardline_server.rewards.math.notation.arithmetic import Undefined, equal, is_integer
from rewardline_server.rewards.math.notation.expression import Expression, Point
from rewardline_server.rewards.math.notation.tokens import is_number, is_word

# These match a shape, in which `i` is an integer, `t` the integer 10 and `d` a decimal.
_NUMBER = r"(?:[itd]|[itd]\*t\^-?[it]|[itd]\.?\\overline[it])"
_FRACTION = r"(?:[it]?(?:\\frac-?{0}(?:-?{0})?|{0}/-?{0}|{0}\\over-?{0}))"
_POWER = r"(?:(?:[itd]|\(-[itd]\))\^(?:-?[itd]|\(-?[itd]\))|[it]!|\\binom[it]{1,2}|[it]\\choose[it])"
_ONE_NUMBER = re.compile(rf"[-+]?(?:{_NUMBER}|{_FRACTION.format('[it]')})")
_QUOTIENT = re.compile(rf"[-+]?{_FRACTION.format(f'(?:[it]|{_POWER})')}")
_ONE_STEP = re.compile(
    rf"""
    [-+]? (?: {_NUMBER} | {_POWER} | \({_FRACTION.format("[it]")}\)\^[it] | [it]\^{_FRACTION.format("[it]")}
            | \\sqrt\[[it]\]-?[itd] | \\log_[it]\(?[itd]\)? )
    """,
    re.VERBOSE,
)
_IRRATIONAL = frozenset((r"\pi", "e", r"\sqrt", r"\ln", r"\log", r"\exp", r"\sin", r"\cos", r"\tan"))


def is_left_to_do(gold: Expression, given: Expression) -> bool:
    """Whether the gold answer is one number, and `given` a sum, difference, product or whole quotient."""
    if sum(map(is_number, given.tokens)) < 2 and r"\frac" not in given.tokens:
        return False
    if not is_one_number(gold):
        return False
    if not _IRRATIONAL.isdisjoint(given.tokens) and not _are_equal(gold, given):
        return False  # it may be the exact form of a rounded value
    shape = _shape(given)
    if _QUOTIENT.fullmatch(shape):
        return _is_whole(given)
    return sum(map(is_number, given.tokens)) > 1 and not _ONE_STEP.fullmatch(shape)


def is_one_number(expression: Expression) -> bool:
    return bool(_ONE_NUMBER.fullmatch(_shape(expression)))


def _are_equal(a: Expression, b: Expression) -> bool:
    try:
        return equal(a.at(Point()), b.at(Point()))
    except Undefined:
        return False


def _shape(expression: Expression) -> str:
    tokens = expression.tokens
    if tokens[:1] == ("(",) and tokens[-1] == ")" and tokens.count("(") == 1:
        tokens = tokens[1:-1]
    return "".join(_kind(token) for token in tokens if token not in "{}" and not is_word(token))


def _kind(token: str) -> str:
    if is_number(token):
        return "t" if token == "10" else "i" if token.isdigit() else "d"
    return "x" if token in "itd" else token


def _is_whole(expression: Expression) -> bool:
    try:
        return is_integer(expression.at(Point()))
    except Undefined:
        return False
