"""One run's folder in the records, which several replicas may write at once."""

import fcntl
import hashlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rewardline.runs.dropped import editing_dropped
from rewardline.runs.format import Kind, RunFolder, RunInfo, encode_info, write_atomically

SECONDS_PER_STEP = 60
"""The length of a step in a run whose requests give none."""

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


def folder_name(run: str) -> str:
    """A run's name if that is plain, and else something like it that no other name gives."""
    if _PLAIN_NAME.fullmatch(run):
        return run
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", run[:200]).strip("-")[:60] or "run"
    return f"{readable}-{hashlib.sha256(run.encode(errors='replace')).hexdigest()[:12]}"


def folder_size(root: Path) -> int:
    size = 0
    for file in root.glob("*/rollouts/*"):
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return size


class StepFile:
    """A step's rollouts, and in a hidden file beside them the keys of the requests that they came from."""

    def __init__(self, lines: io.BufferedIOBase, keys: io.BufferedIOBase) -> None:
        self._lines, self._keys = lines, keys
        _cut_unfinished_line(lines)
        keys.seek(0)
        self.requests = set(keys.read().decode(errors="replace").split())

    def append(self, request: str, lines: Sequence[bytes]) -> None:
        """All of the lines or none, so that a full disk leaves groups whole."""
        end = os.fstat(self._lines.fileno()).st_size
        try:
            for line in lines:
                unwritten = memoryview(line)
                while unwritten:
                    unwritten = unwritten[os.write(self._lines.fileno(), unwritten) :]
        except OSError:
            self._lines.truncate(end)
            raise
        self._keys.write(f"\n{request}".encode())
        self.requests.add(request)


class Recording:
    def __init__(self, path: Path, name: str, fingerprint: str, now: float, by_time: bool) -> None:
        """Open the folder, or begin it."""
        self.path = path
        self._folder = folder = RunFolder(path)
        if not folder.info_file.exists():
            folder.rollouts_folder.mkdir(parents=True, exist_ok=True)
            info = RunInfo(fingerprint=fingerprint, recording=True, name=name[:1000], started=now)
            info.seconds_per_step = SECONDS_PER_STEP if by_time else None
            with _locked(path / ".lock"):
                if not folder.info_file.exists():
                    with editing_dropped(path):  # while there is room for it
                        write_atomically(folder.info_file, encode_info(info))
        self._info = folder.read_info()
        self._latest_step: int | None = None
        if not self._info.recording:
            raise FileExistsError(f"{path} holds a trainer's run")

    def step_of(self, given: int | None, time: float) -> int:
        """A request that gives no step goes by time or, among requests that do give one, joins the latest."""
        if given is not None:
            self._latest_step = given
        elif self._info.seconds_per_step and self._info.started:
            return max(0, int(time - self._info.started) // self._info.seconds_per_step)
        elif self._latest_step is None:
            self._latest_step = max((file.step for file in self._folder.rollout_files()), default=0)
        return self._latest_step

    @contextmanager
    def appending(self, kind: Kind, step: int) -> Iterator[StepFile]:
        path = self._folder.rollout_file(kind, step).path
        path.parent.mkdir(exist_ok=True)
        with _locked(path.with_name(f".{path.stem}.requests")) as keys, path.open("a+b") as lines:
            if not lines.tell():  # someone has deleted the step
                keys.truncate(0)
            yield StepFile(lines, keys)


@contextmanager
def _locked(path: Path) -> Iterator[io.BufferedRandom]:
    """The kernel releases the lock when its holder dies, however it does."""
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def _cut_unfinished_line(file: io.BufferedIOBase) -> None:
    """Remove what a killed writer left after its last whole line."""
    size = end = file.seek(0, os.SEEK_END)
    while end:
        start = max(0, end - 4096)
        newline = os.pread(file.fileno(), end - start, start).rfind(b"\n")
        if newline >= 0:
            end = start + newline + 1
            break
        end = start
    if end < size:
        file.truncate(end)
