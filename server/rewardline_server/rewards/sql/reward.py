import sqlite3
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import DirectoryPath, Field, PositiveInt

from rewardline import InvalidTask, Sample, Score, reward
from rewardline.internal.dotted_path import look_up, parsed
from rewardline_server.rewards.answers import find_code, no_answer
from rewardline_server.rewards.built_in import CONFIG_ONLY, LIMIT, BuiltIn
from rewardline_server.rewards.parsing.answers import shorten
from rewardline_server.rewards.sql.database import (
    Database,
    QueryFailed,
    Result,
    Row,
    describe_files,
    find_file,
)
from rewardline_server.rewards.sql.gold import Gold

VERSION = 1

SHOWN_ROWS = 5


@reward(deterministic=True)
@dataclass
class Sql(BuiltIn):
    """1 if the query returns the same rows as the gold query in `answer`, on a SQLite database."""

    databases: Annotated[DirectoryPath | None, CONFIG_ONLY] = None
    time_limit: Annotated[float, Field(gt=0, le=60), LIMIT] = 10.0
    max_rows: Annotated[PositiveInt, LIMIT] = 100_000

    timeout: ClassVar[float] = (
        400.0  # each of a sample's queries has `time_limit`, and this outlasts them all
    )

    @property
    def versions(self) -> Any:
        return [sqlite3.sqlite_version, self.databases and describe_files(self.databases.resolve())]

    def __call__(self, sample: Sample) -> Score:
        gold = _gold(*self._read_task(sample), self.time_limit, self.max_rows)
        blocks = find_code(sample, ("sql", "sqlite"), tags=("answer", "solution", "sql"))
        if not blocks:
            return no_answer(sample, "no query")
        query, expected = blocks[-1].code.strip(), gold.result
        details: dict[str, Any] = {"extracted": shorten(query)}
        max_rows = len(expected.rows) + 100  # enough to show what is extra
        try:
            given = gold.database.run(query, self.time_limit, max_rows)
        except QueryFailed as error:
            return Score(0.0, f"the query failed: {error}", details)
        if expected.reads_a_table and not given.reads_a_table:
            return Score(0.0, "the query reads no table", details)
        if gold.accepts(given.rows):
            return Score(1.0, f"the same {_count(len(given.rows), 'row')} as the gold query", details)
        if gold.is_reordered(given.rows):
            return Score(0.0, "the right rows, but not in the gold query's order", details)
        found = "at least " * (len(given.rows) == max_rows) + _shape(given)
        return Score(
            0.0,
            f"{found}, which differ from the gold query's {_shape(expected)}",
            details | _differences(given, gold),
        )

    def _read_task(self, sample: Sample) -> tuple[Path | str, str]:
        """The database's file or the script that builds it, and the gold query."""
        match parsed(sample.answer):
            case {"query": str(query), "setup": str(script)}:
                return script, query
            case str(query) | [str(query)] | {"query": str(query)}:
                db_id = look_up(sample.info, "db_id") or look_up(sample.info, "extra_info.db_id")
            case _:
                raise InvalidTask("the answer must be the gold query, or {query, setup}")
        if db_id is None:
            raise InvalidTask(
                "the sample names no database: give info.db_id, or an answer with a `setup` script"
            )
        if self.databases is None:
            raise InvalidTask("the service has no databases: give `sql` its `databases` folder in the config")
        return find_file(self.databases, str(db_id), str(sample.info.get("data"))), query


@lru_cache(maxsize=16)
def _gold(source: Path | str, query: str, seconds: float, max_rows: int) -> Gold:
    return Gold(_database(source, seconds), query, seconds, max_rows)


@lru_cache(maxsize=16)
def _database(source: Path | str, seconds: float) -> Database:
    return Database.from_file(source) if isinstance(source, Path) else Database.from_script(source, seconds)


def _shape(result: Result) -> str:
    return f"{_count(len(result.rows), 'row')} of {_count(len(result.columns), 'column')}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)


def _differences(given: Result, gold: Gold) -> dict[str, Any]:
    expected = gold.in_any_order
    found, wanted = Counter(expected.reals.round(given.rows)), Counter(expected.blocks[0].rows)
    return {
        "columns": list(map(shorten, given.columns)),
        "gold_columns": list(map(shorten, gold.result.columns)),
        "missing_rows": _shown(wanted - found),
        "extra_rows": _shown(found - wanted),
    }


def _shown(rows: Counter[Row]) -> list[list[Any]]:
    return [
        [
            shorten(value[:1000].decode(errors="replace")) if isinstance(value, bytes) else value
            for value in row
        ]
        for row in islice(rows.elements(), SHOWN_ROWS)
    ]
