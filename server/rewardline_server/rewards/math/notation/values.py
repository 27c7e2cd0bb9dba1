"""Reads the text of an answer as one of the `shapes`."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache

from rewardline_server.rewards.math.notation import expression
from rewardline_server.rewards.math.notation.expression import Expression, Unreadable
from rewardline_server.rewards.math.notation.names import is_name
from rewardline_server.rewards.math.notation.remarks import find_remark
from rewardline_server.rewards.math.notation.shapes import (
    Bracketed,
    Choice,
    Listing,
    Matrix,
    Named,
    Qualified,
    Ratio,
    Relation,
    Scalar,
    Text,
    Value,
)
from rewardline_server.rewards.math.notation.tokens import (
    AND,
    OR,
    WORD,
    Tokens,
    at_top_level,
    depths,
    is_enclosed,
    is_letter,
    is_number,
    is_word,
    split,
    tokenize,
    tokenize_as_formula,
    words_of,
)
from rewardline_server.rewards.math.notation.units import (
    NUMBER_WORDS,
    SCALES,
    Unit,
    in_latin_letters,
    mark_bare_unit,
    read_unit,
)

MAX_LENGTH = 2000

_PLAIN = re.compile(r"-?(?:\d{1,50}|[1-9]\d{0,2}(?:,\d{3}){1,16})(?:\.\d{1,50})?", re.ASCII)
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,]\d|\d)")
_DECIMAL_COMMA = re.compile(r"\$?-?0,\d+\$?")
_BRACKETED_UNIT = re.compile(
    r"(?<=\d) +[(\[](?:in )?([a-zA-Z]{2,}(?:[ /][a-zA-Z]+)*|[%mgs](?:/[a-z]+)?)[)\]]$"
)
_SIGN_OF_MATHS = re.compile(r"[\d=+/^_]|\\(?!text|math|mbox)[a-zA-Z]")
# These three match tokens that are joined by spaces.
_QUANTIFIER = re.compile(
    r"""
    ,?\ ? (?: (?:for|∀) \ (?:[a-z]{2,}\ ){0,4} [a-z] (?:\ ∈\ \\mathbb\S+)?              # for all real x
            | (?:where\ )? (?:\(\ )? [a-z]\ ∈\ (?:\\mathbb\S+|Z) (?:\ \))? ) $          # where k ∈ Z
    """,
    re.VERBOSE,
)
_CHOICE = re.compile(
    r"""
    (?: (?i:option|choice)\  )?
    (?: \(\ ([A-J])\ \) (?:\ [.:])?             # (B)
      | ([A-J]) (?: \ [).:] | $ )               # B. or B
      | \(\ ([a-j])\ \) (?=\ [a-zA-Z]{2})       # (b), but only before words: it may be a factor
    )""",
    re.VERBOSE,
)
_ANOTHER_CHOICE = re.compile(r"\( [A-Ja-j] \)|\b[A-J] [).:]|^(?:,|or|and|/)? ?[A-J]$|\bor [A-J]\b")
_FILLERS = {
    WORD + word for word in "approximately about exactly only roughly the final answer is".split()
} | {"≈"}
_PHRASES = {
    "no solution": "∅",
    "no solutions": "∅",
    "no real solution": "∅",
    "no real solutions": "∅",
    "empty set": "∅",
    "all real numbers": r"\mathbb{R}",
    "all reals": r"\mathbb{R}",
}


@lru_cache(maxsize=4096)  # a group's samples share their gold answer, and often their own
def read(text: str) -> tuple[Value, ...]:
    """Each way to read `text`, the likeliest first: `1,234` may be two numbers, and the m of `2 m` a variable."""
    if len(text) > MAX_LENGTH:
        return (Text(tuple(text.split())),)
    text = _BRACKETED_UNIT.sub(r" \\text{\1}", in_latin_letters(text))
    ungrouped = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    spellings = [ungrouped, text]
    if _DECIMAL_COMMA.fullmatch(text):
        spellings.append(text.replace(",", "."))
    streams = [tokenize(mark_bare_unit(spelling)) for spelling in dict.fromkeys(spellings)]
    if any(map(is_word, streams[0])) and _SIGN_OF_MATHS.search(text):
        streams.append(tokenize_as_formula(ungrouped))
    if "/" in streams[-1]:
        streams.append(_with_tight_division(streams[-1]))
    return tuple(value for tokens in dict.fromkeys(streams) for value in _readings(tokens))


@lru_cache(maxsize=4096)
def plain_number(text: str) -> Decimal | None:
    """The value of an answer such as `-3.5` or `1,000`. Most answers are such, and need no parser."""
    return Decimal(text.replace(",", "")) if _PLAIN.fullmatch(text) else None


def unit_of(text: str) -> Unit:
    """The unit of an answer that is one quantity. Letters that could be variables count too."""
    value = read(mark_bare_unit(text, doubtful=True))[0]
    value = value.value if isinstance(value, Named) else value
    if isinstance(value, Relation):
        value = value.sides[-1]
    return value.unit if isinstance(value, Scalar) else ()


def _with_tight_division(tokens: Tokens) -> Tokens:
    """As physicists write: `h/2π` is `h/(2π)`. After a mere number, as in `3/4 π`, it is not so."""
    result = list(tokens)
    for slash in reversed([at for at, token in enumerate(tokens) if token == "/"]):
        numerator_is_number = slash and is_number(tokens[slash - 1]) and tokens[slash - 2] not in ("^", "_")
        if numerator_is_number:
            continue
        rest = result[slash + 1 :]
        length = 0
        for token, depth in zip(rest, depths(rest), strict=True):
            is_factor = (
                is_letter(token) or is_number(token) or token in (r"\pi", r"\hbar", "^", "_", "{", "}")
            )
            if depth < 0 or (depth == 0 and not is_factor):
                break
            length += 1
        if length > 1:
            result[slash + 1 : slash + 1 + length] = ["(", *rest[:length], ")"]
    return tuple(result)


def _readings(tokens: Tokens) -> Iterator[Value]:
    """The whole, and then the answer apart from a remark that follows it."""
    if (quantifier := _QUANTIFIER.search(words_of(tokens))) and quantifier.start():
        tokens = tokens[: -len(quantifier[0].split())]
    if max(depths(tokens), default=0) > expression.MAX_DEPTH:
        yield Text(tokens)
        return
    yield _choice(tokens) or _value(tokens)
    if (remark := find_remark(tokens)) and not isinstance(answer := _value(remark.answer), Text):
        yield Qualified(answer, tuple(map(_value, remark.clauses)), remark.restricts)


def _choice(tokens: Tokens) -> Choice | None:
    """`(B)`, `B.`, `option B`, or one of those before the option's text."""
    marker = _CHOICE.match(words_of(tokens))
    if not marker:
        return None
    rest = tokens[len(marker[0].split()) :]
    if _ANOTHER_CHOICE.search(words_of(rest)):
        return None
    return Choice("".join(marker.groups("")).upper(), _value(rest) if rest else None)


