"""Rollouts: episodes that the policy played and the service scored, and their metrics."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from rewardline import Result, Sample
from rewardline_trainer.rollout.episode import Activity, Episode
from rewardline_trainer.rollout.prompts import Prompt

Metrics = dict[str, float | None]
Listener = Callable[[int, Metrics], None]


@dataclass(frozen=True)
class Rollout:
    prompt: Prompt
    episode: Episode
    sample: Sample
    """What the service was sent."""
    result: Result
    context: dict[str, Any] = field(default_factory=dict)
    activity: Activity | None = None
    solved: bool | None = None


Group = list[Rollout]


def flatten(groups: Iterable[Group]) -> list[Rollout]:
    return [rollout for group in groups for rollout in group]


def has_spread(group: Sequence[Rollout]) -> bool:
    return len({rollout.result.score for rollout in group} - {None}) > 1


def by_source(groups: Iterable[Group]) -> dict[str, list[Group]]:
    """A source without a name, as a run's only one may be, is left out."""
    named = defaultdict(list)
    for group in groups:
        if name := group[0].prompt.source.name:
            named[name].append(group)
    return named


def with_sources(groups: Sequence[Group], measure: Callable[[Sequence[Group]], Metrics]) -> Metrics:
    """Measure all the groups together, and then each source's."""
    metrics = measure(groups)
    for source, own in by_source(groups).items():
        metrics |= {f"source/{source}/{name}": value for name, value in measure(own).items()}
    return metrics


def rollout_metrics(groups: Sequence[Group]) -> Metrics:
    rollouts = flatten(groups)
    results = [rollout.result for rollout in rollouts]
    components = defaultdict(list)
    for result in results:
        for name, component in result.components.items():
            components[name].append(component.score)
    tokens = sampled_tokens(groups)
    metrics: Metrics = {
        "reward": mean(result.score for result in results if result.components),
        **{f"reward/{name}": mean(scores) for name, scores in components.items()},
        "null_share": fmean(result.score is None for result in results),
        "no_spread_share": fmean(not has_spread(group) for group in groups),
        "completion_tokens": tokens / len(rollouts),
        # An estimate that costs nothing. An algorithm that computes the entropy reports its own.
        "entropy": -sum(sum(rollout.episode.logprobs) for rollout in rollouts) / tokens if tokens else None,
        "truncated_share": fmean(rollout.sample.finish_reason == "length" for rollout in rollouts),
    }
    if activities := [rollout.activity for rollout in rollouts if rollout.activity]:
        episodes = [rollout.episode for rollout in rollouts if rollout.activity]
        metrics |= {
            "turns": fmean(len(each.turn_lengths) for each in episodes),
            "sequences": fmean(len(each.sequences) for each in episodes),
            "crashed_share": fmean(each.crashed for each in activities),
            "outage_share": fmean(each.outage for each in activities),
            "tool_calls": fmean(each.calls for each in activities),
            "failed_tool_calls": fmean(each.failed_calls for each in activities),
            "out_of_turns_share": fmean(each.out_of_turns for each in activities),
            "seconds/environment": fmean(each.seconds for each in activities),
        }
    return metrics


def sampled_tokens(groups: Iterable[Group]) -> int:
    return sum(len(rollout.episode.logprobs) for rollout in flatten(groups))


def mean(scores: Iterable[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None
