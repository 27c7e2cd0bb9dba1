"""Calls that wait for a worker."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from rewardline_server.workers.messages import Call, Outcome


class Job:
    """The calls that one request makes to one reward."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.done: asyncio.Future[list[Outcome]] = asyncio.get_running_loop().create_future()
        self.outcomes: list[Outcome] = [[]] * len(calls)
        self.unfinished = len(calls)


@dataclass(slots=True)
class Ticket:
    job: Job
    index: int
    call: Call
    started: float = 0.0
    """On its worker's clock."""
    last_try: bool = False

    def finish(self, outcome: Outcome) -> None:
        job = self.job
        job.outcomes[self.index] = outcome
        job.unfinished -= 1
        if not job.unfinished and not job.done.done():
            job.done.set_result(job.outcomes)


class Backlog:
    """Serves requests in turn, so that a large one cannot starve the small."""

    def __init__(self) -> None:
        self._lines: deque[deque[Ticket]] = deque()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, tickets: Sequence[Ticket]) -> None:
        if tickets:
            self._lines.append(deque(tickets))
            self._size += len(tickets)

    def take(self, count: int) -> list[Ticket]:
        """Up to `count` tickets whose callers still wait."""
        taken: list[Ticket] = []
        while self._lines and len(taken) < count:
            line = self._lines.popleft()
            ticket = line.popleft()
            self._size -= 1
            if not ticket.job.done.cancelled():
                taken.append(ticket)
            if line:
                self._lines.append(line)
        return taken
