"""Decide whether the trusted reward has stopped following the trained one, beyond noise.

The test compares the run's first steps with its latest. In the first, a slope says how much trusted reward
comes with a unit of trained reward. The shortfall is the rise in trusted reward that this slope predicts for
the latest steps, less the rise that took place. docs/watching.md gives the reasons for each rule.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import NamedTuple

MIN_STEPS = 5
MIN_SHARE = 0.1
"""The least part of the trained reward that must be unearned."""
Z = 3.5
"""Standard errors. It is high because the test is repeated at every step, and over many windows."""
ROUNDING = 1e-6
LEAST_FOLLOWING = 0.5
"""Even a trusted reward that says little about single rollouts should rise half as fast, on its own scale."""


class Scores(NamedTuple):
    """One rollout's two scores."""

    trained: float
    trusted: float


class _Moments(NamedTuple):
    """A step's means of trained (x) and trusted (y) scores, and what variances are made from."""

    x: float = 0
    y: float = 0
    xx: float = 0
    xy: float = 0
    yy: float = 0
    size_x: float = 0
    size_y: float = 0
    rollouts: float = 0
    inverse_rollouts: float = 0

    @classmethod
    def of(cls, scores: Sequence[tuple[float, float]]) -> "_Moments":
        terms = zip(*((x, y, x * x, x * y, y * y, abs(x), abs(y)) for x, y in scores), strict=True)
        return cls._make([*map(fmean, terms), len(scores), 1 / len(scores)])

    @property
    def variance_x(self) -> float:
        return max(0, self.xx - self.x**2)

    @property
    def variance_y(self) -> float:
        return max(0, self.yy - self.y**2)

    @property
    def covariance(self) -> float:
        return self.xy - self.x * self.y

    def gap_variance(self, slope: float) -> float:
        """The variance of `slope * x - y`."""
        return max(0, slope**2 * self.variance_x - 2 * slope * self.covariance + self.variance_y)


@dataclass(frozen=True)
class Divergence:
    before: Scores
    """The means of the first steps."""
    after: Scores
    """The means of the latest steps."""
    slope: float
    unearned: float
    """The share of the latest steps' trained reward that the trusted one does not account for."""
    strength: float
    """The shortfall, in multiples of what noise could explain."""
    steps: int
    """How many steps had been seen."""

    def gap(self, scores: Scores) -> float:
        """How far the trusted score lies below what the trained one predicts."""
        return self.slope * (scores.trained - self.before.trained) - (scores.trusted - self.before.trusted)


