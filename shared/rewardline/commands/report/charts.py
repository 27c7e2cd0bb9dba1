"""Draw metrics as SVG. Titles and legends are the page's, and its style sheet recolours the axes."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from rewardline.commands.report.run import Run
from rewardline.commands.report.series import Numbers, Series
from rewardline.internal.text import printable
from rewardline.runs.format import WatchSummary

# They can be told apart on a light or a dark page, and the first few with any kind of colour vision.
COLOURS = ("#3b74e8", "#e8833b", "#1fa68a", "#c2559c", "#8a6fe0", "#b59b1c", "#3aa9d1", "#d9534f", "#7f8a99")
POINTS = 250
MOST_PIECES = 25
"""A long series is broken only at its widest gaps."""
SMALL, LARGE = (3.7, 2.0), (7.9, 5.0)
TRAINED, TRUSTED = COLOURS[1], COLOURS[2]

TRAINING, HELD_OUT, GREEDY = "training", "held out", "held out, greedy"

Point = tuple[float | None, ...]
"""A first and a last step, and their value or `None`. The mean of several steps is followed by their extremes."""

_SOURCE = re.compile(r"^source/[^/]+/")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rewardline",  # the same runs give the same file
    "text.parse_math": False,
    "font.size": 8.5,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.xmargin": 0.025,
    "axes.ymargin": 0.08,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
    "lines.solid_capstyle": "round",
} | {f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")}


@dataclass(frozen=True)
class Line:
    series: Series
    label: str
    run: int
    colour: str
    cliffs: Sequence[int] = ()
    """Steps at which the reward jumped. Smoothing across them would show a slope."""

    @property
    def style(self) -> dict[str, Any]:
        hollow = {"mfc": "none"} if self.label == GREEDY else {}
        return {"color": self.colour, "gid": f"run{self.run}"} | hollow


@dataclass(frozen=True)
class Drawing:
    svg: str
    readout: dict[str, Any] | None = None
    """What the page's script needs to show the values under the pointer."""


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def points_for(runs: Sequence[Run]) -> int:
    """The most points in one line."""
    return max(50, min(POINTS, 4 * POINTS // len(runs)))


def variants(metric: str) -> dict[str, str]:
    """The metrics that share a chart with `metric`, by label."""
    if metric.startswith("eval/"):
        return {HELD_OUT: metric}
    name = _SOURCE.sub("", metric)
    source = metric.removesuffix(name)
    # An evaluation has other sizes than a step, and often groups of one.
    if name.partition("/")[0] in ("no_spread_share", "seconds", "tokens_per_second"):
        return {TRAINING: metric}
    return {TRAINING: metric, HELD_OUT: f"eval/{metric}", GREEDY: f"eval/{source}greedy_{name}"}


def metric_lines(runs: Sequence[Run], metric: str) -> list[Line]:
    return [
        Line(run.metrics[name], label, index, colour(index), _cliffs(run))
        for index, run in enumerate(runs)
        for label, name in variants(metric).items()
        if name in run.metrics
    ]


def _cliffs(run: Run) -> list[int]:
    sudden = [fall for fall in run.falls if fall.step == fall.bottom and not fall.is_blip]
    return sorted(step for fall in sudden for step in (fall.step, fall.recovered) if step is not None)


def watch_lines(watch: WatchSummary, run: int, reward: Series | None) -> list[Line]:
    """Both lines have a gap at each step of the run's `reward` that `watch` has no point for."""
    steps, trained, trusted = np.array([(each.step, each.trained, each.trusted) for each in watch.curve]).T
    gaps = np.setdiff1d(np.union1d(reward.steps, reward.gaps) if reward else steps, steps)
    label = f"trained reward ({printable(watch.trained)})" if watch.trained else "trained reward"
    return [
        Line(Series(steps, trained, gaps), label, run, TRAINED),
        Line(Series(steps, trusted, gaps), "trusted reward", run, TRUSTED),
    ]


def draw_lines(
    runs: Sequence[Run],
    lines: Sequence[Line],
    size: tuple[float, float] = SMALL,
    is_share: bool = False,
    marks: Sequence[tuple[int, int]] = (),
) -> Drawing:
    """`marks` are steps to draw a dashed line at, each after the index of its run."""
    with _axes(size) as axes:
        readouts = []
        for line in lines:
            is_held_out = line.label in (HELD_OUT, GREEDY)
            draw = _draw_evaluations if is_held_out else _draw_curve
            shown = draw(axes, line, points_for(runs))
            kind = "eval" if is_held_out else "train"
            readouts.append(
                {"run": line.run, "kind": kind, "label": line.label, "colour": line.colour, "points": shown}
            )
        for run, step in marks:
            axes.axvline(step, color=COLOURS[-2], linewidth=1.2, linestyle=(0, (3, 3)), gid=f"run{run} mark")
        # Every chart spans the whole run, so that they can be read against each other.
        last = max((series.steps[-1] for run in runs for series in run.metrics.values()), default=1)
        axes.update_datalim([(0, 0), (max(last, 1), 0)], updatey=False)
        axes.autoscale_view()
        large = size != SMALL
        axes.xaxis.set_major_locator(MaxNLocator(10 if large else 5, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(7 if large else 4, steps=[1, 2, 5, 10]))
        if is_share:
            top = next((top for top in (0.1, 0.5) if axes.dataLim.ymax <= top), 1)
            axes.set_ylim(-0.05 * top, 1.05 * top)
            axes.set_yticks([0, top / 2, top])
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        frame = {"box": axes.get_position().intervalx, "range": axes.get_xlim()}
        return Drawing(_svg(axes), frame | {"share": is_share, "lines": readouts})


def draw_phases(runs: Sequence[Run], metrics: Sequence[str]) -> Drawing:
    """Each phase's mean. Phases may overlap, so the bars stand side by side rather than in a stack."""
    with _axes(SMALL, left=0.27) as axes:
        height = 0.72 / len(runs)
        for index, run in enumerate(runs):
            rows = {at: run.metrics[name].mean for at, name in enumerate(metrics) if name in run.metrics}
            places = np.array(list(rows)) + (index - (len(runs) - 1) / 2) * height
            bars = axes.barh(
                places, list(rows.values()), height * 0.9, color=colour(index), gid=f"run{index}"
            )
            if len(runs) * len(metrics) <= 12:
                axes.bar_label(bars, fmt="{:.3g}", padding=3, gid=f"run{index}")
        axes.set_yticks(range(len(metrics)), [printable(name.partition("/")[2], 14) for name in metrics])
        axes.invert_yaxis()
        axes.margins(x=0.18, y=0.03)
        axes.grid(False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return Drawing(_svg(axes))


def _draw_curve(axes: Axes, line: Line, points: int) -> list[Point]:
    """Draw the pieces between the gaps, and give the points that were drawn."""
    series, style = line.series, line.style
    is_long = len(series) > points
    pieces = series.pieces(MOST_PIECES if is_long else points)
    shown: list[Point] = []
    if is_long:
        parts = [piece.stretches(max(1, points // 2 * len(piece) // len(series))) for piece in pieces]
        steps, values = [each.middles for each in parts], [each.means for each in parts]
        lows, highs = _join(each.lows for each in parts), _join(each.highs for each in parts)
        axes.fill_between(_join(steps), lows, highs, alpha=0.16, linewidth=0, **style)
        for each in parts:
            shown += zip(
                each.first, each.last, *map(_rounded, (each.means, each.lows, each.highs)), strict=True
            )
    else:
        steps, values = [piece.steps for piece in pieces], [piece.values for piece in pieces]
        if len(series) >= 15:
            axes.plot(_join(steps), _join(values), linewidth=0.9, alpha=0.3, **style)
            values = [_smooth(piece, line.cliffs) for piece in pieces]
        shown += zip(series.steps, series.steps, _rounded(series.values), strict=True)
    is_alone = _join(np.full(len(each), len(each)) for each in steps) == 1  # a line needs two points
    dots: dict[str, Any] = {"marker": "o", "markevery": list(is_alone), "ms": 2} if is_alone.any() else {}
    axes.plot(_join(steps), _join(values), linewidth=1.5 if is_long else 1.8, **dots, **style)
    return shown + list(_gaps(series, pieces))


def _join(pieces: Iterable[Any]) -> Numbers:
    """One array with NaN between the pieces, where Matplotlib lifts the pen."""
    return np.concatenate([np.append(piece, np.nan) for piece in pieces])[:-1]


def _gaps(series: Series, pieces: Sequence[Series]) -> Iterator[Point]:
    ends = [-np.inf, *(piece.steps[-1] for piece in pieces)]
    starts = [*(piece.steps[0] for piece in pieces), np.inf]
    for end, start in zip(ends, starts, strict=True):
        if len(inside := series.gaps[(series.gaps > end) & (series.gaps < start)]):
            yield inside[0], inside[-1] if np.isinf(start) else max(inside[-1], start - 1), None


def _smooth(series: Series, cliffs: Sequence[int]) -> Any:
    """A mean with Gaussian weights, which neither lags nor stops short of the ends."""
    places = np.arange(len(series))
    weights = np.exp(-0.5 * ((places[:, None] - places) / max(1.5, len(series) / 50)) ** 2)
    sides = np.searchsorted(cliffs, series.steps, side="right")
    weights *= sides[:, None] == sides
    return weights @ series.values / weights.sum(axis=1)


def _draw_evaluations(axes: Axes, line: Line, points: int) -> list[Point]:
    series, style = line.series, line.style
    # Evaluations are shown as they are, so some are skipped where there are many.
    kept = np.unique(np.linspace(0, len(series) - 1, points // 5).round().astype(int))
    steps, values = series.steps[kept], series.values[kept]
    axes.plot(steps, values, "o", ms=5.5 if len(kept) < 15 else 3, mew=1.2, zorder=3, **style)
    return list(zip(steps, steps, _rounded(values), strict=True))


def _rounded(values: Numbers) -> list[float]:
    return [float(f"{value:.4g}") for value in values]


@contextmanager
def _axes(size: tuple[float, float], left: float | None = None) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]):
        width, height = size
        left, bottom = left or 0.5 / width, 0.27 / height
        axes = Figure(figsize=size).add_axes(
            (left, bottom, 1 - left - 0.12 / width, 1 - bottom - 0.06 / height)
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(_tick))
        yield axes


def _tick(value: float, _: int) -> str:
    for size, suffix in ((1e9, None), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{suffix}" if suffix else f"{value:.2g}"
    text = f"{value:.4g}" if abs(value) >= 1e-3 or not value else f"{value:.1e}".replace(".0e", "e")
    return text.replace("e-0", "e-").replace("-", "−")


def _svg(axes: Axes) -> str:
    text, figure = io.StringIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(
        text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    svg = text.getvalue()
    return svg[svg.index("<svg") :].replace('<g id="run', '<g class="run')
