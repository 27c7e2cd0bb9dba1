"""The service's log: one line for each event, with named fields, as text or as JSON."""

import json
import logging
import os
import queue
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from logging.handlers import QueueHandler, QueueListener
from typing import Any

from rewardline_server.config import LogConfig

log = logging.getLogger("rewardline")
_requests = log.getChild("requests")

LogFields = dict[str, Any]
"""The fields of a request's line. Whatever handles the request adds to them."""

LONGEST_VALUE = 300
_BARE = re.compile(r"[\w./:,{}+-]+", re.ASCII)


def configure(settings: LogConfig, quiet: bool = False) -> None:
    """`quiet` is for a service whose only caller shares its terminal, and sees every result anyway."""
    handler = _BackgroundHandler()
    handler.setFormatter(_JsonFormatter() if settings.format == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    _requests.disabled = quiet


@cache
def warn_of_unopened_reasoning() -> None:
    """Logs only the first time."""
    log.warning(
        "A completion closes a reasoning block that it never opened. If the chat template opens it, set "
        "`reasoning: opened` in the config, or unfinished reasoning will be graded as a final answer"
    )


class RequestLog:
    """Writes up to `per_second` lines of each kind, so that neither a busy nor a failing service fills a disk."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._second = 0
        self._written: dict[tuple[int, int], int] = {}
        self._omitted: dict[tuple[int, int], int] = {}

    def write(self, fields: LogFields, seconds: float) -> None:
        status = fields["status"]
        troubled = status >= 500 or status == 429 or "errors" in fields or "fallbacks" in fields
        level = logging.WARNING if troubled else logging.INFO
        kind = level, status
        if (now := int(time.monotonic())) != self._second:
            self._second, self._written = now, {}
        self._written[kind] = count = self._written.get(kind, 0) + 1
        if count > self._per_second:
            self._omitted[kind] = self._omitted.get(kind, 0) + 1
            return
        fields["ms"] = round(1000 * seconds, 1)
        if omitted := self._omitted.pop(kind, 0):
            fields["omitted"] = omitted
        _requests.log(level, "request", extra={"fields": fields})


def _fields(record: logging.LogRecord) -> LogFields:
    fields: LogFields = getattr(record, "fields", {})
    return {key: value[:LONGEST_VALUE] if isinstance(value, str) else value for key, value in fields.items()}


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # Quoting keeps a completion's newlines and escape codes from forging lines or driving a terminal.
        pairs = (
            f" {key}={value if _BARE.fullmatch(str(value)) else json.dumps(value)}"
            for key, value in _fields(record).items()
        )
        return f"{self.formatTime(record)} {record.levelname} {record.message}{''.join(pairs)}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line | _fields(record))


class _BackgroundHandler(QueueHandler):
    """Writes to standard error from a thread. If nobody reads it, lines are lost and scoring goes on."""

    def __init__(self) -> None:
        super().__init__(queue.Queue())
        self._start_writer()
        os.register_at_fork(after_in_child=self._start_writer)  # a thread does not survive a fork

    def _start_writer(self) -> None:
        self._records: queue.Queue[logging.LogRecord] = queue.Queue(10_000)
        self.queue = self._records
        QueueListener(self._records, _StandardError()).start()

    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            super().enqueue(record)

    def flush(self) -> None:
        with self._records.all_tasks_done:
            self._records.all_tasks_done.wait_for(lambda: not self._records.unfinished_tasks, timeout=1)


class _StandardError(logging.Handler):
    """Takes no lock, its own or `sys.stderr`'s, since a blocked write would hold it while the process exits."""

    def handle(self, record: logging.LogRecord) -> bool:
        line = f"{record.getMessage()}\n".encode(errors="replace")
        with suppress(OSError):
            while line:
                line = line[os.write(2, line) :]
        return True
