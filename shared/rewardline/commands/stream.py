"""Score a data set of any size in order, with every group whole, in bounded memory."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rewardline.client.schema import Result
from rewardline.commands.job import Connection
from rewardline.commands.terminal import console, progress_bar
from rewardline.data.reader import Reader, Row
from rewardline.errors import DataError
from rewardline.internal.json_text import decode, encode
from rewardline.sample import Sample

WINDOW_ROWS = 4096
WINDOW_BYTES = 24 << 20
"""Maximum size of a window's samples as JSON. As Python objects, token ids take about seven times as much."""
WINDOW_SECONDS = 10
"""About as much work as an interruption may lose."""

Numbered = tuple[int, Row]
_TABLES = """
create table begun (name blob primary key) without rowid;
create table scattered (number integer primary key, name blob, sample blob, result blob);
create index scattered_by_name on scattered (name);
"""


def group_of(row: Row) -> bytes | None:
    """The same for the rows of one group. In a run, a group's name recurs between steps and between requests."""
    if row.sample.group is None:
        return None
    rollout = row.rollout
    return encode([str(row.sample.group), rollout and rollout.step, rollout and rollout.request])


@dataclass
class _Group:
    """Samples that are scored together, by the numbers of their rows."""

    context: dict[str, Any] | None
    members: dict[int, Sample]


class Scoring:
    """Reads the data once at the start, to find any broken row before work begins.

    That pass also puts on disk the scattered rows: those that are apart from their group's first rows. They are scored
    with those, and their results wait on disk for their turn.
    """

    def __init__(self, connection: Connection, reader: Reader, inspect: Callable[[Row], None]) -> None:
        self._connection, self._reader = connection, reader
        self._disk = sqlite3.connect("")
        self._disk.executescript(_TABLES)
        self._has_scattered = False
        self.total = 0
        for name, rows in groupby(reader, group_of):
            are_scattered = name is not None and not self._begin(name)
            self._has_scattered |= are_scattered
            for row in rows:
                inspect(row)
                self.total += 1
                if are_scattered:
                    values = [self.total, name, encode(_as_sent(row))]
                    self._disk.execute("insert into scattered values (?, ?, ?, null)", values)
        if not self.total:
            raise DataError(f"{reader.source} has no rows")
        console.print(reader.describe())

    def results(self, skip: int = 0) -> Iterator[list[tuple[Row, Result]]]:
        """The rows after the first `skip` with their results, a window at a time.

        Each list is emptied when the next is asked for, so that two windows are never in memory together.
        """
        with closing(self._disk), progress_bar("Scoring", self.total, skip) as advance:
            for window in self._windows():
                results = self._score(window, skip)
                scored = [(row, results[number]) for number, row in window if number > skip]
                yield scored
                advance(len(scored))
                scored.clear()
                window.clear()

    def _begin(self, name: bytes) -> bool:
        """Note a group, and say whether it is new."""
        return bool(self._disk.execute("insert or ignore into begun values (?)", [name]).rowcount)

    def _windows(self) -> Iterator[list[Numbered]]:
        """They start small, so that progress shows early, and grow while they are quick."""
        window: list[Numbered] = []
        size, max_rows = 0, 64
        last_group = None
        for number, row in enumerate(self._reader, 1):
            group = group_of(row)
            if group is None or group != last_group:
                if len(window) >= max_rows or size >= WINDOW_BYTES:
                    started = time.monotonic()
                    yield window
                    was_quick = time.monotonic() - started < WINDOW_SECONDS
                    max_rows = min(2 * max_rows, WINDOW_ROWS) if was_quick else max(max_rows // 4, 16)
                    window, size = [], 0
                size += self._size_of_scattered(group)
            window.append((number, row))
            size += len(encode(row.sample))
            last_group = group
        yield window

    def _size_of_scattered(self, group: bytes | None) -> int:
        if group is None or not self._has_scattered:
            return 0
        query = "select total(length(sample)) from scattered where name = ? and result is null"
        return int(self._disk.execute(query, [group]).fetchone()[0])

    def _score(self, window: Sequence[Numbered], skip: int) -> dict[int, Result]:
        first, last = window[0][0], window[-1][0]
        query = "select number, result from scattered where number between ? and ? and result is not null"
        results = {
            number: Result.model_validate_json(result)
            for number, result in self._disk.execute(query, [first, last])
        }
        groups = self._groups([(number, row) for number, row in window if number not in results], last)
        due = (group for group in groups if max(group.members) > skip)
        for context, alike in groupby(due, lambda group: group.context):
            samples = {number: sample for group in alike for number, sample in group.members.items()}
            results.update(zip(samples, self._connection.score(list(samples.values()), context), strict=True))
        waiting = ((encode(result), number) for number, result in results.items() if number > last)
        self._disk.executemany("update scattered set result = ? where number = ?", waiting)
        return results

    def _groups(self, rows: Sequence[Numbered], last: int) -> list[_Group]:
        """These rows' groups, each with its scattered rows from beyond the row numbered `last`."""
        groups: dict[bytes | int, _Group] = {}
        for number, row in rows:
            context = row.rollout.context if row.rollout else None
            groups.setdefault(group_of(row) or number, _Group(context, {})).members[number] = _as_sent(row)
        if self._has_scattered:
            query = "select number, sample from scattered where name = ? and number > ? order by number"
            for name, group in groups.items():
                for number, sample in self._disk.execute(query, [name, last]):
                    group.members[number] = Sample(**decode(sample))
        return list(groups.values())


def _as_sent(row: Row) -> Sample:
    """Recorded requests may use one name for different groups, and here they can share a request."""
    if row.rollout and row.rollout.request and row.sample.group is not None:
        return row.sample.model_copy(update={"group": f"{row.rollout.request}/{row.sample.group}"})
    return row.sample
