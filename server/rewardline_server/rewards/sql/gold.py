"""A task's gold query, and the results that count as its own."""

from functools import cached_property

from rewardline import InvalidTask
from rewardline_server.rewards.sql.comparison import Block, Expected
from rewardline_server.rewards.sql.database import Database, QueryFailed, Row
from rewardline_server.rewards.sql.ordering import OrderedQuery, parse_order, tied_runs


class Gold:
    """Runs the query once. Raises `InvalidTask` if it cannot tell right queries from wrong ones."""

    def __init__(self, database: Database, query: str, seconds: float, max_rows: int) -> None:
        self.database, self._seconds, self._max_rows = database, seconds, max_rows
        try:
            self.result = database.run(query, seconds, max_rows + 1)
        except QueryFailed as error:
            raise InvalidTask(f"the gold query failed: {error}") from None
        if not self.result.rows:
            raise InvalidTask("the gold query returns no rows, as most wrong queries do")
        if len(self.result.rows) > max_rows:
            raise InvalidTask(f"the gold query returns more than {max_rows} rows; raise `max_rows`")
        self._order = parse_order(query)

    @cached_property
    def in_any_order(self) -> Expected:
        return Expected([Block(len(self.result.rows), self.result.rows)])

    def accepts(self, rows: list[Row]) -> bool:
        if rows == self.result.rows:
            return True
        if self._order is None:
            return self.in_any_order.matches(rows)
        # Only a LIMIT can leave out a row that would have done as well.
        could_match = len(rows) == len(self.result.rows) if self._order.limit else self.is_reordered(rows)
        return could_match and self._in_order.matches(rows)

    def is_reordered(self, rows: list[Row]) -> bool:
        """Whether the gold query has an order, and `rows` are its rows in that or another."""
        return self._order is not None and self.in_any_order.matches(rows)

    @cached_property
    def _in_order(self) -> Expected:
        assert self._order is not None
        try:
            blocks = self._tied_blocks(self._order)
        except QueryFailed:
            blocks = []
        if sum(block.size for block in blocks) == len(self.result.rows):
            return Expected(blocks)
        return Expected([Block(1, [row]) for row in self.result.rows])  # too many ties, so the order is exact

    def _tied_blocks(self, order: OrderedQuery) -> list[Block]:
        size, width = len(self.result.rows), len(self.result.columns)
        places = self.database.run(order.places(self._max_rows), self._seconds, 1).rows
        first = places[0][0] if places else self._max_rows
        # Sorting only the top rows is much quicker, and ties seldom reach far past the last one that is kept.
        for count in (first + size + 100, self._max_rows):
            ascending, descending = (
                self.database.run(
                    f"{order.with_ties_broken(width, way)} limit {count}", self._seconds, count
                ).rows
                for way in ("asc", "desc")
            )
            blocks = [
                Block(kept, ascending[run.start : run.stop])
                for run in tied_runs(ascending, descending)
                if (kept := min(run.stop, first + size) - max(run.start, first)) > 0
            ]
            if sum(block.size for block in blocks) == size:
                return blocks
        return []
