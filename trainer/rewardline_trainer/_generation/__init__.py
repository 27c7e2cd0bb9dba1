"""Generators: token ids in, token ids and their log-probabilities out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Sampling:
    n: int
    max_tokens: int
    temperature: float
    """0 is greedy. Nothing else shapes the distribution: top-k or top-p would bias the loss's ratio."""
    stop_ids: frozenset[int]
    seed: int


@dataclass
class Completion:
    token_ids: list[int]
    """The stop token included."""
    logprobs: list[float]
    finish_reason: Literal["stop", "length"]


class Generator(Protocol):
    def generate(self, prompts: Sequence[list[int]], sampling: Sampling) -> list[Completion]:
        """`sampling.n` completions of the first prompt, then of the second, and so on."""

    def update_weights(self) -> None:
        """Sample from the policy's present weights from now on."""