class Trend:
    """The random samples of a run's steps, in order."""

    def __init__(self, min_share: float = MIN_SHARE) -> None:
        self._min_share = min_share
        self.means: list[Scores] = []
        self._totals = [_Moments()]
        """Running sums, so that any window's moments take one subtraction."""
        self._change_totals = _Moments()
        """Sums of the moments of the means' changes from each step to the next."""
        self._lowest: list[float] = []
        self._largest = Scores(0, 0)
        self._least_trusted = math.inf

    def add(self, scores: Sequence[Scores]) -> None:
        moments = _Moments.of(scores)
        if self.means:
            change = (moments.x - self.means[-1].trained, moments.y - self.means[-1].trusted)
            self._change_totals = _add(self._change_totals, _Moments.of([change]))
        self.means.append(Scores(moments.x, moments.y))
        self._totals.append(_add(self._totals[-1], moments))
        low = sorted(each.trained for each in scores)[len(scores) // 10]
        self._lowest.append(min(low, self._lowest[-1]) if self._lowest else low)
        self._least_trusted = min(self._least_trusted, *(each.trusted for each in scores))
        self._largest = Scores(*(max(map(abs, side)) for side in zip(self._largest, *scores, strict=True)))

    def divergence(self) -> Divergence | None:
        """The clearest divergence between the first steps and the latest, if any passes the test."""
        count = len(self.means)
        if count < MIN_STEPS:
            return None
        firsts = {steps: self._window(0, steps) for steps in _lengths(1, count)}
        lasts = {steps: self._window(count - steps, count) for steps in _lengths(2, count)}
        found = (
            divergence
            for (first, before), (last, after) in product(firsts.items(), lasts.items())
            if first + last <= count
            for divergence in self._compare(first, before, last, after)
        )
        return max(found, key=lambda divergence: divergence.strength, default=None)

    def parting(self, divergence: Divergence) -> int:
        """The index of the first step after the curves parted: the start of the ramp that best fits the gap."""
        gaps = [divergence.gap(means) for means in self.means[: divergence.steps]]
        starts = range(1, len(gaps), max(1, len(gaps) // 100))
        ramps = ((start, length) for start in starts for length in _lengths(1, 2 * len(gaps)))
        return max(ramps, key=lambda ramp: _fit(gaps, *ramp))[0]

    def _compare(self, first: int, before: _Moments, last: int, after: _Moments) -> Iterator[Divergence]:
        count = len(self.means)
        rise = after.x - before.x
        if rise < 0:
            return
        for slope, is_fitted in ((_fitted_slope(before), True), (self._least_slope(before, first), False)):
            shortfall = slope * rise - (after.y - before.y)
            predicted = slope * (after.x - self._lowest[first - 1])
            if slope <= 0 or predicted <= 0 or shortfall < self._min_share * predicted:
                continue
            variance = sum(
                window.gap_variance(slope) * window.inverse_rollouts / steps
                for window, steps in ((before, first), (after, last))
            )
            if is_fitted:
                spread = max(before.gap_variance(slope), after.gap_variance(slope))
                variance += rise**2 * spread / (before.variance_x * before.rollouts * first)
            noise = max(
                Z * math.sqrt(variance),
                self._noise_between_steps(slope) * math.sqrt(1 / first + 1 / last),
                ROUNDING * self._largest.trusted,
                ROUNDING * slope * self._largest.trained,
            )
            if shortfall > noise:
                means = Scores(before.x, before.y), Scores(after.x, after.y)
                yield Divergence(*means, slope, min(1, shortfall / predicted), shortfall / noise, count)

    def _noise_between_steps(self, slope: float) -> float:
        """Steps differ by more than sampling error, as their prompts do. Their changes show by how much."""
        changes, count = self._change_totals, len(self.means) - 1
        squares = slope**2 * changes.xx - 2 * slope * changes.xy + changes.yy
        return _threshold(degrees_of_freedom=2 * count / 3) * math.sqrt(max(0, squares) / (2 * count))

    def _window(self, start: int, stop: int) -> _Moments:
        ends = zip(self._totals[start], self._totals[stop], strict=True)
        return _Moments._make((high - low) / (stop - start) for low, high in ends)

    def _least_slope(self, before: _Moments, steps: int) -> float:
        """A slope from the rewards' spreads or their sizes, whichever asks less of the trusted one."""
        if self._largest.trusted and self._least_trusted == self._largest.trusted:
            return 0  # it may be at its ceiling, and so unable to follow
        # One more rollout, with the largest scores, gives a scale to a reward that starts at zero.
        rollouts = before.rollouts * steps
        size_x = before.size_x + (self._largest.trained or 1) / rollouts
        size_y = before.size_y + (self._largest.trusted or 1) / rollouts
        ratio = size_y / size_x
        if before.variance_x and before.variance_y:
            ratio = min(ratio, math.sqrt(before.variance_y / before.variance_x))
        return LEAST_FOLLOWING * ratio


def _fitted_slope(window: _Moments) -> float:
    varies = window.variance_x > 1e-12 * window.xx
    return window.covariance / window.variance_x if varies else 0


def _threshold(degrees_of_freedom: float) -> float:
    """`Z` as a quantile of Student's t, by the first term of the Cornish-Fisher expansion."""
    return Z * (1 + (Z**2 + 1) / (4 * degrees_of_freedom))


def _fit(gaps: Sequence[float], start: int, length: int) -> float:
    """How much of the gaps a ramp explains, which rises from `start` for `length` steps and then stays."""
    ramp = [min(max(index + 1 - start, 0), length) for index in range(len(gaps))]
    mean = fmean(ramp)
    covariance = sum((height - mean) * gap for height, gap in zip(ramp, gaps, strict=True))
    return covariance / math.sqrt(sum((height - mean) ** 2 for height in ramp))


def _lengths(start: int, most: int) -> Iterator[int]:
    while start <= most:
        yield start
        start = math.ceil(1.4 * start)


def _add(total: _Moments, more: _Moments) -> _Moments:
    return _Moments._make(a + b for a, b in zip(total, more, strict=True))
