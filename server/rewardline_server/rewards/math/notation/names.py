"""What an answer may be called, on the left of its `=`, and whether two names can mean one thing."""

import re

from rewardline_server.rewards.math.notation.tokens import (
    Tokens,
    is_enclosed,
    is_letter,
    is_number,
    is_word,
    split,
    tokenize,
)

MAX_QUESTION = 4000

# Over a name's shape, in which `l` is a letter, `w` a word and `n` a number.
_NAME = re.compile(
    r"""
    (?: [lw] | \\angle | \\triangle | \\overline | \\vec )+ '*
    (?: _ (?: [lwn+-] | \{ [^{}]* \} ) )?       # a_n, v_{max}
    (?: \^ (?: \* | \{ (?: \* | w+ | \( [ln] \) ) \} ) )? '*    # m^*, E^{(2)}; but x^2 = 4 is an equation
    (?: \( (?: [lwn,;_{}=∞] | \\to | \\rightarrow )+ \) )?      # f(x), v(t = 0)
    """,
    re.VERBOSE,
)


def is_name(tokens: Tokens) -> bool:
    """`x`, `a_n`, `f(x)`, `AB`, `|AB|`, `(x, y)`, `A:B`, `total cost`, `⟨E⟩`, `dy/dx`."""
    if is_enclosed(tokens) and tokens[0] == "(":
        return all(map(is_name, split(tokens[1:-1], ",")[0]))
    if is_enclosed(tokens) and tokens[0] == r"\langle":
        return "," not in tokens
    if tokens[:1] == tokens[-1:] == ("|",):
        return len(tokens) > 3 and is_name(tokens[1:-1])
    if len(parts := split(tokens, ":")[0]) > 1:
        return all(map(is_name, parts))
    if parts := _quotient_parts(tokens):
        return all(is_name(part[1:] if part[:1] in (("d",), (r"\partial",)) else part) for part in parts)
    if len(tokens) > 1 and all(len(token) == 1 and token.islower() for token in tokens):
        return False  # xy = 1 is an equation
    return bool(_NAME.fullmatch(_shape(tokens)))


def may_be_synonyms(a: Tokens, b: Tokens, question: str) -> bool:
    """`y` and `f(x)` may name one thing. `x` and `y`, `a_1` and `a_2`, or `x` and `dx/dt` do not.

    If the question uses neither symbol, each writer had to choose one, so `T` may be `τ`.
    """
    if (_is_derived(a) or _is_derived(b)) and _letters(a) & _letters(b):
        return False
    if len(a) != len(b) or a[1:2] != b[1:2]:
        return True
    are_symbols = is_letter(a[0]) and is_letter(b[0])
    return are_symbols and bool(question) and {a[0], b[0]}.isdisjoint(tokenize(question[-MAX_QUESTION:]))


def _shape(tokens: Tokens) -> str:
    return "".join(map(_kind, tokens))


def _kind(token: str) -> str:
    if is_word(token) or token in (r"\max", r"\min"):
        return "w"
    if is_letter(token):
        return "l"
    return "n" if is_number(token) else token


def _quotient_parts(tokens: Tokens) -> list[Tokens]:
    """The numerator and the denominator, if `tokens` are one fraction."""
    if tokens[:1] == (r"\frac",):
        parts, braces = split(tokens[1:], ("}",))
        is_whole = len(braces) == 2 and not parts[2] and parts[0][:1] == parts[1][:1] == ("{",)
        return [parts[0][1:], parts[1][1:]] if is_whole else []
    parts = split(tokens, "/")[0]
    return parts if len(parts) == 2 else []


def _is_derived(name: Tokens) -> bool:
    """A ratio, a derivative or the mean of a power."""
    is_mean_of_power = name[0] == r"\langle" and "^" in name
    return is_mean_of_power or name[0].startswith((r"\dot", r"\ddot")) or bool(_quotient_parts(name))


def _letters(name: Tokens) -> set[str]:
    """Its letters, without their accents."""
    return {token.rpartition("{")[2].rstrip("}") for token in name if is_letter(token)}
