"""Runs a built-in reward that only waits on another server, and so needs no worker."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from rewardline import Component, InvalidTask, Score
from rewardline.internal.plugins import describe
from rewardline.sample import closes_unopened_reasoning
from rewardline_server.registry.returns import clean_failure, read_component, unscored
from rewardline_server.registry.reward_type import Setup
from rewardline_server.rewards.built_in import BuiltIn
from rewardline_server.samples.raw_sample import Groups, RawSample
from rewardline_server.samples.slices import yield_to_loop
from rewardline_server.telemetry.logs import warn_of_unopened_reasoning

AT_ONCE = 64
LARGE_BYTES = 16 << 10
"""Samples of this size take long enough to read that other work must be let in between them."""


class RemoteCall(NamedTuple):
    name: str
    """The reward's name in the config, for the metrics."""
    reward_type: str
    params: str
    groups: Groups
    reads: Collection[str]
    timeout: float
    use_cache: bool

    @classmethod
    def of(cls, name: str, setup: Setup, groups: Groups, use_cache: bool) -> "RemoteCall":
        reward_type = setup.type.definition.name
        return cls(name, reward_type, setup.params, groups, setup.reads, setup.timeout, use_cache)


async def run_on_event_loop(
    reward: BuiltIn, call: RemoteCall, on_progress: Callable[[], None]
) -> list[list[Component]]:
    """Each group's components. Unless the reward scores groups, each holds one sample."""
    groups = call.groups
    results: list[list[Component]] = [[]] * len(groups)
    waiting = enumerate(groups)

    async def work() -> None:
        for index, group in waiting:
            if sum(sample.size for sample in group) > LARGE_BYTES:
                await yield_to_loop()
            try:
                results[index] = await _score(reward, group, call.timeout, call.reads)
            except Exception as error:
                results[index] = [_failed(error) for _ in group]
            on_progress()

    # Enough to keep the other server busy. More would only stand in line before later requests' calls.
    at_once = max(AT_ONCE, getattr(reward, "concurrency", 0))
    await asyncio.gather(*(work() for _ in range(min(at_once, len(groups)))))
    return results


async def _score(
    reward: BuiltIn, group: Sequence[RawSample], seconds: float, reads: Collection[str]
) -> list[Component]:
    samples = [sample.decode(reads) for sample in group]
    if any(map(closes_unopened_reasoning, samples)):
        warn_of_unopened_reasoning()
    outcomes = await reward.call_remote(samples, seconds)
    return [
        read_component(outcome, sample) if isinstance(outcome, Score) else _failed(outcome)
        for outcome, sample in zip(outcomes, samples, strict=True)
    ]


def _failed(error: Exception) -> Component:
    return unscored("invalid" if isinstance(error, InvalidTask) else "error", clean_failure(describe(error)))
