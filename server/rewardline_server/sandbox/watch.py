"""Holds running children to their limits, in a way that does not depend on the machine's load."""

import os
import select
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rewardline_server.sandbox import scratch
from rewardline_server.sandbox.launcher import Child

TICK = 0.02
MAX_THREADS = 64


class Overrun(Exception):
    def __init__(self, verdict: str, message: str) -> None:
        self.verdict, self.message = verdict, message


class Watch:
    """One test's clock. CPU time and time spent asleep each count; time spent waiting for a core does not."""

    def __init__(self, children: Sequence[Child], seconds: float) -> None:
        self._children, self._seconds = children, seconds
        self._start = self._last = self._cpu()
        self._asleep = 0.0

    def wait_for(self, descriptor: int) -> None:
        """Return once `descriptor` can be read. Raises `Overrun`."""
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        while not poll.poll(TICK * 1000):
            self._inspect()
        # Also at the end, or a quick program would be caught only when the machine is slow.
        self._check_cpu(self._cpu())
        self._check_scratch()

    def _cpu(self) -> float:
        return sum(child.cpu_seconds() for child in self._children)

    def _check_cpu(self, now: float) -> None:
        if now - self._start > self._seconds:
            raise Overrun("time", f"more than {self._seconds:g} s of CPU time")

    def _check_scratch(self) -> None:
        if any(scratch.is_overfull(child.folder) for child in self._children):
            raise Overrun("memory", "too much in the scratch folder")

    def _inspect(self) -> None:
        self._check_cpu(now := self._cpu())
        threads = [
            Path(f"/proc/{child.pid}/task", each)
            for child in self._children
            for each in os.listdir(f"/proc/{child.pid}/task")
        ]
        if len(threads) > MAX_THREADS + len(self._children):
            raise Overrun("memory", f"more than {MAX_THREADS} threads")
        self._check_scratch()
        if not any(map(_is_runnable, threads)):
            self._asleep += max(0.0, TICK - (now - self._last))
        self._last = now
        if self._asleep > self._seconds:
            raise Overrun("time", f"asleep for more than {self._seconds:g} s")


def _is_runnable(thread: Path) -> bool:
    with suppress(OSError):  # it has just ended
        return (thread / "stat").read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D")
    return False
