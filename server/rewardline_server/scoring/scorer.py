"""Scores one request: runs each reward on its samples, and adds the components up."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rewardline import Component, Result
from rewardline.client.schema import JudgeUsage
from rewardline_server.registry.catalog import Reward
from rewardline_server.registry.returns import unscored
from rewardline_server.registry.reward_type import Setup
from rewardline_server.runners.dispatch import Runners
from rewardline_server.runners.in_workers import run_in_workers
from rewardline_server.runners.on_event_loop import RemoteCall
from rewardline_server.samples.raw_sample import Groups, RawSample
from rewardline_server.samples.slices import FEW_SAMPLES, SLICE_SAMPLES, yield_to_loop
from rewardline_server.scoring.cache import ScoreCache
from rewardline_server.scoring.combine import combine
from rewardline_server.scoring.composites import Composite
from rewardline_server.scoring.cut_off import score_both_readings
from rewardline_server.scoring.per_turn import score_per_turn
from rewardline_server.scoring.prepare import Preparer, changes_samples
from rewardline_server.scoring.selection import Selection
from rewardline_server.scoring.undecided import at_worst
from rewardline_server.telemetry.metrics import Metrics

SLICES_AT_ONCE = 8
SLICE_COMPONENTS = 4096
"""Maximum samples times rewards in a slice."""


@dataclass(slots=True)
class Job:
    """One request's samples, and how to score them."""

    selection: Selection
    samples: Sequence[RawSample]
    context: dict[str, Any] = field(default_factory=dict)
    use_cache: bool = True
    record: bool = True
    accepted: bool = False
    """Set once the request can no longer be refused."""
    judge_usage: JudgeUsage | None = None
    """Set while it is scored."""


@dataclass(slots=True)
class Scorer:
    job: Job
    runners: Runners
    cache: ScoreCache | None
    metrics: Metrics

    async def results(self) -> list[Result]:
        """A large request is scored a few slices at a time, so that no step blocks the event loop for long."""
        samples = self.job.samples
        if len(samples) <= FEW_SAMPLES:
            return await self._results(samples)
        results: dict[int, Result] = {}
        slices = _slices(samples, self.job.selection)

        async def score_slices() -> None:
            for indices in slices:
                results.update(zip(indices, await self._results([samples[i] for i in indices]), strict=True))

        await asyncio.gather(*(score_slices() for _ in range(SLICES_AT_ONCE)))
        return [results[index] for index in range(len(samples))]

    async def _results(self, samples: Sequence[RawSample]) -> list[Result]:
        rewards, results = self.job.selection.rewards, []
        for sample, row in zip(samples, await self._score_with_each(rewards, samples), strict=True):
            components = at_worst(rewards, row)
            status, score, turns = combine(rewards, components)
            results.append(
                Result(id=sample.id, score=score, status=status, components=components, turns=turns)
            )
        return results

    async def _score_with_each(
        self, rewards: Sequence[Reward], samples: Sequence[RawSample]
    ) -> list[dict[str, Component]]:
        """Each sample's components. The rewards run concurrently."""
        if len(rewards) == 1:
            return [{rewards[0].name: component} for component in await self._score(rewards[0], samples)]
        columns = await asyncio.gather(*(self._score(reward, samples) for reward in rewards))
        names = [reward.name for reward in rewards]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    async def _score(self, reward: Reward, samples: Sequence[RawSample]) -> list[Component]:
        if not samples:
            return []
        spec, started = reward.spec, time.perf_counter()
        metrics = self.metrics.of_reward(spec.type, reward.listed_name)
        metrics.queued.inc(len(samples))
        try:
            if len(samples) > FEW_SAMPLES:
                await yield_to_loop()
            components = await self._prepare_and_run(reward, samples)
        finally:
            metrics.queued.dec(len(samples))
        for component in components:
            if component.weight != spec.weight:
                component.weight = spec.weight
            if component.status == "error" and not isinstance(spec.on_error, str):
                component.details["on_error"] = spec.on_error  # where `counted_score` finds it
        metrics.observe(components, time.perf_counter() - started)
        return components

    async def _prepare_and_run(self, reward: Reward, samples: Sequence[RawSample]) -> list[Component]:
        run = partial(self._run, reward)
        if "turns" in reward.spec.options:
            run = partial(score_per_turn, run, reward=reward)
        if not changes_samples(reward.spec):
            return await run(samples)
        prepared = list(map(Preparer(reward.spec).prepare, samples))
        scored = iter(await run([each for each in prepared if isinstance(each, RawSample)]))
        return [next(scored) if isinstance(each, RawSample) else each for each in prepared]

    async def _run(self, reward: Reward, samples: Sequence[RawSample]) -> list[Component]:
        if not isinstance(setup := reward.how, Setup):
            assert isinstance(reward.how, Composite)
            return await reward.how.score(reward.parts, samples, self._score_with_each)
        if not reward.needs_group:
            score = partial(self._run_alone, reward.listed_name, setup)
            return await (score_both_readings(score, samples) if setup.type.is_built_in else score(samples))
        members = _group_indices(samples)
        groups = [[samples[index] for index in indices] for indices in members]
        components = [unscored("invalid", "a group reward needs the sample's `group`")] * len(samples)
        for indices, group in zip(
            members, await self._run_groups(reward.listed_name, setup, groups), strict=True
        ):
            for index, component in zip(indices, group, strict=True):
                components[index] = component
        return components

    async def _run_alone(self, name: str, setup: Setup, samples: Sequence[RawSample]) -> list[Component]:
        return [
            component for (component,) in await self._run_groups(name, setup, [[each] for each in samples])
        ]

    async def _run_groups(self, name: str, setup: Setup, groups: Groups) -> list[list[Component]]:
        """Each group's components. Unless the reward scores groups, each holds one sample."""
        if setup.traits.is_remote:
            use_cache = self.cache is not None
            components, counted = await self.runners.call_remote(
                RemoteCall.of(name, setup, groups, use_cache)
            )
            if counted.calls:
                usage = JudgeUsage.model_validate(counted, from_attributes=True)
                self.job.judge_usage = usage + self.job.judge_usage
            return components
        context = self.job.context if setup.type.signature.reads_context else {}
        if self.cache and setup.cacheable:
            return await self.cache.score(setup, groups, context, partial(run_in_workers, self.runners))
        return await run_in_workers(self.runners, setup, groups, context)


def _slices(samples: Sequence[RawSample], selection: Selection) -> Iterator[list[int]]:
    """The indices of each slice's samples. A group stays whole if a reward needs it so."""
    size = min(SLICE_SAMPLES, SLICE_COMPONENTS // selection.size)
    units: dict[object, list[int]] = {}
    for index, sample in enumerate(samples):
        is_member = selection.needs_groups and sample.group is not None
        units.setdefault((sample.group,) if is_member else index, []).append(index)
    indices: list[int] = []
    for unit in units.values():
        if len(indices) >= size:
            yield indices
            indices = []
        indices += unit
    yield indices


def _group_indices(samples: Sequence[RawSample]) -> list[list[int]]:
    """The indices of each group's samples. Under `options.turns`, each turn of a group is a group."""
    groups: dict[tuple[str | int, int | None], list[int]] = {}
    for index, sample in enumerate(samples):
        if sample.group is not None:
            groups.setdefault((sample.group, sample.last_turn), []).append(index)
    return list(groups.values())
