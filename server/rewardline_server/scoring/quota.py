"""Bounds on the work that the service holds at once."""

import asyncio
import time
from collections.abc import Hashable

from rewardline import RequestError


class Overloaded(RequestError):
    def __init__(self, message: str) -> None:
        super().__init__(f"{message}; try again shortly", 429, "overloaded")


class Quota:
    """A quantity that requests share, such as samples or bytes. Each key has `size` of its own.

    A request may take half of what is free, so large ones cannot shut out the small. None counts as more than
    a quarter of the whole, so small ones cannot shut out the large either.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: dict[Hashable, int] = {}

    def try_acquire(self, amount: int, key: Hashable = None) -> int | None:
        """The amount to release later, or `None` if there is no room."""
        held, amount = self._held.get(key, 0), min(amount, self._size // 4 or 1)
        if 2 * amount > self._size - held + 1:
            return None
        self._held[key] = held + amount
        return amount

    async def acquire(self, amount: int, key: str, timeout: float = 0) -> int:  # noqa: ASYNC109
        """The amount to release later. Raises `Overloaded` if there is no room within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while (acquired := self.try_acquire(amount, key)) is None:
            if time.monotonic() >= deadline:
                raise Overloaded(f"the queue for {key} is full")
            await asyncio.sleep(0.1)
        return acquired

    def release(self, amount: int, key: Hashable = None) -> None:
        if left := self._held.pop(key, 0) - amount:
            self._held[key] = left

    def held(self, key: Hashable = None) -> int:
        return self._held.get(key, 0)
