"""How well one reward agrees with the labels, and whether it agrees better than another."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from statistics import fmean, pstdev
from typing import NamedTuple

from rewardline.commands.measure import formulas
from rewardline.commands.measure.formulas import Estimate

Interval = tuple[float, float]


class ScoredCompletion(NamedTuple):
    """One completion, as one reward saw it."""

    score: float
    length: int
    reason: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """One reward's scores for a row: for one labelled completion, or for the chosen and the rejected ones."""

    good: list[ScoredCompletion]
    bad: list[ScoredCompletion]
    threshold: float
    """What the score of a labelled completion is compared with."""

    def sides(self) -> tuple[list[float], list[float]]:
        """The scores that should be the higher, and those that should be the lower."""
        good, bad = ([each.score for each in side] or [self.threshold] for side in (self.good, self.bad))
        return good, bad

    @property
    def credit(self) -> float:
        return formulas.ranking_credit(*self.sides())

    @property
    def error(self) -> float:
        """How far the scores are from agreeing with the label. It is negative if they agree."""
        good, bad = self.sides()
        return max(bad) - min(good)


@dataclass(frozen=True)
class Accuracy:
    accuracy: float | None
    interval: Interval | None
    scored: int
    """Rows. A row with a `null` among its scores counts in `null_share` alone."""
    null_share: float
    ties: int
    false_accepts: int | None
    """`None` for preferences, which have no threshold."""
    false_rejects: int | None


@dataclass(frozen=True)
class Agreement(Accuracy):
    subsets: dict[str, Accuracy]
    auc: float | None
    """How well the scores order labelled completions, whatever the threshold."""
    length_bias: float | None
    length_bias_interval: Interval | None
    scale: dict[str, float] | None
    """The `factor` and `offset` that give these scores a mean of 0 and a deviation of 1."""


@dataclass(frozen=True)
class Comparison:
    rewards: tuple[str, str]
    rows: int
    difference: float
    """The first's accuracy less the second's, on the rows that both scored."""
    interval: Interval
    p_value: float
    better: str | None
    """The one that wins beyond noise, allowing for the number of comparisons."""


def agreement(
    verdicts: Sequence[Verdict | None], subsets: Sequence[str | None], preferences: bool
) -> Agreement:
    by_subset = defaultdict(list)
    for verdict, subset in zip(verdicts, subsets, strict=True):
        by_subset["(none)" if subset is None else subset].append(verdict)
    if not any(subsets):
        by_subset.clear()
    scored = [verdict for verdict in verdicts if verdict]
    good = [each for verdict in scored for each in verdict.good]
    bad = [each for verdict in scored for each in verdict.bad]
    good_scores, bad_scores = [each.score for each in good], [each.score for each in bad]
    bias = _length_bias_in_pairs(scored) if preferences else _length_bias_within_labels(good, bad)
    return Agreement(
        **vars(_accuracy(verdicts, preferences)),
        subsets={name: _accuracy(members, preferences) for name, members in by_subset.items()},
        auc=formulas.area_under_curve(good_scores, bad_scores) if good and bad and not preferences else None,
        length_bias=bias.value if bias else None,
        length_bias_interval=(bias.low, bias.high) if bias else None,
        scale=_standardising_scale(good_scores + bad_scores),
    )


def compare(verdicts: Mapping[str, Sequence[Verdict | None]]) -> list[Comparison]:
    """Every two rewards that scored some row in common."""
    pairs = list(combinations(verdicts, 2))
    comparisons = []
    for first, second in pairs:
        rows = zip(verdicts[first], verdicts[second], strict=True)
        if differences := [one.credit - other.credit for one, other in rows if one and other]:
            gap, p_value = formulas.mean_difference(differences), formulas.paired_p_value(differences)
            leader = first if gap.value > 0 else second
            better = leader if p_value < formulas.ALPHA / len(pairs) else None
            comparisons.append(
                Comparison((first, second), len(differences), gap.value, (gap.low, gap.high), p_value, better)
            )
    return comparisons


def _accuracy(verdicts: Sequence[Verdict | None], preferences: bool) -> Accuracy:
    scored = [verdict for verdict in verdicts if verdict]
    credits = [verdict.credit for verdict in scored]
    wrong = [verdict for verdict, credit in zip(scored, credits, strict=True) if credit == 0]
    estimate = formulas.proportion(sum(credits), len(credits)) if credits else None
    return Accuracy(
        accuracy=estimate.value if estimate else None,
        interval=(estimate.low, estimate.high) if estimate else None,
        scored=len(scored),
        null_share=(len(verdicts) - len(scored)) / len(verdicts),
        ties=sum(0 < credit < 1 for credit in credits),
        false_accepts=None if preferences else sum(bool(verdict.bad) for verdict in wrong),
        false_rejects=None if preferences else sum(bool(verdict.good) for verdict in wrong),
    )


def _length_bias_in_pairs(verdicts: Sequence[Verdict]) -> Estimate | None:
    """Accuracy where the chosen completion is the longer, less accuracy where it is the shorter."""
    credit, count = {True: 0.0, False: 0.0}, {True: 0.0, False: 0.0}
    for verdict in verdicts:
        # A row is one observation, however many pairs it has.
        weight = 1 / (len(verdict.good) * len(verdict.bad))
        for good, bad in product(verdict.good, verdict.bad):
            if good.length != bad.length:
                is_longer = good.length > bad.length
                credit[is_longer] += weight * formulas.ranking_credit([good.score], [bad.score])
                count[is_longer] += weight
    if not all(count.values()):
        return None
    longer, shorter = (formulas.proportion(credit[side], count[side]) for side in (True, False))
    return formulas.difference(longer, shorter)


def _length_bias_within_labels(
    good: Sequence[ScoredCompletion], bad: Sequence[ScoredCompletion]
) -> Estimate | None:
    """How closely score follows length among completions that have the same label."""
    classes = [[(each.score, float(each.length)) for each in side] for side in (good, bad) if side]
    return formulas.correlation_within(classes)


def _standardising_scale(scores: Sequence[float]) -> dict[str, float] | None:
    if not scores or not (deviation := pstdev(scores)):
        return None
    return {"factor": 1 / deviation, "offset": -fmean(scores) / deviation}
