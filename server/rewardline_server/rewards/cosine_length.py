import math
from dataclasses import dataclass

from pydantic import PositiveInt

from rewardline import Sample, Score, reward
from rewardline_server.rewards.built_in import BuiltIn
from rewardline_server.rewards.math.reward import Math
from rewardline_server.rewards.parsing.answers import token_count

VERSION = 1


@reward(deterministic=True)
@dataclass
class CosineLength(BuiltIn):
    """`math`, shaped by length along a cosine (arXiv 2502.03373): right answers best short, wrong ones best long."""

    max_tokens: PositiveInt = 4096
    correct_short: float = 1.0
    correct_long: float = 0.5
    wrong_short: float = -1.0
    wrong_long: float = -0.5

    @property
    def lowest(self) -> float:
        return min(self.correct_short, self.correct_long, self.wrong_short, self.wrong_long)

    @property
    def highest(self) -> float:
        return max(self.correct_short, self.correct_long, self.wrong_short, self.wrong_long)

    def __call__(self, sample: Sample) -> Score:
        tokens, verdict = token_count(sample), Math()(sample)
        short, long = (
            (self.correct_short, self.correct_long) if verdict.value else (self.wrong_short, self.wrong_long)
        )
        shortness = (1 + math.cos(math.pi * (min(tokens, self.max_tokens) / self.max_tokens))) / 2
        return Score(
            long + (short - long) * shortness, f"{verdict.reason}, in {tokens} tokens", verdict.details
        )
