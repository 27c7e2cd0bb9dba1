import math
from dataclasses import dataclass
from typing import Any

from rewardline import InvalidTask, Sample, Score, reward
from rewardline.sample import count_turns
from rewardline_server.rewards.built_in import BuiltIn, ignores

VERSION = 1

LARGEST = 1e300  # so that sums stay finite


@reward(deterministic=True)
@ignores("answer")
@dataclass
class Environment(BuiltIn):
    """The environment's own reward, passed through from `info`, with its `turn_rewards`. Skips a sample with none."""

    field: str = "total_reward"

    def reads_earlier_turns(self, answer: bytes) -> bool:
        return True

    def __call__(self, sample: Sample) -> Score:
        total = sample.info.get(self.field)
        turns = _turn_rewards(sample) if self.field == "total_reward" else []
        if total is None and not turns:
            return Score(None, f"the sample has no info.{self.field}")
        if total is not None and not _is_finite(total):
            raise InvalidTask(f"info.{self.field} is not a finite number")
        value = math.fsum(turns) if total is None else total
        reason = "from info.turn_rewards" if total is None else f"from info.{self.field}"

        # Text is one turn, however many steps of an environment it was decoded from.
        if not turns or (isinstance(sample.completion, str) and len(turns) > 1):
            return Score(value, reason)
        if len(turns) != (count := count_turns(sample)):
            raise InvalidTask(f"info.turn_rewards has {len(turns)} numbers, for {count} assistant turns")
        turns[-1] += value - math.fsum(turns)  # what the episode earned as a whole counts on its last turn
        return Score(value, reason, turns=turns)


def _turn_rewards(sample: Sample) -> list[float]:
    rewards = sample.info.get("turn_rewards")
    if rewards is None:
        return []
    if not (isinstance(rewards, list) and all(each is None or _is_finite(each) for each in rewards)):
        raise InvalidTask("info.turn_rewards is not a list of finite numbers")
    return [float(each or 0) for each in rewards]


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < LARGEST
