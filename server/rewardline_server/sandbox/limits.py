"""Holds running children to their limits, in a way that does not depend on the machine's load."""

import os
import select
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rewardline_server.sandbox import scratch
from rewardline_server.sandbox.launcher import Child

TICK = 0.02
MAX_THREADS = 64
OVERHEAD_SECONDS = 30.0
COPYING_FACTOR = 4
"""Copying a value takes the program's process at most this many times as long as it takes the tests' process."""
SLEEPER_SECONDS = 0.1

on_sleep: list[Callable[[], None]] = []
"""Each is called once a sample has slept for `SLEEPER_SECONDS`, so that its core can be given other work."""


class LimitExceeded(Exception):
    def __init__(self, verdict: str, message: str) -> None:
        self.verdict, self.message = verdict, message


@dataclass
class Budget:
    """The time that one sample may take, over all its tests."""

    test_seconds: float
    total_seconds: float
    abandoned: threading.Event | None = None
    """Set by another thread when no one waits for the result."""
    spent: float = 0.0
    asleep: float = 0.0
    overhead: float = 0.0
    """Seconds spent on the tests and on copying values. The program is not charged for them."""

    @property
    def is_spent(self) -> bool:
        return self.spent > self.total_seconds

    def add_sleep(self, seconds: float) -> None:
        if self.asleep < SLEEPER_SECONDS <= self.asleep + seconds:
            for notify in on_sleep:
                notify()
        self.asleep += seconds


class LimitMonitor:
    """One test's clock. CPU time and time spent asleep each count; time spent waiting for a core does not."""

    def __init__(self, budget: Budget, program: Child, tester: Child | None = None) -> None:
        self._budget, self._program, self._tester = budget, program, tester
        self._children = [program, tester] if tester else [program]
        self._spent_before, self._overhead_before = budget.spent, budget.overhead
        self._start = self._read_clocks()
        self._cpu = self._asleep = 0.0

    def wait_for(self, descriptor: int) -> None:
        """Return once `descriptor` can be read. Raises `LimitExceeded`."""
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        while not poll.poll(TICK * 1000):
            self._inspect()
        # Also at the end, or a quick program would be caught only when the machine is slow.
        self._check_time()
        for child in self._children:
            _check_scratch(child, 0)

    def _read_clocks(self) -> tuple[float, float]:
        return self._program.cpu_seconds(), self._tester.cpu_seconds() if self._tester else 0.0

    def _check_time(self) -> None:
        budget = self._budget
        program, tester = (now - start for now, start in zip(self._read_clocks(), self._start, strict=True))
        # The program could lie about its own copying, so that is estimated from the tests' process.
        overhead = tester + min(program, COPYING_FACTOR * tester)
        overhead = min(overhead, OVERHEAD_SECONDS - self._overhead_before)
        self._cpu = program + tester
        budget.overhead = self._overhead_before + overhead
        budget.spent = self._spent_before + self._cpu - overhead + self._asleep
        if self._cpu - overhead > budget.test_seconds:
            raise LimitExceeded("time", f"more than {budget.test_seconds:g} s of CPU time")
        if self._asleep > budget.test_seconds:
            raise LimitExceeded("time", f"asleep for more than {budget.test_seconds:g} s")
        if budget.is_spent:
            raise LimitExceeded("time", f"more than {budget.total_seconds:g} s for all the tests")

    def _inspect(self) -> None:
        if self._budget.abandoned and self._budget.abandoned.is_set():
            raise LimitExceeded("time", "the caller has left")
        cpu_before = self._cpu
        self._check_time()
        all_threads = []
        for child in self._children:
            threads = [
                Path(f"/proc/{child.pid}/task", each) for each in os.listdir(f"/proc/{child.pid}/task")
            ]
            if len(threads) > MAX_THREADS + 1:
                raise LimitExceeded("memory", f"more than {MAX_THREADS} threads")
            _check_scratch(child, scratch.unlinked_bytes(child.folder, threads))
            all_threads += threads
        # Each is read twice: the work may pass from the tests to the program between two readings.
        if not any(map(_is_runnable, all_threads * 2)):
            self._asleep += (slept := max(0.0, TICK - (self._cpu - cpu_before)))
            self._budget.add_sleep(slept)


def _check_scratch(child: Child, unlinked_bytes: int) -> None:
    if scratch.is_overfull(child.folder, unlinked_bytes, child.scratch_bytes):
        raise LimitExceeded("memory", "too much in the scratch folder")


def _is_runnable(thread: Path) -> bool:
    with suppress(OSError):  # it has just ended
        return (thread / "stat").read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D")
    return False
