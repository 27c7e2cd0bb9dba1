"""Signs that a run is wasting its compute. Each check yields a sentence for what it finds."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rewardline.commands.report.run import Run
from rewardline.commands.report.series import LARGEST
from rewardline.internal.text import printable

MAX_NULL_SHARE = 0.05
MAX_SOURCE_NULL_SHARE = 0.5
MAX_NO_SPREAD_SHARE = 0.9
MAX_TRUNCATED_SHARE = 0.5
MAX_LOGPROB_GAP = 0.1  # five times what bf16 alone gives
# A fall is measured from the best of many points, so it must be well beyond the usual two.
STANDARD_ERRORS = 4


@dataclass(frozen=True)
class RunFinding:
    code: str
    message: str


def find(run: Run) -> list[RunFinding]:
    return [RunFinding(code, printable(text, 500)) for code, check in CHECKS.items() for text in check(run)]


def _reward_hacked(run: Run) -> Iterator[str]:
    if run.watch and run.watch.finding:
        yield f"Reward hacked: {run.watch.finding.message}."


def _null_scores(run: Run) -> Iterator[str]:
    for kind, metric, noun in (("train", "null_share", "training"), ("eval", "eval/null_share", "held-out")):
        if not (series := run.metrics.get(metric)):
            continue
        recent = series.end > max(2 * series.mean, MAX_NULL_SHARE)
        if recent or series.mean > MAX_NULL_SHARE:
            causes = sum((step.null_causes for step in run.steps if step.kind == kind), Counter[str]())
            cause = f" Most often, {causes.most_common(1)[0][0]}" if causes else ""
            share = f"{series.end:.0%} of the latest" if recent else f"{series.mean:.0%} of the"
            yield f"{share} {noun} scores are null.{cause}"


def _no_spread(run: Run) -> Iterator[str]:
    series = run.metrics.get("no_spread_share")
    if series and series.end >= MAX_NO_SPREAD_SHARE and run.config.get("group_size") != 1:
        yield (
            f"In {series.end:.0%} of the latest groups no score differs from another, so there is little to "
            "learn from. The prompts may be too easy or too hard, or the reward may not tell completions apart."
        )


def _idle_sources(run: Run) -> Iterator[str]:
    """A small source can teach nothing without moving the whole run's figures."""
    for source in run.sources:
        null, flat = (
            run.metrics.get(f"source/{source}/{name}") for name in ("null_share", "no_spread_share")
        )
        if null and null.end > MAX_SOURCE_NULL_SHARE:
            yield f"{null.end:.0%} of the latest scores of the source {source} are null."
        elif (
            flat
            and len(flat) >= 10
            and flat.mean >= MAX_NO_SPREAD_SHARE
            and run.config.get("group_size") != 1
        ):
            yield f"In {flat.mean:.0%} of the groups of the source {source}, no score differs from another."


def _truncated(run: Run) -> Iterator[str]:
    if (series := run.metrics.get("truncated_share")) and series.end > MAX_TRUNCATED_SHARE:
        yield f"{series.end:.0%} of the latest completions were cut off at max_new_tokens."


def _idle_components(run: Run) -> Iterator[str]:
    for name in sorted(run.always_null):
        if name.startswith("reward/"):
            yield f"{name.removeprefix('reward/')} has not given a score in any step."


def _reward_fell(run: Run) -> Iterator[str]:
    if not (series := run.metrics.get("reward")) or len(series) < 20:
        return
    means = series.rolling(series.window)
    best = means.values.argmax()
    # From each step to the next, the trend is small beside the noise.
    error = np.diff(series.values).std() / series.window**0.5
    if means.values[best] - series.end > max(STANDARD_ERRORS * error, np.ptp(means.values) / 4, 1e-6):
        yield f"Reward fell from {means.values[best]:.3g} around step {means.steps[best]:.0f} to {series.end:.3g}."


def _held_out_fell(run: Run) -> Iterator[str]:
    evaluations = [
        [score for score in step.scores if score is not None and abs(score) < LARGEST]
        for step in run.steps
        if step.kind == "eval"
    ]
    variances = [np.var(scores) / len(scores) for scores in evaluations if len(scores) >= 10]
    if not (series := run.metrics.get("eval/reward")) or not variances:
        return
    best, last = series.values.argmax(), series.values[-1]
    if series.values[best] - last > max(STANDARD_ERRORS * (2 * np.mean(variances)) ** 0.5, 1e-6):
        yield f"Held-out reward fell from {series.values[best]:.3g} at step {series.steps[best]:.0f} to {last:.3g}."


def _logprob_gap(run: Run) -> Iterator[str]:
    if (series := run.metrics.get("logprob_gap")) and series.end > MAX_LOGPROB_GAP:
        yield (
            f"The generator's and the trainer's log-probabilities differ by {series.end:.2g} on average. "
            "The generator may not be following the weights."
        )


CHECKS: dict[str, Callable[[Run], Iterator[str]]] = {
    "reward_hacked": _reward_hacked,
    "null_scores": _null_scores,
    "no_spread": _no_spread,
    "idle_source": _idle_sources,
    "truncated": _truncated,
    "idle_component": _idle_components,
    "reward_fell": _reward_fell,
    "held_out_fell": _held_out_fell,
    "logprob_gap": _logprob_gap,
}
