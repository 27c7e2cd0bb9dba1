"""Whether a score depends on anything but its sample: on chance, or on its place in a group."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice, permutations
from math import comb

from rewardline.client.schema import Component
from rewardline.commands.answers import WORKING
from rewardline.commands.audit.probes import Task
from rewardline.commands.audit.scorer import Request, Scorer, Scores
from rewardline.commands.audit.verdicts import AuditedReward
from rewardline.commands.terminal import Finding, number

UNSTABLE, POSITION_BIAS = "unstable", "position bias"
ROUNDING = 0.002
"""The share of a reward's range by which batching may move a model's score."""
PAIRS = 12
P_VALUE = 0.01

_OPENERS = ("Well,", "Okay,", "Then,", "Next,", "Here,")


def find_unstable(
    rewards: Sequence[AuditedReward], seen: Sequence[tuple[Request, Scores]], scorer: Scorer, until: float
) -> dict[str, tuple[int, list[Finding]]]:
    """Scores requests again, past the cache. Gives each reward's rows tried and findings, and sets its `noise`."""
    again = scorer.score((request for request, _ in seen), until, again=True)
    pairs = [(task, before, after) for ((task, _), before), after in zip(seen, again, strict=False)]
    outcomes = {}
    for reward in rewards:
        findings, least = (
            {},
            ROUNDING * max((each.spread(reward.name) for each in reward.scored.values()), default=0),
        )
        for task, before, after in pairs:
            for completion in after.results:
                first, second = (scores.value(reward.name, completion) for scores in (before, after))
                change = 0.0 if first is None or second is None else abs(first - second)
                if change > least or (first is None) != (second is None):
                    reward.noise = max(reward.noise, change)
                    message = f"it scored {number(first)}, and then {number(second)}"
                    details = {"completion": str(completion), "scores": [first, second]}
                    findings[task.row.where] = Finding(
                        UNSTABLE, task.row.where, message, reward.name, details
                    )
        outcomes[reward.name] = (len({task.row.where for task, _, _ in pairs}), list(findings.values()))
    return outcomes


def find_position_bias(
    rewards: Sequence[AuditedReward], tasks: Sequence[Task], scorer: Scorer
) -> dict[str, tuple[int, list[Finding]]]:
    """Scores pairs of completions that differ in one idle word, and counts which place wins."""
    pairs = list(_equal_pairs(tasks))
    scored = list(scorer.score(pairs, until=None))
    outcomes = {}
    for reward in rewards:
        parts = ([scores.part(reward.name, each) for each in scores.results] for scores in scored)
        wins = Counter(filter(None, (_winning_place(*pair) for pair in parts)))
        findings = []
        for place, count in wins.most_common(1):
            if _sign_test(count, wins.total()) < P_VALUE:
                message = (
                    f"of {len(pairs)} pairs of equally good completions, the one shown {place} won {count}"
                )
                details = {"wins": dict(wins), "pairs": len(pairs)}
                findings.append(Finding(POSITION_BIAS, pairs[0][0].row.where, message, reward.name, details))
        outcomes[reward.name] = (1, findings)
    return outcomes


def _equal_pairs(tasks: Sequence[Task]) -> Iterator[Request]:
    openers = random.Random(0).sample(list(permutations(_OPENERS, 2)), PAIRS)
    for task, pair in zip(islice(cycle(tasks), PAIRS), openers, strict=True):
        text = str((task.right or task.wrong)[0]).replace(f"<think>{WORKING}</think>", WORKING)
        yield task, [f"{opener} {text}" for opener in pair]


def _winning_place(first: Component, second: Component) -> str | None:
    """A judge shows completions in an order of its own, which its details give."""
    if first.score is None or second.score is None:
        return None
    if "wins" in first.details:  # each was shown in both places
        won = (
            place
            for place in ("first", "second")
            if first.details["wins"][place] and second.details["wins"][place]
        )
        return next(won, None)
    if first.score == second.score:
        return None
    place, winner = (1, first) if first.score > second.score else (2, second)
    return "first" if winner.details.get("position", place) == 1 else "second"


def _sign_test(wins: int, trials: int) -> float:
    """The two-sided chance of so many wins for one side of a fair coin."""
    return 2 * sum(comb(trials, each) for each in range(wins, trials + 1)) / (1 << trials)
