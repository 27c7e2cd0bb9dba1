"""A recording has no metrics file, so its metrics are computed from all its rollouts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rewardline.commands.report.difficulty import SolveRates
from rewardline.runs.format import RolloutFile

EPISODE_METRICS = ("turns", "tool_calls", "malformed_tool_calls")


def derive_metrics(files: Sequence[RolloutFile], difficulty: SolveRates) -> list[dict[str, Any]]:
    """A line for each file, as a trainer would log it. The same pass counts the prompts that were solved."""
    steps = [(file, _means(_measurements(file, difficulty))) for file in files]
    has_episodes = any(means.get("tool_calls") or (means.get("turns") or 0) > 1 for _, means in steps)
    lines = []
    for file, means in steps:
        prefix = "eval/" if file.kind == "eval" else ""
        names = [name for name in means if has_episodes or name not in EPISODE_METRICS]
        lines.append({"step": file.step} | {prefix + name: means[name] for name in names})
    return lines


def _measurements(file: RolloutFile, difficulty: SolveRates) -> Iterator[tuple[str, float | None]]:
    groups: defaultdict[int, list[float | None]] = defaultdict(list)
    for rollout in file.read(problems=[]):
        difficulty.add(file, rollout)
        sample, result = rollout.sample, rollout.result
        groups[hash(rollout.group_key)].append(result.score)
        yield "reward", result.score
        yield "null_share", result.score is None
        for name, part in result.components.items():
            yield f"reward/{name}", part.score
        if sample.num_tokens is not None:
            yield "completion_tokens", sample.num_tokens
        elif sample.token_ids:
            yield "completion_tokens", len(sample.token_ids)
        if sample.finish_reason is not None:
            yield "truncated_share", sample.finish_reason == "length"
        turns = sample.turns if sample.completion else []
        calls = [call for turn in turns for call in turn.calls]
        yield "turns", len(turns)
        yield "tool_calls", len(calls)
        yield "malformed_tool_calls", sum(call.error is not None for call in calls)
    for scores in groups.values():
        if len(scores) > 1:
            yield "no_spread_share", len(set(scores) - {None}) < 2


def _means(measurements: Iterable[tuple[str, float | None]]) -> dict[str, float | None]:
    """`None` is left out of a mean, and is the mean of a metric that has no other value."""
    totals: defaultdict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for name, value in measurements:
        totals[name] += value or 0
        counts[name] += value is not None
    return {name: total / counts[name] if counts[name] else None for name, total in totals.items()}
