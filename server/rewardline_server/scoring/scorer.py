"""From rewards and samples to results: what happens to a sample on its way to a reward, and back."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rewardline import Component, Result
from rewardline_server.registry.catalog import Reward
from rewardline_server.registry.returns import unscored
from rewardline_server.registry.reward_type import Setup
from rewardline_server.runners.dispatch import Runners
from rewardline_server.samples.pacing import paced
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.scoring.by_turn import score_by_turn
from rewardline_server.scoring.cache import Groups, ScoreCache
from rewardline_server.scoring.combine import combine
from rewardline_server.scoring.composites import Composite
from rewardline_server.scoring.prepare import Preparer, changes_samples
from rewardline_server.telemetry.metrics import Metrics


@dataclass(frozen=True)
class RequestScorer:
    """Scores one request."""

    runners: Runners
    cache: ScoreCache | None
    metrics: Metrics
    context: dict[str, Any]

    async def results(self, rewards: Sequence[Reward], samples: Sequence[RawSample]) -> list[Result]:
        rows = await self._score_with_each(rewards, samples)

        def result(index: int) -> Result:
            status, score, turns = combine(rewards, rows[index])
            return Result(
                id=samples[index].id, score=score, status=status, components=rows[index], turns=turns
            )

        return await paced(result, range(len(samples)))

    async def _score_with_each(
        self, rewards: Sequence[Reward], samples: Sequence[RawSample]
    ) -> list[dict[str, Component]]:
        """Each sample's components. The rewards run concurrently."""
        if len(rewards) == 1:
            return [{rewards[0].name: component} for component in await self._score(rewards[0], samples)]
        columns = await asyncio.gather(*(self._score(reward, samples) for reward in rewards))
        named = [(reward.name, column) for reward, column in zip(rewards, columns, strict=True)]
        return await paced(lambda index: {name: column[index] for name, column in named}, range(len(samples)))

    async def _score(self, reward: Reward, samples: Sequence[RawSample]) -> list[Component]:
        if not samples:
            return []
        spec, started = reward.spec, time.perf_counter()
        metrics = self.metrics.of_reward(spec.type, reward.listed_name)

        def finish(component: Component) -> None:
            if component.weight != spec.weight:
                component.weight = spec.weight
            if component.score is not None:
                metrics.observe_score(component.score)
            elif component.status == "error" and not isinstance(spec.on_error, str):
                component.details["on_error"] = spec.on_error  # where `counted_score` finds it

        metrics.queued.inc(len(samples))
        try:
            components = await self._prepare_and_run(reward, samples)
        finally:
            metrics.queued.dec(len(samples))
        await paced(finish, components)
        metrics.observe_request(components, time.perf_counter() - started)
        return components

    async def _prepare_and_run(self, reward: Reward, samples: Sequence[RawSample]) -> list[Component]:
        run = partial(self._run, reward)
        if "turns" in reward.spec.options:
            run = partial(score_by_turn, run, how=reward.spec.options["turns"])
        if not changes_samples(reward.spec):
            return await run(samples)
        prepared = await paced(Preparer(reward.spec).prepare, samples)
        scored = iter(await run([each for each in prepared if isinstance(each, RawSample)]))
        return [next(scored) if isinstance(each, RawSample) else each for each in prepared]

    async def _run(self, reward: Reward, samples: Sequence[RawSample]) -> list[Component]:
        if not isinstance(reward.how, Setup):
            assert isinstance(reward.how, Composite)
            return await reward.how.score(reward.parts, samples, self._score_with_each)
        if not reward.needs_group:
            alone = await self._run_groups(reward.how, [[each] for each in samples])
            return [component for (component,) in alone]
        members = _group_indices(samples)
        scored = await self._run_groups(reward.how, [[samples[index] for index in each] for each in members])
        components = [unscored("invalid", "a group reward needs the sample's `group`")] * len(samples)
        for indices, group in zip(members, scored, strict=True):
            for index, component in zip(indices, group, strict=True):
                components[index] = component
        return components

    async def _run_groups(self, setup: Setup, groups: Groups) -> list[list[Component]]:
        if self.cache and setup.cacheable:
            return await self.cache.score(setup, groups, self.context, self.runners.run)
        return await self.runners.run(setup, groups, self.context)


def _group_indices(samples: Sequence[RawSample]) -> list[list[int]]:
    """The indices of each group's samples. Under `options.turns`, each turn of a group is a group."""
    groups: dict[tuple[str | int, int | None], list[int]] = {}
    for index, sample in enumerate(samples):
        if sample.group is not None:
            groups.setdefault((sample.group, sample.last_turn), []).append(index)
    return list(groups.values())
