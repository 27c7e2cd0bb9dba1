"""An environment in which the policy may look at a row's database before it writes its query."""

import sqlite3
import time

MAX_ROWS = 20
MAX_VALUE_BYTES = 100_000
SECONDS = 2
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


class Database:
    def reset(self, answer, **row):
        """Build the episode's own copy of the database, and add its schema to the prompt."""
        self.connection = connection = sqlite3.connect(":memory:")
        connection.executescript(answer["setup"])
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
        )
        tables = connection.execute("select sql from sqlite_master where type = 'table'")
        return "\n\n" + "\n".join(sql for (sql,) in tables)

    def query(self, sql: str) -> str:
        """Run a read-only SQLite query, and return its first rows.

        Args:
            sql: One SELECT statement.
        """
        # An endless query must be the policy's error. The environment's time-out would make its score `null`.
        deadline = time.monotonic() + SECONDS
        self.connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        cursor = self.connection.execute(sql)
        header = [column[0] for column in cursor.description or ()]
        return "\n".join(" | ".join(map(str, row)) for row in [header, *cursor.fetchmany(MAX_ROWS)])

    def close(self):
        self.connection.close()
