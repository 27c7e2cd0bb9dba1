"""From rewards' verdicts to results: `when`, `answer_from`, `on_error` and the weighted sum."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rewardline import Component, Result, RewardSpec, Sample
from rewardline._schema import Status
from rewardline_server.calling import Verdict

Scorer = Callable[[Sequence[Sample], dict[str, Any]], Awaitable[list[Verdict]]]
_MISSING = object()


@dataclass(frozen=True)
class Reward:
    """A scorer with the options that every reward has."""

    name: str
    spec: RewardSpec
    scorer: Scorer
    identity: Any
    """All that decides its scores, for the fingerprint."""
    needs_group: bool

    async def score(self, samples: Sequence[Sample], context: dict[str, Any]) -> list[Component]:
        prepared = [self._prepare(sample) for sample in samples]
        scored = iter(
            await self.scorer([each for each in prepared if not isinstance(each, Verdict)], context)
        )
        verdicts = (each if isinstance(each, Verdict) else next(scored) for each in prepared)
        weight, on_error = self.spec.weight, self.spec.on_error
        if not isinstance(on_error, str):  # callers that read components must see what the total counted
            verdicts = (
                v._replace(details={**v.details, "on_error": on_error}) if v.status == "error" else v
                for v in verdicts
            )
        return [
            Component(
                score=score, weight=weight, status=status, reason=reason, details=details, components=parts
            )
            for status, score, reason, details, parts in verdicts
        ]

    def settle(self, component: Component) -> tuple[Status, float | None]:
        """What a component counts as, once `on_error` has had its say."""
        on_error = self.spec.on_error
        if component.status != "error" or on_error == "mask":
            return component.status, component.score
        return ("skipped", None) if on_error == "skip" else ("ok", on_error)

    def _prepare(self, sample: Sample) -> Sample | Verdict:
        for field, wanted in (self.spec.when or {}).items():
            found = _look_up(sample.info, field.removeprefix("info."))
            if found not in (wanted if isinstance(wanted, list) else [wanted]):
                return Verdict("skipped", None, f"`when` does not match {field}")
        if path := self.spec.answer_from:
            if (answer := _look_up(vars(sample), path)) is _MISSING:
                return Verdict("invalid", None, f"the sample has no {path}")
            return sample.model_copy(update={"answer": answer})
        return sample


async def score_each(
    rewards: Sequence[Reward], samples: Sequence[Sample], context: dict[str, Any]
) -> list[dict[str, Component]]:
    """Each sample's components. The rewards run concurrently."""
    if len(rewards) == 1:
        columns = [await rewards[0].score(samples, context)]
    else:
        columns = await asyncio.gather(*(reward.score(samples, context) for reward in rewards))
    names = [reward.name for reward in rewards]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def combine(
    rewards: Sequence[Reward], components: Mapping[str, Component], how: Callable[[list[float]], float] = sum
) -> tuple[Status, float | None]:
    """Reduce the weighted `ok` scores, unless a failure makes the whole `null`."""
    statuses, scores = set(), []
    for reward in rewards:
        status, score = reward.settle(components[reward.name])
        statuses.add(status)
        if score is not None:
            scores.append(reward.spec.weight * score)
    if "error" in statuses:
        return "error", None
    if "invalid" in statuses:
        return "invalid", None
    if not scores:
        return "skipped", None
    total = how(scores)
    return ("ok", total) if math.isfinite(total) else ("error", None)


async def score(
    rewards: Sequence[Reward], samples: Sequence[Sample], context: dict[str, Any]
) -> list[Result]:
    results = []
    for sample, components in zip(samples, await score_each(rewards, samples, context), strict=True):
        status, total = combine(rewards, components)
        results.append(Result(id=sample.id, score=total, status=status, components=components))
    return results


def _look_up(data: Any, path: str) -> Any:
    if isinstance(data, dict) and path in data:  # a column's own name may hold a dot
        return data[path]
    head, dot, rest = path.partition(".")
    return _look_up(data[head], rest) if dot and isinstance(data, dict) and head in data else _MISSING
