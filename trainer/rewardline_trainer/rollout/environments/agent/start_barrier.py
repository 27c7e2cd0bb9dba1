"""Lets the episodes that start together share a batch, though their agents take different times to start."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

MAX_WAIT_SECONDS = 2
"""The longest wait for the next agent's first call."""


class StartBarrier:
    """Holds first calls until every agent that is starting has made one or has ended, or none arrives for a while."""

    def __init__(self) -> None:
        self._starting: set[object] = set()
        self._released = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def member(self) -> Iterator[Callable[[], Awaitable[None]]]:
        """Yields a function to await before each of an episode's calls. It waits only the first time."""
        member = object()

        async def wait_for_others() -> None:
            if member not in self._starting:
                return
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(MAX_WAIT_SECONDS, self._release)
            released = self._released
            self._arrive(member)
            await released.wait()

        self._starting.add(member)
        try:
            yield wait_for_others
        finally:
            self._arrive(member)

    def _arrive(self, member: object) -> None:
        self._starting.discard(member)
        if not self._starting:
            self._release()

    def _release(self) -> None:
        self._released.set()
        self._released = asyncio.Event()