def _value(tokens: Tokens) -> Value:
    while tokens[1:] and tokens[0].lower() in _FILLERS:
        tokens = tokens[1:]
    if phrase := _PHRASES.get(words_of(tokens).lower()):
        tokens = (phrase,)
    try:
        return (
            _listing(tokens)
            or _relation(tokens)
            or _set_operation(tokens)
            or _enclosed(tokens)
            or _scalar(tokens)
        )
    except Unreadable:
        return Text(tokens)


def _listing(tokens: Tokens) -> Value | None:
    parts, joiners = split(tokens, ";")
    if not (joiners and all("=" in part for part in parts)):  # p = 5, q = 2; p = 7, q = 2 is two solutions
        parts, joiners = split(tokens, (",", ";", OR, AND))
    if joiners:
        if not (parts[0] and parts[-1]):
            raise Unreadable
        joiner = "or" if OR in joiners else "and" if set(joiners) == {AND} else ","
        return Listing(_flatten(_value(part) for part in parts if part), joiner)
    if "±" in tokens or "∓" in tokens:
        if tokens[0] == r"\{" and is_enclosed(tokens):
            return None
        return Listing(tuple(_value(each) for each in _signs(tokens)), "or")
    return None


def _flatten(items: Iterator[Value]) -> tuple[Value, ...]:
    """The two values of a `±` are items of the list around it."""
    return tuple(
        part
        for item in items
        for part in (item.items if isinstance(item, Listing) and item.joiner == "or" else [item])
    )


def _signs(tokens: Tokens) -> Iterator[Tokens]:
    count = 1 if "∓" in tokens else tokens.count("±")
    if count > 4:
        raise Unreadable
    for choice in itertools.product("+-", repeat=count):
        signs = itertools.cycle(choice)
        opposite = "-" if choice[0] == "+" else "+"
        fixed = (opposite if token == "∓" else token for token in tokens)
        yield tuple(next(signs) if token == "±" else token for token in fixed)


def _relation(tokens: Tokens) -> Value | None:
    sides, signs = split(tokens, ("=", "≈", "∈", "<", "≤", ">", "≥", "≠"))
    if not signs:
        label, colons = split(tokens, (":",))
        if len(colons) == 1 and label[1] and label[0] and is_word(label[0][0]):
            return Named(label[0], _value(label[1]))
        return None
    if not all(sides) or len(sides) > 20:
        raise Unreadable
    if signs[0] in "=≈∈" and is_name(sides[0]):
        return Named(sides[0], _value(tokens[len(sides[0]) + 1 :]))
    return Relation(tuple(map(_value, sides)), tuple(signs))


