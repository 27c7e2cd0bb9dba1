"""A SQLite database that queries can only read."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from rewardline import InvalidTask
from rewardline_server.rewards.parsing.answers import shorten

Row = tuple[Any, ...]

MAX_VALUE_BYTES = 16 << 20
STEPS_PER_CLOCK_CHECK = 10_000
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_REFUSED_FUNCTIONS = {"load_extension", "fts3_tokenizer", "random", "randomblob"}
_SKYRL_FOLDERS = {
    "synsql": "SynSQL-2.5M/databases",
    "spider": "spider/database",
    "bird": "bird/train/train_databases",
}


class QueryFailed(Exception):
    """A query was refused, is not valid, or passed a limit."""


class Result(NamedTuple):
    rows: list[Row]
    """Text is left as bytes, since published databases hold some that is not UTF-8."""
    columns: list[str]
    reads_a_table: bool


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._tables = {name.lower() for (name,) in connection.execute("select name from sqlite_master")}
        self._reads_a_table = False
        connection.executescript("pragma query_only = on; pragma temp_store = memory")
        connection.text_factory = bytes
        connection.set_authorizer(self._authorize)

    @classmethod
    def from_file(cls, file: Path) -> Self:
        # `immutable` takes no lock and writes nothing beside the file, but would miss a write-ahead log's rows.
        immutable = not file.with_name(f"{file.name}-wal").exists()
        try:
            return cls(_connect(f"{file.as_uri()}?mode=ro&immutable={immutable:d}"))
        except sqlite3.Error as error:
            raise InvalidTask(f"the database {file.name} cannot be read: {error}") from None

    @classmethod
    def from_script(cls, script: str, seconds: float) -> Self:
        connection = _connect(":memory:")
        connection.execute("pragma temp_store = memory")
        # Dumps start with pragmas, and some pragmas reach outside the database.
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_IGNORE if action == sqlite3.SQLITE_PRAGMA else sqlite3.SQLITE_OK
        )
        try:
            with _limited(connection, seconds):
                connection.executescript(script)
        except QueryFailed as error:
            raise InvalidTask(f"the setup script failed: {error}") from None
        connection.set_authorizer(None)
        return cls(connection)

    def run(self, query: str, seconds: float, max_rows: int) -> Result:
        """The first `max_rows` rows. Raises `QueryFailed`."""
        self._reads_a_table = False
        with _limited(self._connection, seconds), closing(self._connection.execute(query)) as cursor:
            columns = [column[0] for column in cursor.description or ()]
            return Result(cursor.fetchmany(max_rows), columns, self._reads_a_table)

    def _authorize(self, action: int, table: str | None, name: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and table and table.lower() in self._tables:
            self._reads_a_table = True
        is_allowed = (
            action in _READING
            or (action == sqlite3.SQLITE_FUNCTION and name not in _REFUSED_FUNCTIONS)
            # SQLite asks for this when it first sets up `json_each`, and writes nothing.
            or (action == sqlite3.SQLITE_UPDATE and table == "sqlite_master")
        )
        return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


@lru_cache(maxsize=1024)
def find_file(folder: Path, db_id: str, collection: str) -> Path:
    """`collection` is the `data` column of SkyRL's rows, which names a folder inside `folder`."""
    if "/" in db_id or db_id in ("", ".", "..") or not db_id.isprintable() or len(db_id.encode()) > 200:
        raise InvalidTask(f"the db_id {shorten(db_id)!r} is not a database's name")
    name = f"{db_id}.sqlite"
    files = [folder / db_id / name, folder / name]
    if inner := _SKYRL_FOLDERS.get(collection):
        files.insert(0, folder / inner / db_id / name)
    for file in files:
        if file.is_file():
            return file.resolve()
    raise InvalidTask(f"`databases` has neither {db_id}/{name} nor {name}")


@cache
def describe_files(folder: Path) -> str:
    """A digest of the databases' names, sizes and headers. SQLite counts every change in the header."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, [*folder.glob("*/*.sqlite"), *folder.rglob("*.sqlite")])):
        with file.open("rb") as data:
            digest.update(f"{file.relative_to(folder)} {file.stat().st_size}".encode() + data.read(100))
    return digest.hexdigest()


def _connect(address: str) -> sqlite3.Connection:
    # The authorizer sees a query only as it is compiled, so no compiled one may be reused.
    connection = sqlite3.connect(address, uri=True, isolation_level=None, cached_statements=0)
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # which also stops VACUUM INTO
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    return connection


@contextmanager
def _limited(connection: sqlite3.Connection, seconds: float) -> Iterator[None]:
    """Counts CPU time, so that the host's load changes no score."""
    deadline = time.process_time() + seconds
    connection.set_progress_handler(lambda: time.process_time() > deadline, STEPS_PER_CLOCK_CHECK)
    try:
        yield
    except MemoryError:
        raise QueryFailed("it passed the memory limit") from None
    except (sqlite3.Error, ValueError) as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_INTERRUPT:
            raise QueryFailed(f"it passed the time limit of {seconds:g} s") from None
        if code == sqlite3.SQLITE_AUTH:
            raise QueryFailed("a query may only read") from None
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_IOERR_READ):
            raise  # the service's fault, and so no score
        raise QueryFailed(shorten(str(error))) from None
    finally:
        connection.set_progress_handler(None, 0)
