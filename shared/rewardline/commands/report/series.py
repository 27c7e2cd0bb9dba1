"""One metric over a run's steps."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

LARGEST = 1e100
"""Larger values are left out, so that squares and sums stay finite."""


@dataclass(frozen=True)
class Stretches:
    """A long series in short: for each stretch of steps, its ends, its mean and its extremes."""

    first: Numbers
    last: Numbers
    means: Numbers
    lows: Numbers
    highs: Numbers

    @property
    def middles(self) -> Numbers:
        return (self.first + self.last) / 2


@dataclass(frozen=True)
class Series:
    """A metric's values, of which there is at least one."""

    steps: Numbers
    values: Numbers
    gaps: Numbers = field(default_factory=lambda: np.empty(0))
    """The steps at which the metric had no value, in order."""

    def __getitem__(self, points: slice) -> "Series":
        return Series(self.steps[points], self.values[points])

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def window(self) -> int:
        """How many points stand for a part of the run: a tenth, and at least five where there are ten."""
        return max(len(self) // 10, min(5, len(self) // 2), 1)

    @property
    def start(self) -> float:
        return float(self.values[: self.window].mean())

    @property
    def end(self) -> float:
        return float(self.values[-self.window :].mean())

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    def rolling(self, width: int) -> "Series":
        """The mean of every `width` points in a row, placed at the middle one."""
        sums = np.concatenate([[0], self.values.cumsum()])
        means = (sums[width:] - sums[:-width]) / width
        return Series(self.steps[width // 2 :][: len(means)], means)

    def pieces(self, most: int) -> list["Series"]:
        """The parts between the gaps. If there would be more than `most`, the narrowest gaps are bridged."""
        cuts, widths = np.unique(np.searchsorted(self.steps, self.gaps), return_counts=True)
        inside = (cuts > 0) & (cuts < len(self))
        widest = cuts[inside][np.argsort(-widths[inside], kind="stable")][: most - 1]
        return [self[start:stop] for start, stop in pairwise([0, *sorted(widest), len(self)])]

    def stretches(self, count: int) -> Stretches:
        starts = np.unique(np.arange(count) * len(self) // count)
        sizes = np.diff(starts, append=len(self))
        return Stretches(
            first=self.steps[starts],
            last=self.steps[starts + sizes - 1],
            means=np.add.reduceat(self.values, starts) / sizes,
            lows=np.minimum.reduceat(self.values, starts),
            highs=np.maximum.reduceat(self.values, starts),
        )
