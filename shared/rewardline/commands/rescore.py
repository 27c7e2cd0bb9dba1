"""How much a change of rewards would matter to a run that is being resumed."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from rewardline.client.clients import Client
from rewardline.client.protocol import RewardLike
from rewardline.runs.format import RunFolder

TOLERANCE = 1e-6


class Rescored(NamedTuple):
    step: int
    different: int
    total: int

    def __str__(self) -> str:
        return f"{self.different} of the {self.total} scores of step {self.step} would differ"


def rescore_last_step(
    folder: RunFolder, client: Client, rewards: Mapping[str | None, Sequence[RewardLike] | None]
) -> Rescored | None:
    """Score the last saved training step again, with `rewards` by source. `None` if no step is saved."""
    if not (files := folder.rollout_files("train")):
        return None
    different = total = 0
    for (source, context), part in groupby(
        files[-1].read(problems=[]), lambda each: (each.source, each.context)
    ):
        rollouts = list(part)
        samples = [rollout.sample for rollout in rollouts]
        scores = client.score(samples, rewards.get(source, rewards.get(None)), context=context).scores
        different += sum(_differs(old.result.score, new) for old, new in zip(rollouts, scores, strict=True))
        total += len(rollouts)
    return Rescored(files[-1].step, different, total)


def _differs(old: float | None, new: float | None) -> bool:
    if old is None or new is None:
        return old is not new
    return not math.isclose(old, new, rel_tol=0, abs_tol=TOLERANCE)
