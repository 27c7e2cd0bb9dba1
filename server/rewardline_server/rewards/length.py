from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from rewardline import Sample, Score, reward
from rewardline_server.rewards.built_in import BuiltIn, ignores
from rewardline_server.rewards.parsing.answers import token_count

VERSION = 1


@reward(deterministic=True)
@ignores("completion", "prompt", "answer", "info")
@dataclass
class Length(BuiltIn):
    """DAPO's soft overlong penalty (arXiv 2503.14476): 0, then falling to -1 over the last `buffer` tokens."""

    max_tokens: PositiveInt = 20_480
    buffer: Annotated[NonNegativeInt | None, Field(description="By default a fifth of max_tokens.")] = None

    @property
    def lowest(self) -> float:
        return -1.0

    @property
    def highest(self) -> float:
        return 0.0

    def __call__(self, sample: Sample) -> Score:
        tokens = token_count(sample)
        buffer = self.max_tokens // 5 if self.buffer is None else min(self.buffer, self.max_tokens)
        excess = tokens - (self.max_tokens - buffer)
        if excess <= 0:
            value = 0.0
        elif excess < buffer:
            value = -excess / buffer
        else:
            value = -1.0
        return Score(value, f"{tokens} of {self.max_tokens} tokens")
