"""Whether a query's rows are the expected ones, with the columns in any order."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from rewardline_server.rewards.sql.database import Row

RELATIVE_TOLERANCE = 1e-6
MAX_DIFFERENCE = 0.005
"""A large amount may not be a cent off, although that is within the relative tolerance."""


class Block(NamedTuple):
    """The next `size` rows of a result may be any of `rows`, in any order."""

    size: int
    rows: Sequence[Row]


class Expected:
    """A result that many are compared with, and so is prepared once."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.reals = Reals(row for block in blocks for row in block.rows)
        self.blocks = [Block(block.size, self.reals.round(block.rows)) for block in blocks]

    def matches(self, given: Sequence[Row]) -> bool:
        size, width = sum(block.size for block in self.blocks), len(self.blocks[0].rows[0])
        if len(given) != size or len(given[0]) != width:
            return False
        return _can_arrange(self.reals.round(given), self.blocks, chosen=[])


def _can_arrange(given: Sequence[Row], blocks: Sequence[Block], chosen: list[int]) -> bool:
    """Whether the given columns `chosen`, as the first expected ones, can be continued to a match."""
    if len(chosen) == len(given[0]):
        return True
    # Among columns with the same values, it is enough to try one.
    distinct = {column: at for at, column in enumerate(zip(*given, strict=True)) if at not in chosen}
    return any(
        _fits(given, blocks, [*chosen, at]) and _can_arrange(given, blocks, [*chosen, at])
        for at in distinct.values()
    )


def _fits(given: Sequence[Row], blocks: Sequence[Block], columns: Sequence[int]) -> bool:
    start, chosen, first = 0, itemgetter(*columns), itemgetter(*range(len(columns)))
    for size, rows in blocks:
        if not Counter(map(chosen, given[start : start + size])) <= Counter(map(first, rows)):
            return False
        start += size
    return True


class Reals:
    """Rounds numbers to the expected ones that they are close to, so that rows can be compared exactly."""

    def __init__(self, expected: Iterable[Row]) -> None:
        self._numbers: list[float] = []
        for number in sorted({value for row in expected for value in row if isinstance(value, int | float)}):
            if not (self._numbers and _is_close(number, self._numbers[-1])):
                self._numbers.append(number)
        self._exact = set(self._numbers)

    def round(self, rows: Iterable[Row]) -> list[Row]:
        return [tuple(map(self._nearest, row)) for row in rows]

    def _nearest(self, value: Any) -> Any:
        if not isinstance(value, (int, float)) or value in self._exact:
            return value
        at = bisect_left(self._numbers, value)
        close = [number for number in self._numbers[max(at - 1, 0) : at + 1] if _is_close(value, number)]
        return min(close, key=lambda number: abs(number - value)) if close else value


def _is_close(one: float, other: float) -> bool:
    if isinstance(one, int) and isinstance(other, int):
        return one == other
    if math.isclose(one, other, rel_tol=1e-13, abs_tol=1e-12):  # as sums in another order differ
        return True
    return math.isclose(one, other, rel_tol=RELATIVE_TOLERANCE) and abs(one - other) < MAX_DIFFERENCE
