import os
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated

from pydantic import Field

from rewardline import Sample, Score, reward
from rewardline_server.rewards.built_in import BuiltIn, ignores
from rewardline_server.rewards.parsing.answers import text_with_calls

VERSION = 1


@reward(deterministic=True)
@ignores("answer")
@dataclass
class Repetition(BuiltIn):
    """Minus the share of the turn's word n-grams that repeat an earlier one: 0 for none, towards -1 for a loop."""

    ngram: Annotated[int, Field(ge=1, le=100)] = 3

    @property
    def lowest(self) -> float:
        return -1.0

    @property
    def highest(self) -> float:
        return 0.0

    def load(self) -> None:
        # OpenBLAS would start a thread for each core, and their buffers count against the worker's memory.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        import_module("rewardline_server.rewards.parsing.ngrams")  # only this reward's workers pay for NumPy

    def __call__(self, sample: Sample) -> Score:
        from rewardline_server.rewards.parsing.ngrams import count_repeats

        repeats, total = count_repeats(text_with_calls(sample.last_turn).casefold(), self.ngram)
        return Score(
            -repeats / total if repeats else 0.0, f"{repeats} of {total} {self.ngram}-grams are repeats"
        )
