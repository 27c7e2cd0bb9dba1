"""Find the steps at which the reward fell, and the outages in which most scores were `null`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rewardline.commands.report.series import Numbers, Series

BASELINE = 12
"""A sudden fall is measured from the median of this many earlier points."""
SHORTEST_BASELINE = 4
WIDTHS = (1, 2, 3, 6, 12)
"""The numbers of points after a step whose mean is compared with the baseline."""
# A fall is the best of many candidates, so it must be well beyond the usual two standard errors.
SUDDEN_ERRORS, GRADUAL_ERRORS = 6, 4
OUTAGE_SHARE = 0.5
SLOPE_ERRORS = 4
"""By how many standard errors a slope must fit better than a cliff."""
FIT_POINTS = 200


@dataclass(frozen=True)
class Fall:
    step: int
    """The first step with a lower reward."""
    bottom: int
    """The first step at the lower level. After a sudden fall it is `step`."""
    before: float
    after: float
    recovered: int | None = None
    """The first step at which the reward was back, if it came back."""
    is_blip: bool = False
    """It lasted one or two steps, which a few hard prompts can cause."""


@dataclass(frozen=True)
class Outage:
    first: int
    last: int
    null_share: float


def find_falls(reward: Series) -> list[Fall]:
    """The falls that noise does not explain: the largest first, and blips last."""
    if len(reward) <= SHORTEST_BASELINE:
        return []
    noise = _noise(reward)
    least = max(float(np.ptp(reward.rolling(reward.window).values)) / 4, 1e-6)
    falls = list(_sudden_falls(reward, noise, least))
    latest = reward.steps[-reward.window]
    if all(fall.is_blip or (fall.recovered is not None and fall.recovered <= latest) for fall in falls):
        falls += _gradual_fall(reward, noise, least)
    return sorted(falls, key=lambda fall: (fall.is_blip, fall.after - fall.before))


def find_outages(null_share: Series) -> list[Outage]:
    """The longest first."""
    edges = np.flatnonzero(np.diff(null_share.values > OUTAGE_SHARE, prepend=False, append=False))
    spans = (null_share[start:stop] for start, stop in edges.reshape(-1, 2))
    outages = [Outage(int(span.steps[0]), int(span.steps[-1]), span.mean) for span in spans]
    return sorted(outages, key=lambda outage: outage.first - outage.last)


def _noise(reward: Series) -> float:
    """The standard deviation of one point, raised if the reward wanders so that means vary more than it implies."""
    # From each step to the next, the trend is small beside the noise.
    noise = float(np.diff(reward.values).std()) / math.sqrt(2)
    if len(reward) < 8 * BASELINE:
        return noise
    means = reward.rolling(BASELINE).values
    changes = means[BASELINE:] - means[:-BASELINE]
    # The median absolute deviation is not moved by the falls themselves.
    deviation = 1.4826 * float(np.median(abs(changes - np.median(changes))))
    return max(noise, deviation * math.sqrt(BASELINE / 2))


def _sudden_falls(reward: Series, noise: float, least: float) -> Iterator[Fall]:
    values = reward.values
    baselines, drops, strengths = _scan(values, noise, least)
    done = 0
    for first in np.flatnonzero(strengths > SUDDEN_ERRORS):
        if first < done:
            continue
        at = int(first + strengths[first : first + max(WIDTHS)].argmax())
        stop = at + _length_below(values[at:], baselines[at] - drops[at] / 2, 1.5 * drops[at] + 3 * noise)
        fall = _fit(reward[max(0, done - 1, at - 2 * BASELINE) : min(stop, at + 2 * BASELINE)], noise)
        start, bottom = map(int, np.searchsorted(reward.steps, [fall.step, fall.bottom]))
        done = min(stop + 1, max(at, bottom) + BASELINE)
        if fall.before - fall.after > least:
            recovered = int(reward.steps[stop]) if stop < len(values) else None
            yield replace(fall, recovered=recovered, is_blip=stop - start < 3)


def _scan(values: Numbers, noise: float, least: float) -> tuple[Numbers, Numbers, Numbers]:
    """For each point: its baseline, the clearest drop that starts there, and that drop in standard errors."""
    places = np.arange(len(values))
    earlier = sliding_window_view(np.pad(values[:-1], (BASELINE, 0), constant_values=np.nan), BASELINE)
    earlier = earlier[SHORTEST_BASELINE:]
    baselines = np.pad(np.nanmedian(earlier, axis=1), (SHORTEST_BASELINE, 0))
    spreads = np.pad(np.nanstd(earlier, axis=1), (SHORTEST_BASELINE, 0)).clip(max(noise, 1e-12))
    sums = np.concatenate([[0], values.cumsum()])
    stops = np.minimum(places + np.array(WIDTHS)[:, None], len(values))  # [widths, points]
    drops = baselines - (sums[stops] - sums[places]) / (stops - places)
    errors = spreads * np.sqrt(1 / (stops - places) + 1 / places.clip(1, BASELINE))
    matters = (places >= SHORTEST_BASELINE) & (drops > np.maximum(least, abs(baselines) / 10))
    strengths = np.where(matters, drops / errors, 0)
    clearest = strengths.argmax(axis=0)
    return baselines, drops[clearest, places], strengths[clearest, places]


def _length_below(values: Numbers, level: float, slack: float) -> int:
    """How many of the first values stay below `level`, by a CUSUM test that needs `slack` above it to stop."""
    sums = (level - values).cumsum()
    is_back = np.maximum.accumulate(sums) - sums > slack
    return int(sums[: is_back.argmax() if is_back.any() else None].argmax()) + 1


def _gradual_fall(reward: Series, noise: float, least: float) -> Iterator[Fall]:
    if len(reward) < 20:
        return
    means = reward.rolling(reward.window).values
    best = means.argmax()
    if means[best] - reward.end > max(GRADUAL_ERRORS * noise * (2 / reward.window) ** 0.5, least):
        yield replace(_fit(reward[best:], noise), before=float(means[best]), after=reward.end)


def _fit(reward: Series, noise: float) -> Fall:
    """Fit a level, a slope down and a lower level by least squares. A cliff wins unless a slope is clearly better."""
    count, places = len(reward), np.arange(len(reward))
    centred = reward.values - reward.mean
    starts = np.unique(np.linspace(1, count - 1, FIT_POINTS).astype(int))
    fits = []
    for length in np.unique(np.geomspace(1, count - 1, 24).round().astype(int)):
        possible = starts[starts + length <= count]
        ramps = ((places + 1 - possible[:, None]) / length).clip(0, 1)  # [starts, points]
        spreads = ramps.var(axis=1) * count
        changes = ramps @ centred / spreads
        gains = -changes * abs(changes) * spreads - (SLOPE_ERRORS * noise) ** 2 * (length > 1)
        best = gains.argmax()
        before = reward.mean - changes[best] * ramps[best].mean()
        fits.append((gains[best], possible[best], length, before, changes[best]))
    _, start, length, before, change = max(fits)
    step, bottom = reward.steps[[start, start + length - 1]]
    # A level of exactly 0 should not be shown as its rounding error.
    return Fall(
        int(step), int(bottom), round(float(before), 12) + 0.0, round(float(before + change), 12) + 0.0
    )
