"""The statistics of `measure`. Every interval is two-sided, at 95%."""

import math
from collections.abc import Sequence
from itertools import groupby
from statistics import NormalDist, StatisticsError, correlation, fmean, stdev
from typing import NamedTuple

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(successes: float, count: float) -> Estimate:
    """A proportion with Wilson's interval, which stays inside [0, 1] and has width at either end."""
    share, spread = successes / count, Z**2 / count
    centre = (share + spread / 2) / (1 + spread)
    margin = Z * math.sqrt(max(share * (1 - share), 0) / count + spread / (4 * count)) / (1 + spread)
    return Estimate(share, max(min(centre - margin, share), 0.0), min(max(centre + margin, share), 1.0))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """The difference of two independent proportions, with Newcombe's interval."""
    gap = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(gap, gap - below, gap + above)


def mean_difference(differences: Sequence[float]) -> Estimate:
    """The mean difference of two rewards' credits on the same rows, with the normal interval."""
    mean = fmean(differences)
    margin = Z * stdev(differences) / math.sqrt(len(differences)) if len(differences) > 1 else 2
    return Estimate(mean, max(mean - margin, -1.0), min(mean + margin, 1.0))


def paired_p_value(differences: Sequence[float]) -> float:
    """McNemar's test with its continuity correction, written so that it also takes the halves that ties give."""
    if not (sizes := [abs(each) for each in differences if each]):
        return 1.0
    z = max(abs(sum(differences)) - min(sizes), 0) / math.hypot(*sizes)
    return math.erfc(z / math.sqrt(2))


def ranking_credit(good: Sequence[float], bad: Sequence[float]) -> float:
    """The chance that every good score comes before every bad one, if ties are broken at random."""
    worst_good, best_bad = min(good), max(bad)
    if worst_good != best_bad:
        return float(worst_good > best_bad)
    tied_good, tied_bad = good.count(worst_good), bad.count(best_bad)
    return 1 / math.comb(tied_good + tied_bad, tied_good)


def area_under_curve(good: Sequence[float], bad: Sequence[float]) -> float:
    """The chance that a good score beats a bad one, ties counting half: Mann and Whitney's U, scaled."""
    rank_sum = sum(_ranks([*good, *bad])[: len(good)])
    return (rank_sum - len(good) * (len(good) + 1) / 2) / (len(good) * len(bad))


def correlation_within(classes: Sequence[Sequence[tuple[float, float]]]) -> Estimate | None:
    """Spearman's correlation of pairs that are ranked only within their class, with Fisher's interval."""
    first: list[float] = []
    second: list[float] = []
    for pairs in classes:
        first += _centred_ranks([pair[0] for pair in pairs])
        second += _centred_ranks([pair[1] for pair in pairs])
    if (freedom := len(first) - len(classes) - 2) < 1:
        return None
    try:
        value = correlation(first, second)
    except StatisticsError:  # one of the two does not vary, so it does not follow the other
        value = 0.0
    if abs(value) >= 1:
        return Estimate(*[math.copysign(1, value)] * 3)
    centre, margin = math.atanh(value), Z / math.sqrt(freedom)
    return Estimate(value, math.tanh(centre - margin), math.tanh(centre + margin))


def _centred_ranks(values: Sequence[float]) -> list[float]:
    return [(rank - (len(values) + 1) / 2) / len(values) for rank in _ranks(values)]


def _ranks(values: Sequence[float]) -> list[float]:
    """Ranks start at 1. Equal values share the mean of their ranks."""
    rank_of, below = {}, 0
    for value, equals in groupby(sorted(values)):
        count = len(list(equals))
        rank_of[value] = below + (count + 1) / 2
        below += count
    return [rank_of[value] for value in values]
