"""An input that is too long for a model is read in windows, so that no part of the completion goes unread."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from rewardline_server.models.batcher import Encoded

WINDOWS_AT_ONCE = 16
"""Other samples get their turn between these, however long one completion is."""

Run = Callable[[Callable[[], Encoded]], Awaitable[tuple[Any, Encoded]]]


def window_positions(ids: Sequence[int], frame: Sequence[int], max_length: int) -> list[list[int]]:
    """The positions in `ids` of each window's tokens. `frame` is the same input with an empty completion.

    Each window has the frame's two ends around a stretch of the completion. The stretches are of one length, and
    overlap as far as that takes. A long prompt keeps its first token and its end, in half of the window.
    """
    start = shared_length(ids, frame)
    end = len(ids) - min(shared_length(ids[start:][::-1], frame[start:][::-1]), max_length // 4)
    tail = list(range(end, len(ids)))
    head_room = max(max_length - (len(ids) - start), max_length // 2)
    head = list(range(start)) if start <= head_room else [0, *range(start - head_room + 1, start)]
    width = min(max_length - len(head) - len(tail), end - start)
    gaps = math.ceil((end - start) / width) - 1 if width else 0
    firsts = [start + (end - start - width) * index // max(gaps, 1) for index in range(gaps + 1)]
    return [[*head, *range(first, first + width), *tail] for first in firsts]


def shared_length(a: Sequence[int], b: Sequence[int]) -> int:
    """The length of their common prefix."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((at for at, (x, y) in pairs if x != y), min(len(a), len(b)))


async def run_windows(run: Run, encode: Callable[[], Encoded]) -> tuple[list[Any], dict[str, Any]]:
    """The model's output for each window of what `encode` gives, and the input's details."""

    async def run_one(window: Encoded) -> Any:
        return (await run(lambda: window))[0]

    output, first = await run(encode)
    outputs, rest = [output], first.later_windows
    for at in range(0, len(rest), WINDOWS_AT_ONCE):
        outputs += await asyncio.gather(*map(run_one, rest[at : at + WINDOWS_AT_ONCE]))
    return outputs, first.details
