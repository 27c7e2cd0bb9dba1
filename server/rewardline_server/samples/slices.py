"""Keeps large requests from blocking the event loop, on which probes and small requests also wait."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

FEW_SAMPLES = 16
"""Work on this many samples is too short to be worth yielding for."""
SLICE_SAMPLES = 512
TIME_SLICE = 0.002


@dataclass
class _Schedule:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    slice_ends: float = 0.0


_schedules: WeakKeyDictionary[asyncio.AbstractEventLoop, _Schedule] = WeakKeyDictionary()


async def yield_to_loop() -> None:
    """Like `asyncio.sleep(0)`, but each pass of the loop resumes only one time slice's worth of callers."""
    loop = asyncio.get_running_loop()
    schedule = _schedules.get(loop) or _schedules.setdefault(loop, _Schedule())
    if time.monotonic() >= schedule.slice_ends:
        async with schedule.lock:
            await asyncio.sleep(0)
        schedule.slice_ends = time.monotonic() + TIME_SLICE


async def in_slices(items: Sequence[T]) -> AsyncIterator[T]:
    """The items in order, yielding to the event loop between slices."""
    for index, item in enumerate(items):
        if index % SLICE_SAMPLES == FEW_SAMPLES:
            await yield_to_loop()
        yield item
