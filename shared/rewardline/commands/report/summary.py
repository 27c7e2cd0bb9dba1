"""A run in a few figures: what `--json` prints, and the table in the terminal and on the page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rewardline.commands.report.difficulty import MOST_LISTED, PromptTally
from rewardline.commands.report.findings import RunFinding, find
from rewardline.commands.report.run import Run
from rewardline.internal.text import printable

HEADLINES = {
    "reward": "Training reward",
    "eval/reward": "Held-out reward",
    "teacher_kl": "KL to the teacher",
    "completion_tokens": "Completion tokens",
    "no_spread_share": "Groups with no spread",
    "null_share": "Null scores",
    "seconds": "Seconds a step",
}
SOURCE_HEADLINES = {
    "source/{}/reward": "Training reward",
    "eval/source/{}/reward": "Held-out reward",
    "source/{}/no_spread_share": "Groups with no spread",
    "source/{}/null_share": "Null scores",
}


@dataclass(frozen=True)
class Figures:
    start: float
    end: float
    mean: float


@dataclass(frozen=True)
class Summary:
    name: str
    path: str
    model: str | None
    algorithm: str | None
    fingerprint: str | None
    finished: bool
    recording: bool
    step: int
    steps: int | None
    metrics: dict[str, Figures]
    sources: list[str]
    never_solved: list[PromptTally]
    always_solved: list[PromptTally]
    findings: list[RunFinding]
    warnings: list[str]
    notes: list[str]

    @property
    def progress(self) -> str:
        if self.recording:
            return f"recorded to step {self.step:,}"
        if self.finished:
            return f"{self.step:,} steps"
        return f"step {self.step:,}{f' of {self.steps:,}' if self.steps else ''}, not finished"

    def headline(self, metric: str) -> str:
        if not (figures := self.metrics.get(metric)):
            return "–"
        if metric.rpartition("/")[2] in ("null_share", "seconds"):
            return show(metric, figures.mean)
        return " → ".join(dict.fromkeys(show(metric, value) for value in (figures.start, figures.end)))


def summarise(run: Run) -> Summary:
    metrics = {
        # Evaluations are few, and each is already a mean over many prompts.
        name: Figures(float(each.values[0]), float(each.values[-1]), each.mean)
        if name.startswith("eval/")
        else Figures(each.start, each.end, each.mean)
        for name, each in run.metrics.items()
    }
    # Not a finding, since 0 is a penalty's best score.
    zero = [
        f"{printable(name.removeprefix('reward/'))} has averaged exactly 0 in every step."
        for name, each in run.metrics.items()
        if name.startswith("reward/") and len(each) >= 5 and not each.values.any()
    ]
    model, algorithm, steps = map(run.config.get, ("model", "algorithm.type", "steps"))
    return Summary(
        name=run.name,
        path=str(run.path),
        model=printable(str(model)) if model else None,
        algorithm=printable(str(algorithm)) if algorithm else None,
        fingerprint=run.fingerprint,
        finished=run.finished,
        recording=run.info.recording,
        step=int(max((series.steps[-1] for series in run.metrics.values()), default=0)),
        steps=steps if isinstance(steps, int) else None,
        metrics=metrics,
        sources=run.sources,
        never_solved=run.difficulty.never_solved()[:MOST_LISTED],
        always_solved=run.difficulty.always_solved()[:MOST_LISTED],
        findings=find(run),
        warnings=run.warnings,
        notes=zero + run.notes,
    )


def headlines(summaries: Sequence[Summary]) -> dict[str, str]:
    """The headline metrics that any of the runs has, with their labels."""
    return {
        name: label for name, label in HEADLINES.items() if any(name in each.metrics for each in summaries)
    }


def warnings(summaries: Sequence[Summary]) -> list[str]:
    """What makes these runs' figures, or a comparison of them, misleading."""
    texts = [_labelled(each, text, summaries) for each in summaries for text in each.warnings]
    if len({each.fingerprint for each in summaries} - {None}) > 1:
        texts.append("The runs' rewards have different fingerprints, so their scores may not be comparable.")
    return texts


def findings(summaries: Sequence[Summary]) -> list[tuple[int, RunFinding]]:
    """Each finding, with the index of its run."""
    return [
        (index, replace(found, message=_labelled(each, found.message, summaries)))
        for index, each in enumerate(summaries)
        for found in each.findings
    ]


def notes(summaries: Sequence[Summary]) -> list[str]:
    return [_labelled(each, note, summaries) for each in summaries for note in each.notes]


def _labelled(summary: Summary, text: str, among: Sequence[Summary]) -> str:
    return f"{summary.name}: {text}" if len(among) > 1 else text


def show(metric: str, value: float) -> str:
    if metric.endswith("_share"):
        return f"{value:.1%}" if 0 < value < 0.1 else f"{value:.0%}"
    if value and not 0.01 <= abs(value) < 1e7:
        return f"{value:.2g}"
    return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"
