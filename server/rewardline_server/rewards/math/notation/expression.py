"""A strict parser of arithmetic and algebra: every token is accounted for, or the whole is unreadable.

math-verify's parser is tens of times slower, and silently misreads some input: `2(3)` as 5, `x'` as `x`.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial, reduce

from rewardline_server.rewards.math.notation import arithmetic
from rewardline_server.rewards.math.notation.arithmetic import Number, Undefined, mp
from rewardline_server.rewards.math.notation.normalise import CROSS
from rewardline_server.rewards.math.notation.tokens import FUNCTIONS, WORD, Tokens, is_letter, is_number

MAX_DEPTH = 40
TRIGONOMETRIC = ("sin", "cos", "tan", "cot", "sec", "csc")
_CONSTANTS = {r"\pi": +mp.pi, "e": +mp.e, "i": mp.mpc(0, 1), "∞": mp.inf}
_BRACKETS = {
    "(": ")",
    "[": "]",
    "{": "}",
    "|": "|",
    r"\lfloor": r"\rfloor",
    r"\lceil": r"\rceil",
    r"\{": r"\}",
    r"\langle": r"\rangle",
}
_ENDS_A_PRODUCT = (r"\rfloor", r"\rceil", r"\}", r"\rangle", r"\over", r"\choose")


class Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Point:
    """A value for every variable, fixed by the variable's name and the point's number."""

    number: int = 0
    discrete: bool = False
    """Give integers to the letters that usually stand for them."""
    log_base: Number = _CONSTANTS["e"]

    def __getitem__(self, name: str) -> Fraction:
        return _coordinate(name, self.number, self.discrete and name in "nmkNdpq")


POINTS = 16


@lru_cache(maxsize=16_384)
def _coordinate(name: str, number: int, integer: bool) -> Fraction:
    draw = random.Random(f"{name}/{number}")
    sign = 1  # most points are positive, so that roots and logarithms have values at enough of them
    if number >= 9:
        sign = draw.choice((-1, 1)) if number < 14 else -1
    if integer:
        return Fraction(sign * draw.randint(1, 4 if number % 3 == 0 else 13))
    scale = (1, 5, 40)[number % 3]
    return sign * scale * Fraction(draw.randint(1, 10_006), 10_007)


Node = Callable[[Point], Number]


@dataclass(frozen=True)
class Expression:
    tokens: Tokens
    at: Node
    variables: frozenset[str]
    discrete: bool


def parse(tokens: Tokens) -> Expression:
    parser = _Parser(tokens)
    node = parser.sum()
    if parser.peek():
        raise Unreadable
    return Expression(tokens, node, frozenset(parser.variables), parser.discrete)


def _lift(function: Callable[..., Number], *nodes: Node) -> Node:
    return lambda point: function(*(node(point) for node in nodes))


def _constant(value: Number) -> Node:
    return lambda _: value


def _fold(function: Callable[[Number, Number], Number], nodes: list[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else lambda point: reduce(function, (node(point) for node in nodes))


def _unknown_function(name: str, argument: Node) -> Node:
    """Stands for `f`, `∇` or a mean. Any function will do that is irregular, and another for each name."""

    def node(point: Point) -> Number:
        cube = arithmetic.power(argument(point), Fraction(3))
        return arithmetic.apply(mp.sin, arithmetic.add(cube, point[name]))

    return node


_negate = partial(arithmetic.multiply, Fraction(-1))
_invert = partial(arithmetic.divide, Fraction(1))


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self._rest = list(reversed(tokens))
        self._last = ""
        self._open: list[str] = []
        self._imaginary = "i" in tokens
        self._left_after_hat: int | None = None
        self.variables: set[str] = set()
        self.discrete = False

    def peek(self, ahead: int = 0) -> str:
        return self._rest[-1 - ahead] if ahead < len(self._rest) else ""

    def _take(self, expected: str | None = None) -> str:
        if not self._rest or expected not in (None, self._rest[-1]):
            raise Unreadable
        self._last = self._rest.pop()
        return self._last

    def _accept(self, *sequence: str) -> bool:
        if found := tuple(self._rest[: -len(sequence) - 1 : -1]) == sequence:
            for _ in sequence:
                self._take()
        return found

    def sum(self) -> Node:
        terms = [self._product()]
        while self.peek() in ("+", "-"):
            terms.append(self._product())
        return _fold(arithmetic.add, terms)

    def _product(self) -> Node:
        factors = [self._signed()]
        while True:
            if self._accept("*"):
                factors.append(self._signed())
            elif self._accept("/"):
                factors.append(_lift(_invert, self._signed()))
            elif self._starts_factor():
                factors.append(self._power())
            else:
                return _fold(arithmetic.multiply, factors)

    def _starts_factor(self) -> bool:
        token = self.peek()
        if not token or token in _ENDS_A_PRODUCT:
            return False
        if is_number(token):  # `3 4` and `x2` are not products
            return self._last in (")", "}", "!") or (self.peek(1) == "^" and not is_number(self._last))
        if token == "|":
            return self._open[-1:] != ["|"]
        return token in _BRACKETS or is_letter(token) or token[0] == "\\"

    def _signed(self) -> Node:
        negative = False
        while self.peek() in ("+", "-"):
            negative ^= self._take() == "-"
        node = self._power()
        return _lift(_negate, node) if negative else node

    def _power(self) -> Node:
        node = self._nested(self._atom)
        for _ in range(4):  # more marks than this on one atom are left unread
            if self._accept("^"):
                node = self._real(arithmetic.power, node, self._nested(self._exponent))
            elif self._accept("!"):
                self.discrete = True
                node = _lift(partial(arithmetic.factorial, step=2 if self._accept("!") else 1), node)
            elif self._accept("°"):
                node = _lift(partial(arithmetic.multiply, mp.pi / 180), node)
            elif self._accept("%"):
                node = _lift(partial(arithmetic.multiply, Fraction(1, 100)), node)
        return node

    def _exponent(self) -> Node:
        negative = self.peek() in ("+", "-") and self._take() == "-"
        node = self._atom(mixed=False)
        if self._accept("^"):
            node = self._real(arithmetic.power, node, self._nested(self._exponent))
        return _lift(_negate, node) if negative else node

    def _nested(self, read: Callable[[], Node], bracket: str = "") -> Node:
        """Reads one level deeper: inside a new `bracket`, or still inside the last."""
        if len(self._open) > 2 * MAX_DEPTH:
            raise Unreadable
        self._open.append(bracket or "".join(self._open[-1:]))
        node = read()
        self._open.pop()
        return node

    def _atom(self, mixed: bool = True) -> Node:
        if self.peek() == "(" and (self.peek(1), self.peek(2), self.peek(3)) == ("-", "1", ")"):
            self.discrete = True
        before, token = self._last, self._take()
        if is_number(token):
            return _constant(self._number(token, mixed))
        if token in _BRACKETS:
            return self._group(token)
        if token in _CONSTANTS and self.peek() != "_":
            return _constant(_CONSTANTS[token])
        if token == r"\frac":
            return _lift(arithmetic.divide, self._argument(), self._argument())
        if token == r"\binom":
            self.discrete = True
            return _lift(arithmetic.binomial, self._argument(), self._argument())
        if token[0] == "\\" and token[1:] in FUNCTIONS:
            return self._function(token[1:])
        if token == r"\hbar":
            self.variables.add("h")
            return lambda point: arithmetic.divide(point["h"], 2 * mp.pi)
        if token in (r"\nabla", r"\partial"):
            return self._operator(token)
        if is_letter(token):
            is_gravity = token == "g" and before in ("m", "M", r"\rho")
            return self._variable(token, may_be_function=token in "fg" and not is_gravity)
        raise Unreadable

    def _number(self, token: str, mixed: bool) -> Fraction:
        after_point = self.peek(1) if self.peek() == "." else self.peek()
        if after_point in (r"\overline", r"\bar"):  # a repeating decimal
            digits = len(token.partition(".")[2])
            if not (self._accept(".") or digits):
                raise Unreadable
            self._take()
            if not (period := "".join(self._raw_argument())).isdecimal():
                raise Unreadable
            return Fraction(token) + Fraction(int(period), (10 ** len(period) - 1) * 10**digits)
        return Fraction(token) + (self._proper_fraction() if mixed and token.isdecimal() else 0)

    def _proper_fraction(self) -> Fraction:
        """The `1/2` of `2 1/2`, or 0 and nothing read."""
        saved, parts = (self._rest.copy(), self._last), ("", "")
        if self._accept(r"\frac"):
            parts = "".join(self._raw_argument()), "".join(self._raw_argument())
        elif self.peek(1) == "/" and self.peek().isdecimal():
            numerator, _, denominator = self._take(), self._take("/"), self._take()
            parts = numerator, denominator
        if all(part.isdecimal() for part in parts) and int(parts[0]) < int(parts[1]) and self.peek() != "^":
            return Fraction(int(parts[0]), int(parts[1]))
        self._rest, self._last = saved
        return Fraction(0)

    def _group(self, opener: str) -> Node:
        start = len(self._rest)
        node = self._nested(self.sum, opener)
        if opener == r"\{" and start - len(self._rest) <= 3:
            raise Unreadable  # {x} and {x/2} are fractional parts; only longer ones are mere brackets
        if opener == "{" and self._accept(r"\over"):
            node = _lift(arithmetic.divide, node, self._nested(self.sum, opener))
        elif opener == "{" and self._accept(r"\choose"):
            node = _lift(arithmetic.binomial, node, self._nested(self.sum, opener))
        self._take(_BRACKETS[opener])
        if opener == r"\langle":
            self.variables.add("mean")
            return _unknown_function("mean", node)
        name = {"|": "abs", r"\lfloor": "floor", r"\lceil": "ceil"}.get(opener)
        return self._call(name, [node]) if name else node

    def _split_digit(self) -> None:
        """TeX's arguments without braces are one character: `\\frac12`."""
        if len(token := self.peek()) > 1 and token.isdecimal():
            self._rest[-1:] = [token[1:], token[0]]

    def _argument(self) -> Node:
        self._split_digit()
        return self._nested(partial(self._atom, mixed=False))

    def _raw_argument(self) -> list[str]:
        self._split_digit()
        if not self._accept("{"):
            return [self._take()]
        taken: list[str] = []
        depth = 1
        while True:
            token = self._take()
            depth += {"{": 1, "}": -1}.get(token, 0)
            if depth == 0:
                return taken
            taken.append(token)

    def _variable(self, name: str, may_be_function: bool) -> Node:
        has_hat = name.startswith(r"\hat")
        if has_hat and self._left_after_hat == len(self._rest) + 1:
            raise Unreadable  # two operators in a row, whose order matters
        primes = self._primes()
        name += self._subscript() + primes + self._primes()
        if self._accept("^", "*") or self._accept("^", "{", "*", "}"):
            name += "*"
        if has_hat:
            self._left_after_hat = len(self._rest)
        self.variables.add(name)
        if may_be_function and self.peek() == "(":
            return _unknown_function(name, self._atom())
        return lambda point: point[name]

    def _subscript(self) -> str:
        if not self._accept("_"):
            return ""
        tokens = self._raw_argument() if self.peek() == "{" else [self._take()]
        return "_" + "".join(token.lstrip(WORD + "\\") for token in tokens)  # `\max`, `\text{max}` or `max`

    def _primes(self) -> str:
        primes = ""
        while self._accept("'"):
            primes += "'"
        return primes

    def _operator(self, name: str) -> Node:
        """`∇²ψ`, `∇·E`, `∇×B` or `∂u`, as a function of the factor that follows."""
        name += self._subscript()
        if self._accept("^"):
            name += "^" + "".join(self._raw_argument())
        if self.peek() in ("*", CROSS):
            name += self._take()
        self.variables.add(name)
        return _unknown_function(name, self._power())

    def _function(self, name: str) -> Node:
        if name in ("sqrt", "cbrt"):
            usual_index = _constant(Fraction(2 if name == "sqrt" else 3))
            index = self._group(self._take()) if self.peek() == "[" else usual_index
            radicand = self._nested(partial(self._atom, mixed=False))
            return self._real(arithmetic.power, radicand, _lift(_invert, index))
        base: Node | None = None
        if name == "log" and self._accept("_"):
            base = self._atom(mixed=False)
        if name in TRIGONOMETRIC and (self._accept("^", "{", "-", "1", "}") or self._accept("^", "-", "1")):
            name = f"arc{name}"
        exponent = self._exponent() if self._accept("^") else None
        arguments = self._arguments()
        if name in ("log", "lg"):
            base = base or (_constant(Fraction(10)) if name == "lg" else lambda point: point.log_base)
            node = _lift(arithmetic.divide, self._call("ln", arguments), self._call("ln", [base]))
        else:
            node = self._call(name, arguments)
        return self._real(arithmetic.power, node, exponent) if exponent else node

    def _arguments(self) -> list[Node]:
        if self._accept("("):
            arguments = [self._nested(self.sum, "(")]
            while self._accept(","):
                arguments.append(self._nested(self.sum, "("))
            self._take(")")
            return arguments
        if self.peek() in _BRACKETS:
            return [self._atom()]
        factors = [self._signed()]  # without brackets: the 2x of `\sin 2x \cos x`
        while self._starts_factor() and not self._ends_argument():
            factors.append(self._power())
        return [_fold(arithmetic.multiply, factors)]

    def _ends_argument(self) -> bool:
        token = self.peek()
        return token[1:] in FUNCTIONS - {"sqrt"} or token == "(" or token.startswith(r"\hat")

    def _call(self, name: str, arguments: list[Node]) -> Node:
        if name in _OF_MANY:
            self.discrete |= name in ("gcd", "lcm")
            return lambda point: _of_many(name, [argument(point) for argument in arguments])
        if len(arguments) > 1:
            raise Unreadable
        self.discrete |= name in ("floor", "ceil")
        function = _OF_ONE.get(name) or partial(arithmetic.apply, getattr(mp, name.replace("arc", "a")))
        return self._real(function, *arguments)

    def _real(self, function: Callable[..., Number], *nodes: Node) -> Node:
        """Without `i` in sight, a formula holds only where it is real: `2 \\ln x` is `\\ln x^2` there."""

        def node(point: Point) -> Number:
            value = function(*(each(point) for each in nodes))
            if self.variables and not self._imaginary and not arithmetic.is_real(value):
                raise Undefined
            return value

        return node


_OF_ONE: dict[str, Callable[[Number], Number]] = {
    "abs": abs,
    "floor": arithmetic.floor,
    "ceil": lambda x: -arithmetic.floor(-x),
    "exp": partial(arithmetic.power, _CONSTANTS["e"]),
    "ln": partial(arithmetic.apply, mp.log),
}
_OF_MANY = ("gcd", "lcm", "max", "min")


def _of_many(name: str, values: Sequence[Number]) -> Number:
    if name in ("max", "min") and all(map(arithmetic.is_real, values)):
        return (max if name == "max" else min)(values, key=arithmetic.approximate)
    if not all(map(arithmetic.is_integer, values)):
        raise Undefined
    return Fraction((math.gcd if name == "gcd" else math.lcm)(*map(int, values)))
