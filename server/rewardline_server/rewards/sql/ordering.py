"""The order that a query asks for, and which of its rows tie in it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rewardline_server.rewards.sql.database import Row

# SQLite's tokens, as far as they can hide a keyword or a bracket.
_TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?(?:\*/|\Z) | '[^']*' | "[^"]*" | `[^`]*` | \[[^\]]*\] | [\w$]+ | [();]""",
    re.VERBOSE | re.DOTALL,
)


class OrderedQuery(NamedTuple):
    """A query whose outermost level has an ORDER BY."""

    unlimited: str
    """The query up to the end of that clause."""
    limit: str
    """Its LIMIT clause, or nothing."""

    def with_ties_broken(self, width: int, direction: str) -> str:
        columns = (f", {number} collate binary {direction}" for number in range(1, width + 1))
        return f"{self.unlimited}\n{''.join(columns)}"

    def places(self, count: int) -> str:
        """A query for the places, among the first `count`, that the LIMIT clause keeps."""
        numbers = f"n(i) as (values (0) union all select i + 1 from n where i + 1 < {count})"
        return f"with recursive {numbers} select i from n {self.limit}"


def parse_order(query: str) -> OrderedQuery | None:
    starts: dict[str, int] = {}
    depth = 0
    for token in _TOKEN.finditer(query):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0:
            starts.setdefault(token[0].lower(), token.start())
    if "order" not in starts:
        return None
    end = starts.get(";", len(query))
    limit = starts.get("limit", end)
    return OrderedQuery(query[:limit], query[limit:end])


def tied_runs(ascending: Sequence[Row], descending: Sequence[Row]) -> Iterator[range]:
    """The places of rows that tie, given one result with its ties broken both ways.

    The two have had the same rows wherever a run of ties ends, and nowhere inside one.
    """
    start = 0
    surplus: Counter[Row] = Counter()
    for place, pair in enumerate(zip(ascending, descending, strict=True)):
        for row, change in zip(pair, (1, -1), strict=True):
            surplus[row] += change
            if not surplus[row]:
                del surplus[row]
        if not surplus:
            yield range(start, place + 1)
            start = place + 1
