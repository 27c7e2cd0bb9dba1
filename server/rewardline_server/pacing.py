"""Keeps large requests from holding the event loop, on which probes and small requests also wait."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")
R = TypeVar("R")

SMALL = 16
SLICE = 512
"""Samples' worth of work that takes a few milliseconds."""

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


async def wait_for_turn() -> None:
    """Lets one caller through for each pass of the loop, however many become ready together."""
    async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await asyncio.sleep(0)


async def paced(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map`, a slice for each turn."""
    if len(items) <= SMALL:
        return list(map(function, items))
    results: list[R] = []
    for at in range(0, len(items), SLICE):
        await wait_for_turn()
        results += map(function, items[at : at + SLICE])
    return results
