import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from rewardline import Sample, Score, reward
from rewardline_server.rewards.built_in import BuiltIn

# Long runs are cut, so that repeats with no spaces between them count too.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]{1,24}")


@reward(deterministic=True)
@dataclass
class Repetition(BuiltIn):
    """Minus the share of the turn's word n-grams that repeat an earlier one: 0 for none, towards -1 for a loop."""

    ngram: Annotated[int, Field(ge=1, le=100)] = 3

    @property
    def lowest(self) -> float:
        return -1.0

    def __call__(self, sample: Sample) -> Score:
        words = _WORD.findall(sample.text.casefold())
        total = max(len(words) - self.ngram + 1, 0)
        repeats = total - len({tuple(words[at : at + self.ngram]) for at in range(total)})
        return Score(
            -repeats / total if repeats else 0.0, f"{repeats} of {total} {self.ngram}-grams are repeats"
        )
