"""Signs that a run is wasting its compute."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rewardline.commands.report.rollouts import ShownStep
from rewardline.commands.report.run import Run
from rewardline.commands.report.series import LARGEST
from rewardline.internal.text import printable

MAX_NULL_SHARE = 0.05
MAX_SOURCE_NULL_SHARE = 0.5
MAX_NO_SPREAD_SHARE = 0.9
MAX_TRUNCATED_SHARE = 0.5
MAX_LOGPROB_GAP = 0.1  # five times what bf16 alone gives
# A fall is measured from the best of many evaluations, so it must be well beyond the usual two.
STANDARD_ERRORS = 4
MOST_OF_A_KIND = 3


@dataclass(frozen=True)
class RunFinding:
    code: str
    message: str
    step: int | None = None
    """The training step at which it began, where that is known."""


def find(run: Run) -> list[RunFinding]:
    found = [*_reward_hacked(run), *_reward_fell(run), *_outages(run)]
    found += [RunFinding(code, text) for code, check in CHECKS.items() for text in check(run)]
    return [replace(each, message=printable(each.message, 500)) for each in found]


def _reward_hacked(run: Run) -> Iterator[RunFinding]:
    if run.watch and (finding := run.watch.finding):
        yield RunFinding("reward_hacked", f"Reward hacked: {finding.message}.", finding.step)


def _reward_fell(run: Run) -> Iterator[RunFinding]:
    falls = [fall for fall in run.falls if not fall.is_blip]
    for fall in sorted(falls[:MOST_OF_A_KIND], key=lambda fall: fall.step):
        when = (
            f"at step {fall.step}" if fall.step == fall.bottom else f"over steps {fall.step} to {fall.bottom}"
        )
        back = "" if fall.recovered is None else f", and was back at step {fall.recovered}"
        message = f"Reward fell from {fall.before:.3g} to {fall.after:.3g} {when}{back}."
        yield RunFinding("reward_fell", message, fall.step)
    if smaller := falls[MOST_OF_A_KIND:]:
        steps = ", ".join(map(str, sorted(fall.step for fall in smaller)))
        yield RunFinding("reward_fell", f"Reward also fell at step {steps}.")


def _outages(run: Run) -> Iterator[RunFinding]:
    for outage in run.outages[:MOST_OF_A_KIND]:
        span = range(outage.first, outage.last + 1)
        when = f"step {outage.first}" if len(span) == 1 else f"steps {outage.first} to {outage.last}"
        cause = _commonest_cause(each for each in run.steps if each.kind == "train" and each.step in span)
        yield RunFinding(
            "outage", f"In {when}, {outage.null_share:.0%} of the scores are null.{cause}", outage.first
        )


def _commonest_cause(steps: Iterable[ShownStep]) -> str:
    causes = sum((step.null_causes for step in steps), Counter[str]())
    return f" Most often, {causes.most_common(1)[0][0]}" if causes else ""


def _null_scores(run: Run) -> Iterator[str]:
    for kind, metric, noun in (("train", "null_share", "training"), ("eval", "eval/null_share", "held-out")):
        if not (series := run.metrics.get(metric)):
            continue
        recent = series.end > max(2 * series.mean, MAX_NULL_SHARE)
        if recent or series.mean > MAX_NULL_SHARE:
            cause = _commonest_cause(step for step in run.steps if step.kind == kind)
            share = f"{series.end:.0%} of the latest" if recent else f"{series.mean:.0%} of the"
            yield f"{share} {noun} scores are null.{cause}"


def _needs_spread(run: Run) -> bool:
    """Groups of one have no spread, and a teacher gives something to learn without it."""
    return run.config.get("group_size") != 1 and "teacher_kl" not in run.metrics


def _no_spread(run: Run) -> Iterator[str]:
    series = run.metrics.get("no_spread_share")
    if series and series.end >= MAX_NO_SPREAD_SHARE and _needs_spread(run):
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
        elif flat and len(flat) >= 10 and flat.mean >= MAX_NO_SPREAD_SHARE and _needs_spread(run):
            yield f"In {flat.mean:.0%} of the groups of the source {source}, no score differs from another."


def _truncated(run: Run) -> Iterator[str]:
    if (series := run.metrics.get("truncated_share")) and series.end > MAX_TRUNCATED_SHARE:
        yield f"{series.end:.0%} of the latest completions were cut off at max_new_tokens."


def _idle_components(run: Run) -> Iterator[str]:
    for name in sorted(run.always_null):
        if name.startswith("reward/"):
            yield f"{name.removeprefix('reward/')} has not given a score in any step."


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
    "null_scores": _null_scores,
    "no_spread": _no_spread,
    "idle_source": _idle_sources,
    "truncated": _truncated,
    "idle_component": _idle_components,
    "held_out_fell": _held_out_fell,
    "logprob_gap": _logprob_gap,
}
"""The checks of the run as a whole, by code. Each yields a sentence for what it finds."""
