"""Merges the samples of all requests into forward passes. It never waits for more to arrive."""

import asyncio
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Protocol

from rewardline import RewardlineError

ENCODED_AT_ONCE = 64
MODEL_THREAD = ThreadPoolExecutor(1, "model")
"""Loads the model too: a second thread that used torch would bring a second OpenMP team, and both would slow."""


@dataclass(frozen=True)
class Encoded:
    fields: Mapping[str, Sequence[Any]]
    """`input_ids`, and any other input that has one value for each token."""
    details: dict[str, Any] = field(default_factory=dict)
    prompt: Hashable = None
    """Inputs with the same prompt begin with the same tokens."""
    later_windows: Sequence["Encoded"] = ()
    """The rest of an input that is too long for one pass."""

    def __len__(self) -> int:
        return len(self.fields["input_ids"])


class Engine(Protocol):
    budget: int
    """Tokens in one pass."""

    def pick(self, waiting: Sequence[Encoded]) -> list[int]:
        """The next batch. It includes the first, which has waited longest, so that nothing starves."""

    def run(self, batch: Sequence[Encoded]) -> list[Any]:
        """One output for each input."""


@dataclass
class _Item:
    encode: Callable[[], Encoded]
    output: asyncio.Future[tuple[Any, Encoded]]
    encoded: Any = None


class Batcher:
    """Encoding and the forward pass each have a thread, so they overlap and leave the event loop free."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._arrived: list[_Item] = []
        self._waiting: list[_Item] = []
        self._encoder = ThreadPoolExecutor(1, "encode")
        self._encoding: asyncio.Task[None] | None = None
        self._running: asyncio.Task[None] | None = None

    async def __call__(self, encode: Callable[[], Encoded]) -> tuple[Any, Encoded]:
        """The model's output for what `encode` gives, and that input."""
        self._arrived.append(item := _Item(encode, asyncio.get_running_loop().create_future()))
        if not self._encoding or self._encoding.done():
            self._encoding = asyncio.create_task(self._encode_arrivals())
        return await item.output

    async def _encode_arrivals(self) -> None:
        while self._arrived:
            # Together, so that a group is whole before its pass; in slices, so that the model starts early.
            items, self._arrived = self._arrived[:ENCODED_AT_ONCE], self._arrived[ENCODED_AT_ONCE:]
            outcomes = await asyncio.wrap_future(
                self._encoder.submit(_try_each, [item.encode for item in items])
            )
            for item, outcome in zip(items, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    _settle(item, outcome)
                else:
                    item.encoded = outcome
                    self._waiting.append(item)
            if not self._running or self._running.done():
                self._running = asyncio.create_task(self._run_waiting())

    async def _run_waiting(self) -> None:
        while waiting := [item for item in self._waiting if not item.output.done()]:
            picked = self._engine.pick([item.encoded for item in waiting])
            batch, taken = [waiting[at] for at in picked], set(picked)
            self._waiting = [item for at, item in enumerate(waiting) if at not in taken]
            outputs = await asyncio.wrap_future(
                MODEL_THREAD.submit(self._run, [item.encoded for item in batch])
            )
            for item, output in zip(batch, outputs, strict=True):
                _settle(item, output)

    def _run(self, batch: list[Encoded]) -> list[Any]:
        """A batch that fails is split, until only the inputs at fault are left."""
        try:
            return self._engine.run(batch)
        except Exception as error:
            if "CUDA error" in str(error):
                os._exit(1)  # the device is unusable from here on; the service starts a new process
            failure = error.with_traceback(None)  # its frames hold the memory
        if _is_out_of_memory(failure):
            if len(batch) == 1:
                return [RewardlineError(f"{len(batch[0])} tokens do not fit in memory, even alone")]
            half_the_tokens = max(sum(map(len, batch)) // 2, 1)
            self._engine.budget = min(self._engine.budget, half_the_tokens)
        if len(batch) == 1:
            return [failure]
        middle = len(batch) // 2
        return self._run(batch[:middle]) + self._run(batch[middle:])


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate" in str(error)


def _try_each(functions: Sequence[Callable[[], Encoded]]) -> list[Encoded | Exception]:
    outcomes: list[Encoded | Exception] = []
    for function in functions:
        try:
            outcomes.append(function())
        except Exception as error:
            outcomes.append(error)
    return outcomes


def _settle(item: _Item, output: Any) -> None:
    if item.output.done():  # it has timed out
        return
    if isinstance(output, Exception):
        item.output.set_exception(output)
    else:
        item.output.set_result((output, item.encoded))
