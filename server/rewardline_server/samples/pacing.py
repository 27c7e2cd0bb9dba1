"""Keeps large requests from holding the event loop, on which probes and small requests also wait."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")
R = TypeVar("R")

SMALL = 16
SLICE = 128
"""Samples' worth of work that takes about a millisecond."""
TURN_SECONDS = 0.002


class _Turns:
    def __init__(self) -> None:
        self.line = asyncio.Lock()
        self.ends = 0.0


_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, _Turns] = WeakKeyDictionary()


async def wait_for_turn() -> None:
    """Allows one turn for each pass of the loop, however many callers become ready together."""
    loop = asyncio.get_running_loop()
    turns = _turns.get(loop) or _turns.setdefault(loop, _Turns())
    if time.monotonic() >= turns.ends:
        async with turns.line:
            await asyncio.sleep(0)
        turns.ends = time.monotonic() + TURN_SECONDS


async def paced(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map`, in turns."""
    if len(items) <= SMALL:
        return list(map(function, items))
    results: list[R] = []
    for at in range(0, len(items), SLICE):
        await wait_for_turn()
        results += map(function, items[at : at + SLICE])
    return results
