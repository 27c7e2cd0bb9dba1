"""Calls that wait for a worker. Identical calls are made once."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rewardline_server.runners.workers.messages import Call, Outcome

MESSAGE_BYTES = 16 << 20
"""About the most that is sent to a worker at a time, unless one call is larger."""


class Submission:
    """The calls that one request makes to one reward."""

    def __init__(self, calls: int) -> None:
        self.done: asyncio.Future[list[Outcome]] = asyncio.get_running_loop().create_future()
        self.line: deque[Ticket] = deque()
        self._outcomes: list[Outcome] = [[]] * calls
        self._unfinished = calls

    def answer(self, index: int, outcome: Outcome) -> None:
        self._outcomes[index] = outcome
        self._unfinished -= 1
        if not self._unfinished and not self.done.done():
            self.done.set_result(self._outcomes)


@dataclass(slots=True, eq=False)
class Ticket:
    call: Call
    key: bytes | None
    """The same for identical calls. `None` if the reward is not deterministic."""
    waiters: list[tuple[Submission, int]]
    """Each submission that made this call, and the call's index in it."""
    taken: bool = False
    started: float = 0.0
    """When the call began, on the pool's clock."""
    last_try: bool = False

    @property
    def abandoned(self) -> bool:
        return all(submission.done.cancelled() for submission, _ in self.waiters)


class Backlog:
    """Serves requests in turn, so that a large one cannot starve the small.

    A call that several requests make stands in each of their lines. So none waits at the back of another's,
    and the work goes on whichever caller leaves.
    """

    def __init__(self) -> None:
        self._lines: deque[deque[Ticket]] = deque()
        self._size = 0
        self.finished_at = 0.0
        self._unfinished: dict[bytes, Ticket] = {}

    def __len__(self) -> int:
        return self._size

    def add(self, submission: Submission, index: int, call: Call, key: bytes | None) -> bool:
        """Returns whether the call is new, and not merged with an identical one."""
        earlier = self._unfinished.get(key) if key else None
        ticket = earlier or Ticket(call, key, [])
        ticket.waiters.append((submission, index))
        if key:
            self._unfinished[key] = ticket
        if not ticket.taken:
            if not submission.line:
                self._lines.append(submission.line)
            submission.line.append(ticket)
            self._size += 1
        return earlier is None

    def put_back(self, tickets: Sequence[Ticket]) -> None:
        for ticket in tickets:
            ticket.taken = False
        self._lines.append(deque(tickets))
        self._size += len(tickets)

    def drop(self, submission: Submission) -> None:
        """Frees the samples of a caller that has left now, not when their turn comes."""
        submission.done.cancel()
        for ticket in submission.line:
            if not ticket.taken and ticket.abandoned:
                self._retire(ticket)
        self._size -= len(submission.line)
        submission.line.clear()

    def take(self, count: int) -> list[Ticket]:
        """Up to `count` tickets that need a worker."""
        taken: list[Ticket] = []
        size = 0
        while self._lines and len(taken) < count and size < MESSAGE_BYTES:
            if not (line := self._lines.popleft()):
                continue
            ticket = line.popleft()
            self._size -= 1
            if line:
                self._lines.append(line)
            if ticket.taken:
                continue
            if ticket.abandoned:
                self._retire(ticket)
            else:
                ticket.taken = True
                taken.append(ticket)
                size += ticket.call.size
        return taken

    def take_for_idle_caller(self, running: Iterable[Ticket]) -> list[Ticket]:
        """One ticket of a submission that has none among `running`, if there is one."""
        served = {id(submission.line) for ticket in running for submission, _ in ticket.waiters}
        for place, line in enumerate(self._lines):
            if line and id(line) not in served:
                self._lines.rotate(-place)
                return self.take(1)
        return []

    def finish(self, ticket: Ticket, outcome: Outcome) -> None:
        self._retire(ticket)
        self.finished_at = time.monotonic()
        for submission, index in ticket.waiters:
            submission.answer(index, outcome)

    def _retire(self, ticket: Ticket) -> None:
        ticket.taken = True
        if ticket.key:
            del self._unfinished[ticket.key]
