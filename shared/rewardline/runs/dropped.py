"""`dropped.json`: what a recording lacks.

The file is made at its full size when the recording begins and is then rewritten in place, so that it can be updated
on a full disk.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

FILE_NAME = "dropped.json"
FILE_BYTES = 2048
LONGEST_CAUSE = 300


class Dropped(BaseModel):
    samples: int = 0
    first_step: int | None = None
    last_step: int | None = None
    cause: str = ""
    """The cause of the latest drop."""
    stopped: bool = False
    """The recorder could not write, and has written nothing since."""

    def add(self, later: "Dropped") -> None:
        self.samples += later.samples
        self.cause, self.stopped = later.cause[:LONGEST_CAUSE], self.stopped or later.stopped
        steps = {self.first_step, self.last_step, later.first_step, later.last_step}
        known = [step for step in steps if step is not None]
        self.first_step, self.last_step = min(known, default=None), max(known, default=None)

    def __str__(self) -> str:
        steps = "" if self.first_step is None else f" from step {self.first_step} to step {self.last_step}"
        return f"the recorder dropped {self.samples} rollouts{steps} ({self.cause})"


def read_dropped(run: Path) -> Dropped:
    with suppress(FileNotFoundError), (run / FILE_NAME).open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        return _parse(file.read())
    return Dropped()


@contextmanager
def editing_dropped(run: Path) -> Iterator[Dropped]:
    with os.fdopen(os.open(run / FILE_NAME, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        dropped = _parse(before := file.read())
        yield dropped
        if (after := dropped.model_dump_json().encode().ljust(FILE_BYTES)) != before:
            os.pwrite(file.fileno(), after, 0)


def _parse(content: bytes) -> Dropped:
    try:
        return Dropped.model_validate_json(content)
    except ValidationError:  # it is new, or the disk was already full
        return Dropped()
