"""Choose which of a step's rollouts the trusted reward scores."""

import heapq
import random
from collections.abc import Iterable
from typing import NamedTuple

from rewardline.runs.format import SavedRollout


class Paid(NamedTuple):
    """A rollout and the trained reward that it got."""

    rollout: SavedRollout
    trained: float


class StepSample(NamedTuple):
    at_random: list[Paid]
    """The rollouts that decide the trend."""
    best_paid: list[Paid]
    """The best rollout of each group, as evidence, unless it is in the random part."""


def choose(paid: Iterable[Paid], step: int, sample: int, best: int) -> StepSample:
    """At most `sample` and `best` rollouts. If the step grows, as few choices change as can."""
    rng = random.Random(step)
    kept: list[tuple[float, int, Paid]] = []
    best_of_group: dict[bytes, tuple[float, float, int, Paid]] = {}
    for index, each in enumerate(paid):
        priority = rng.random()
        heapq.heappush(kept, (priority, index, each))
        if len(kept) > sample:
            heapq.heappop(kept)
        group, entry = each.rollout.group_key, (each.trained, priority, index, each)
        best_of_group[group] = max(entry, best_of_group.get(group, entry))
    at_random = {index: each for _, index, each in kept}
    leaders = heapq.nlargest(best, best_of_group.values())
    return StepSample(
        list(at_random.values()), [each for *_, index, each in leaders if index not in at_random]
    )
