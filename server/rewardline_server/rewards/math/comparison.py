"""Whether a given answer is the gold one, as a teacher would judge it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rewardline_server.rewards.math import symbolic
from rewardline_server.rewards.math.calculations import is_left_to_do, is_one_number
from rewardline_server.rewards.math.notation import expression
from rewardline_server.rewards.math.notation.expression import Expression, Unreadable
from rewardline_server.rewards.math.notation.names import is_name, may_be_synonyms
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
    WORD,
    Tokens,
    is_letter,
    is_number,
    is_word,
    tokenize,
)
from rewardline_server.rewards.math.notation.units import mark_bare_unit
from rewardline_server.rewards.math.notation.values import MAX_LENGTH, read
from rewardline_server.rewards.math.regions import NotARegion, region_of
from rewardline_server.rewards.math.relations import (
    forms_of_result,
    is_equation,
    results,
    same_relation,
)
from rewardline_server.rewards.math.scalars import EXACT, Leniency, same_scalar

_SEVERAL = (",", "or", "and", "set")
_COORDINATES = (("x",), ("y",), ("z",))


def same_text(gold: str, given: str, leniency: Leniency = EXACT) -> bool:
    if gold == given or _Comparison(leniency).of_texts(gold, given):
        return True
    if max(len(gold), len(given)) > MAX_LENGTH:
        return False
    # The N of `5 N` may be a variable, so it counts as a unit only against another unit.
    marked = mark_bare_unit(gold, doubtful=True), mark_bare_unit(given, doubtful=True)
    if marked != (gold, given) and _Comparison(leniency, needs_units=True).of_texts(*marked):
        return True
    if _is_quantity(read(gold)[0]) and _is_quantity(read(given)[0]):
        return False  # spelling ignores case, which tells MeV from meV
    return _spelling(tokenize(gold)) == _spelling(tokenize(given)) != ""


@dataclass(frozen=True)
class _Comparison:
    leniency: Leniency
    needs_units: bool = False

    def of_texts(self, gold: str, given: str) -> bool:
        return any(self.same(a, b) for a in read(gold) for b in read(given))

    def same(self, gold: Value, given: Value) -> bool:
        if _is_region(gold) or _is_region(given):
            try:
                return region_of(gold).same_as(region_of(given))
            except NotARegion:
                pass
        match gold, given:
            case Scalar(), Scalar():
                if self.needs_units and not (gold.unit and given.unit):
                    return False
                return same_scalar(gold, given, self.leniency) and not _are_anagrams(gold, given)
            case (Qualified(), _) | (_, Qualified()):
                return self._same_qualified(gold, given)
            case (Choice(), _) | (_, Choice()):
                return self._same_choice(gold, given)
            case Listing(), Listing():
                return self._same_listing(gold, given)
            case Listing(), _:
                return self._listing_is(gold, given, listing_is_gold=True)
            case _, Listing():
                return self._listing_is(given, gold, listing_is_gold=False)
            case Named(), Named():
                return self._same_named(gold, given)
            case Named(_, Scalar(number)), Relation() if is_one_number(number) and self._is_unsolved(given):
                return False
            case (Relation() | Named()) as a, (Relation() | Named()) as b if same_relation(a, b):
                return True
            case Named(_, value), _:
                forms = forms_of_result(value, is_gold=True)
                return not isinstance(given, Relation) and any(self.same(form, given) for form in forms)
            case _, Named(_, value):
                forms = forms_of_result(value, is_gold=False)
                return not is_equation(gold) and any(self.same(gold, form) for form in forms)
            case Relation(), _:
                return not is_equation(gold) and any(self.same(value, given) for value in results(gold))
            case _, Relation():
                return any(self.same(gold, value) for value in results(given))
            case Bracketed(), Bracketed():
                fits = gold.brackets == given.brackets or "vector" in (gold.brackets, given.brackets)
                return (fits or len(gold.items) > 2) and self._in_order(gold.items, given.items)
            case Matrix(), Matrix():
                return len(gold.rows) == len(given.rows) and all(map(self._in_order, gold.rows, given.rows))
            case (Ratio() | Scalar()) as p, (Ratio() | Scalar()) as q:
                return self._same_ratio(p, q)
            case (Text() | Scalar()) as x, (Text() | Scalar()) as y:
                return _spelling(x.tokens) == _spelling(y.tokens) != "" or symbolic.same(x.tokens, y.tokens)
        return False

    def _is_unsolved(self, equation: Relation) -> bool:
        """`x - 17 = 25` leaves x to find. But `x - 42 = 0` is a usual way to write the line `x = 42`."""
        sides = [side.tokens for side in equation.sides if isinstance(side, Scalar)]
        is_a_line = ("0",) in sides and "solve" not in self.leniency.question.lower()
        return is_equation(equation) and not is_a_line and not any(map(is_name, sides))

    def _in_order(self, gold: Sequence[Value], given: Sequence[Value]) -> bool:
        return len(gold) == len(given) and all(map(self.same, gold, given))

    def _in_any_order(self, gold: Sequence[Value], given: Sequence[Value]) -> bool:
        left = list(given)
        for item in gold:
            if (match := next((at for at, other in enumerate(left) if self.same(item, other)), None)) is None:
                return False
            del left[match]
        return not left

    def _same_qualified(self, gold: Value, given: Value) -> bool:
        if isinstance(gold, Qualified) and not gold.restricts and any(map(_states_a_number, gold.clauses)):
            return False  # it may be a second part of the answer
        if isinstance(gold, Qualified) and isinstance(given, Qualified):
            return self.same(gold.value, given.value) and self._remarks_agree(gold, given)
        # Where a formula holds may go unsaid. But part of a curve, `y = 2x for x > 0`, is not the curve.
        if any(
            isinstance(each, Qualified) and each.restricts and _is_curve(each.value) for each in (gold, given)
        ):
            return False
        return self.same(_unqualified(gold), _unqualified(given))

    def _remarks_agree(self, gold: Qualified, given: Qualified) -> bool:
        if gold.restricts and given.restricts:
            return self._in_any_order(gold.clauses, given.clauses)
        if gold.restricts != given.restricts and _is_curve(gold.value):
            return False
        return all(
            self.same(a, b)
            for a in gold.clauses
            for b in given.clauses
            if isinstance(a, Named) and isinstance(b, Named) and a.name == b.name
        )

    def _same_choice(self, gold: Value, given: Value) -> bool:
        if isinstance(gold, Choice) and isinstance(given, Choice):
            return gold.letter == given.letter and (
                not (gold.value and given.value) or self.same(gold.value, given.value)
            )
        if isinstance(gold, Choice):
            return _is_small_letter(given, gold) or (gold.value is not None and self.same(gold.value, given))
        assert isinstance(given, Choice)
        if isinstance(given.value, Text) and _is_small_letter(gold, given):  # a lone B is no variable b
            return True
        return given.value is not None and self.same(gold, given.value)

    def _same_listing(self, gold: Listing, given: Listing) -> bool:
        if not (gold.joiner in _SEVERAL and given.joiner in _SEVERAL):
            compare = self._in_order if gold.joiner == "∖" else self._in_any_order
            return gold.joiner == given.joiner and compare(gold.items, given.items)
        if {gold.joiner, given.joiner} == {"or", "and"} and any(
            isinstance(each, Relation) for each in gold.items
        ):
            return False
        if "set" in (gold.joiner, given.joiner):
            return all(any(self.same(a, b) for b in given.items) for a in gold.items) and all(
                any(self.same(a, b) for a in gold.items) for b in given.items
            )
        if _as_tuple(gold) and not any(isinstance(item, Named) for item in given.items):
            return self._in_order(gold.items, given.items)  # x = 1, y = 2 is not 2, 1
        return self._in_any_order(gold.items, given.items)

    def _listing_is(self, listing: Listing, other: Value, listing_is_gold: bool) -> bool:
        if listing.joiner not in _SEVERAL:
            return False
        if not listing_is_gold and isinstance(other, Named) and (part := _part_named(listing, other.name)):
            return self.same(other, part)
        while isinstance(other, Named) and isinstance(other.value, Bracketed | Listing):
            other = other.value
        if isinstance(other, Listing):
            return (
                self._same_listing(listing, other) if listing_is_gold else self._same_listing(other, listing)
            )
        if (
            isinstance(other, Bracketed)
            and listing.joiner in (",", "and")
            and other.brackets in ("()", "vector")
        ):
            # The gold `1, 2` may be two roots, and then the interval (1, 2) is wrong.
            may_be_roots = listing_is_gold and len(listing.items) == 2
            items = _as_tuple(listing) or (() if may_be_roots else listing.items)
            if self._in_order(items, other.items) if listing_is_gold else self._in_order(other.items, items):
                return True
        if listing_is_gold:
            return len(listing.items) == 1 and self.same(listing.items[0], other)
        return bool(listing.items) and all(self.same(other, item) for item in listing.items)

    def _same_named(self, gold: Named, given: Named) -> bool:
        golds, givens = forms_of_result(gold.value, is_gold=True), forms_of_result(given.value, is_gold=False)
        if _spelling(gold.name) != _spelling(given.name):
            if renamed := _with_argument_of(gold.name, given):
                return self.same(gold.value, renamed)
            if same_relation(gold, given):  # y = 2x and x = y/2
                return True
            if not may_be_synonyms(gold.name, given.name, self.leniency.question):
                return False
        return any(self.same(a, b) for a in golds for b in givens)

    def _same_ratio(self, gold: Ratio | Scalar, given: Ratio | Scalar) -> bool:
        a, b = _terms(gold), _terms(given)
        on_the_hour = a[1].tokens == ("00",) and (_is_clock(a) or _is_clock(b))
        if on_the_hour or (_is_clock(a) and _is_clock(b)):
            return self._in_order(a, b)
        try:
            is_a_quotient = isinstance(gold, Scalar) and b[1].tokens != ("1",)
            if is_a_quotient and is_left_to_do(
                a[0].expression, expression.parse((*b[0].tokens, "/", *b[1].tokens))
            ):
                return False
            return _Comparison(replace(self.leniency, arithmetic_left=True))._in_order(
                _shares(gold), _shares(given)
            )
        except Unreadable:
            return False


def _is_small_letter(value: Value, choice: Choice) -> bool:
    return isinstance(value, Scalar) and "".join(value.tokens).strip("()") == choice.letter.lower()


def _unqualified(value: Value) -> Value:
    return value.value if isinstance(value, Qualified) else value


def _is_quantity(value: Value) -> bool:
    if isinstance(value, Named):
        return _is_quantity(value.value)
    return isinstance(value, Scalar) and bool(value.unit)


def _states_a_number(value: Value) -> bool:
    return isinstance(value, Text) and any(map(is_number, value.tokens))


def _is_curve(value: Value) -> bool:
    return isinstance(value, Relation) or (isinstance(value, Named) and value.name in _COORDINATES)


def _part_named(listing: Listing, name: Tokens) -> Value | None:
    """The quantity that is asked for by name, among several such as `v = 3, E = 5`.

    `E_1 = 5, E_2 = 6` could be two guesses at one quantity, so each must have a symbol of its own.
    """
    parts = {item.name[0]: item for item in listing.items if isinstance(item, Named)}
    if listing.joiner not in (",", "and") or len(parts) < len(listing.items) or name[:1] in _COORDINATES:
        return None
    return next((part for part in parts.values() if part.name == name), None)


def _with_argument_of(name: Tokens, function: Named) -> Scalar | None:
    """For the name `f(x)` and the function `f(t) = 2t`, this is `2x`."""
    if not (len(name) == len(function.name) == 4 and name[:2] == function.name[:2] and name[1] == "("):
        return None
    old, new = function.name[2], name[2]
    if not (is_letter(old) and is_letter(new) and isinstance(function.value, Scalar)):
        return None
    swap = {old: new, new: old}
    try:
        renamed = expression.parse(tuple(swap.get(token, token) for token in function.value.tokens))
    except Unreadable:
        return None
    return Scalar(renamed, function.value.unit)


def _is_region(value: Value) -> bool:
    match value:
        case Named(_, inner):
            return _is_region(inner)
        case Relation(_, signs):
            return not {*signs} & {"=", "≈"}
        case Listing(items, joiner):
            return joiner not in _SEVERAL or any(map(_is_region, items))
    return False


def _as_tuple(listing: Listing) -> tuple[Value, ...]:
    """`y = 2, x = 1` as (1, 2); empty unless each item has a name of its own."""
    named = [item for item in listing.items if isinstance(item, Named)]
    if len({item.name for item in named}) < len(listing.items) or any("_" in item.name for item in named):
        return ()
    if {item.name for item in named} <= set(_COORDINATES):
        named.sort(key=lambda item: item.name)
    return tuple(item.value for item in named)


def _terms(ratio: Ratio | Scalar) -> tuple[Scalar, ...]:
    return ratio.items if isinstance(ratio, Ratio) else (ratio, Scalar(expression.parse(("1",))))


def _shares(ratio: Ratio | Scalar) -> list[Scalar]:
    """Each term divided by the last. A lone number stands for itself, so that rounding can see its digits."""
    if isinstance(ratio, Scalar):
        return [ratio]
    return [Scalar(_quotient(item, ratio.items[-1])) for item in ratio.items[:-1]]


def _quotient(a: Scalar, b: Scalar) -> Expression:
    return expression.parse(("(", *a.tokens, ")", "/", "(", *b.tokens, ")"))


def _is_clock(items: Sequence[Scalar]) -> bool:
    return bool(re.fullmatch(r"[0-2]?\d:[0-5]\d", ":".join("".join(item.tokens) for item in items)))


def _are_anagrams(a: Scalar, b: Scalar) -> bool:
    """`ABC` and `ACB` are equal as products, and different as orderings or words."""
    x, y = a.tokens, b.tokens
    return x != y and all(len(token) == 1 and token.isupper() for token in x + y)


def _spelling(tokens: Tokens) -> str:
    """Tokens without what makes no difference: braces around one token, quotes, the spacing and case of words."""
    text = " ".join(token.removeprefix(WORD) for token in tokens if token not in '"`“”')
    text = re.sub(r"(?<=[^\W\d]) (?=[^\W\d])", "", re.sub(r"\{ (\S+) \}", r"\1", text))
    return text.casefold() if any(map(is_word, tokens)) or (text.isalpha() and len(text) > 1) else text