def _set_operation(tokens: Tokens) -> Value | None:
    if tokens[:1] in ((r"\{",), (r"\mathbb{R}",)):
        minus = {at for at, token in at_top_level(tokens) if token == "-"}
        tokens = tuple("∖" if at in minus else token for at, token in enumerate(tokens))
    for operation in "∪∖∩":
        if len(parts := split(tokens, operation)[0]) > 1:
            return Listing(tuple(map(_value, parts)), operation)
    if tokens == ("∅",):
        return Listing((), "set")
    if tokens == (r"\mathbb{R}",):
        return _value(("(", "-", "∞", ",", "∞", ")"))
    return None


def _enclosed(tokens: Tokens) -> Value | None:
    if not is_enclosed(tokens):
        return None
    opener, inside, closer = tokens[0], tokens[1:-1], tokens[-1]
    if opener.startswith(r"\begin"):
        return _matrix(opener, inside)
    if opener in ("{", r"\{"):
        if opener == r"\{" and (condition := _set_condition(inside)) is not None:
            return _value(condition)
        if not inside:
            return Listing((), "set") if opener == r"\{" else None
        listed = _listing(inside)
        if isinstance(listed, Listing):
            return Listing(listed.items, "set")
        return Listing((_value(inside),), "set") if opener == r"\{" else None
    parts, commas = split(inside, ",;")
    if not commas:
        return _value(inside) if inside[:1] and inside[0].startswith(r"\begin") else None
    items = tuple(map(_value, parts))
    rows = tuple(item.items for item in items if isinstance(item, Bracketed) and item.brackets == "[]")
    if opener + closer == "[]" and len(rows) == len(items):
        return Matrix(rows)
    return Bracketed(items, "()" if opener == r"\langle" else opener + closer)


def _set_condition(inside: Tokens) -> Tokens | None:
    """The `x > 0` of `{x ∈ R | x > 0}`, or `None` for a set that is not built so."""
    (element, *_), bars = split(inside, "|:")
    if not (bars and element and is_letter(element[0]) and element[1:2] in ((), ("∈",))):
        return None
    if element[2:] not in ((), (r"\mathbb{R}",), ("R",)):
        raise Unreadable
    return inside[len(element) + 1 :]


def _matrix(opener: str, inside: Tokens) -> Value:
    if not re.search(r"\{([pbB]?matrix|smallmatrix|array)\}", opener):
        raise Unreadable
    if "array" in opener and "}" in inside:
        inside = inside[inside.index("}") + 1 :]  # the column alignments
    rows = [tuple(map(_value, split(row, "&")[0])) for row in split(inside, ("\\\\",))[0] if row]
    if len(rows) == 1 or all(len(row) == 1 for row in rows):
        return Bracketed(tuple(itertools.chain(*rows)), "vector")
    return Matrix(tuple(rows))


def _scalar(tokens: Tokens) -> Value:
    if len(parts := split(tokens, ":")[0]) > 1:
        return Ratio(tuple(map(_quantity, parts)))
    return _quantity(tokens)


def _quantity(tokens: Tokens) -> Scalar:
    """An expression and the unit that follows it."""
    if tokens and (spelt := NUMBER_WORDS.get(tokens[0].removeprefix(WORD).lower())) is not None:
        tokens = (str(spelt), *tokens[1:])
    if base := re.fullmatch(r"(\d+) _ (?:\{ )?(\d+)(?: \})?", " ".join(tokens)):
        return Scalar(expression.parse((base[1],)), ((f"base {base[2]}", 1),))
    end = next((at for at, token in at_top_level(tokens) if is_word(token) or token in "%°"), len(tokens))
    body, rest = tokens[:end], words_of(tokens[end:]).replace("%", "percent").replace("°", "degree").split()
    scale = 1
    while rest and rest[0].lower() in SCALES:
        scale *= SCALES[rest.pop(0).lower()]
    if not rest:
        return Scalar(_scaled(body, scale))
    is_angle = bool(body) and body[0][1:] in expression.TRIGONOMETRIC  # the ° of sin 30° is its argument's
    if is_angle or (unit := read_unit(rest)) is None:
        return Scalar(expression.parse(tokens))
    return Scalar(_scaled(body, scale), unit)


def _scaled(body: Tokens, scale: int) -> Expression:
    """In the tokens the scale stays a word, since `5 million` is one number and no product."""
    if scale == 1:
        return expression.parse(body)
    product = expression.parse(("(", *body, ")", "*", str(scale)))
    return replace(product, tokens=(*body, f"{WORD}{scale}-fold"))
