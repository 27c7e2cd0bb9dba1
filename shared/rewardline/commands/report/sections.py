"""Which charts the page has, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rewardline.commands.report import charts
from rewardline.commands.report.run import Run
from rewardline.internal.text import printable

MOST_CHARTS = 18
"""The most charts in one section."""
MOST_MARKS = 5
MOST_PHASES = 10
MOST_SOURCES = 6
"""The most sources that get a section for their other metrics."""

Titles = dict[str, tuple[str, str]]
"""A title and a caption for each metric."""

OVERVIEW = {
    "reward": ("Reward", "Mean score by step"),
    "teacher_kl": ("KL to the teacher", "Mean for a token"),
    "completion_tokens": ("Completion length", "Tokens"),
    "no_spread_share": ("Groups with no spread", "Nothing to learn from"),
    "null_share": ("Null scores", "The task or a reward failed"),
    "truncated_share": ("Cut off", "At the token limit"),
    "logprob_gap": ("Log-probability gap", "Generator against trainer"),
}
EPISODES = {
    "turns": ("Turns", "In an episode"),
    "tool_calls": ("Tool calls", "In an episode"),
    "failed_tool_calls": ("Failed tool calls", "In an episode"),
    "malformed_tool_calls": ("Malformed tool calls", "In an episode"),
    "sequences": ("Sequences", "Trained for an episode"),
    "crashed_share": ("Crashed agents", "Scored as they stood"),
    "outage_share": ("Environment outages", "Share of episodes"),
}
POLICY = {
    "kl": ("KL", ""),
    "entropy": ("Entropy", ""),
    "loss": ("Loss", ""),
    "grad_norm": ("Gradient norm", ""),
    "staleness": ("Staleness", "Most steps that a rollout was behind"),
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    drawing: charts.Drawing
    legend: dict[str, str | None] = field(default_factory=dict)
    """Each label, with its colour where that is not the run's. A chart with a legend is a large one."""


def watch_chart(runs: Sequence[Run], index: int) -> Chart | None:
    watch = runs[index].watch
    if not (watch and watch.curve):
        return None
    lines = charts.watch_lines(watch, index, runs[index].metrics.get("reward"))
    parted = watch.finding.step if watch.finding else None
    caption = "Means of a random sample" if parted is None else f"They parted at step {parted:,}"
    drawing = charts.draw_lines(runs, lines, charts.LARGE, marks=[] if parted is None else [(index, parted)])
    title = f"{watch.trained or 'Trained reward'} against {', '.join(watch.rewards)}"
    return Chart(title, caption, drawing, {line.label: line.colour for line in lines})


class Sections:
    """Each metric of any run is drawn once, or named in a note."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._undrawn = dict.fromkeys(name for run in runs for name in run.metrics)
        self._main = "reward" if "reward" in self._undrawn else "teacher_kl"
        self.notes = _general_notes(runs)
        sources = list(dict.fromkeys(source for run in runs for source in run.sources))

        self.overview = self._draw(OVERVIEW)
        self.sources = self._draw({f"source/{source}/reward": (source, "Reward") for source in sources})
        self.titled = {
            "Reward components": self._components(),
            "Episodes": self._draw(EPISODES),
            "Difficulty": self._difficulty(),
            "Policy": self._draw(POLICY),
            "Time": self._time(),
        }
        self.folded = {
            f"More on {source}": self._rest(f"source/{source}/") for source in sources[:MOST_SOURCES]
        }
        self.folded["Other metrics"] = self._rest("")

    def _components(self) -> list[Chart]:
        names = self._starting("reward/")
        if len(names) == 1 and all(_is_total(run, names[0]) for run in self._runs):
            self._take(names.pop())
        return self._draw({name: (name.partition("/")[2], "Unweighted") for name in names})

    def _difficulty(self) -> list[Chart]:
        passes = {name: (name.partition("/")[2], "Held out") for name in self._starting("eval/pass@")}
        return self._draw(passes | {"prompts_set_aside": ("Prompts set aside", "Always solved")})

    def _time(self) -> list[Chart]:
        speeds = {
            name: ("Tokens a second", name.partition("/")[2]) for name in self._starting("tokens_per_second/")
        }
        drawn = self._draw({"seconds": ("Seconds a step", "")} | speeds)
        # The phases stay among the other metrics too, where they are drawn step by step.
        if phases := self._starting("seconds/")[:MOST_PHASES]:
            bars = charts.draw_phases(self._runs, phases)
            drawn.insert(0, Chart("Time by phase", "Mean seconds; phases may overlap", bars))
        return drawn

    def _rest(self, prefix: str) -> list[Chart]:
        # Training's come first, since each takes its held-out forms into its own chart.
        names = sorted({*self._starting(prefix), *self._starting(f"eval/{prefix}")}, key=_training_first)
        return self._draw({name: (name.replace(prefix, "", 1), "") for name in names})

    def _starting(self, prefix: str) -> list[str]:
        return [name for name in self._undrawn if name.startswith(prefix)]

    def _take(self, metric: str) -> list[str]:
        """Mark a metric and its held-out forms as dealt with, and give the labels of those that exist."""
        found = {label: name for label, name in charts.variants(metric).items() if name in self._undrawn}
        for name in found.values():
            del self._undrawn[name]
        return list(found)

    def _draw(self, titles: Titles) -> list[Chart]:
        drawn: list[Chart] = []
        skipped = []
        for metric, (title, caption) in titles.items():
            if not (labels := self._take(metric)):
                continue
            if len(drawn) == MOST_CHARTS:
                skipped.append(metric)
                continue
            size, legend = (charts.LARGE, labels) if metric == self._main else (charts.SMALL, [])
            is_share = metric.endswith("_share") or "pass@" in metric
            lines = charts.metric_lines(self._runs, metric)
            marks = _fall_marks(self._runs) if metric == "reward" else []
            drawing = charts.draw_lines(self._runs, lines, size, is_share, marks)
            drawn.append(Chart(title, caption, drawing, dict.fromkeys(legend)))
        if skipped:
            names = printable(", ".join(skipped), 400)
            self.notes.append(f"{len(skipped):,} more metrics are not drawn: {names}.")
        return drawn


def _fall_marks(runs: Sequence[Run]) -> list[tuple[int, int]]:
    return [
        (index, fall.step)
        for index, run in enumerate(runs)
        for fall in run.falls[:MOST_MARKS]
        if not fall.is_blip
    ]


def _general_notes(runs: Sequence[Run]) -> list[str]:
    notes = []
    logged = {name for run in runs if not run.info.recording for name in run.metrics}
    absent = [POLICY[name][0] for name in ("kl", "entropy") if name not in logged]
    if absent and logged:
        notes.append(f"Not logged, and so not drawn: {', '.join(absent)}.")
    if any(len(series) > charts.points_for(runs) for run in runs for series in run.metrics.values()):
        notes.append(
            "In long series a line gives the means of stretches of steps, and a band their extremes."
        )
    return notes


def _training_first(metric: str) -> tuple[bool, str]:
    return metric.startswith("eval/"), metric


def _is_total(run: Run, component: str) -> bool:
    part, total = run.metrics.get(component), run.metrics.get("reward")
    return bool(part and total and np.array_equal(part.values, total.values))
