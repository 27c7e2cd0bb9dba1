"""What a generator is asked and what it answers: token ids in, token ids and their log-probabilities out."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol


@dataclass(frozen=True)
class Sampling:
    """How all the episodes that start together are sampled."""

    episodes: int
    max_tokens: int
    temperature: float
    """0 is greedy. Nothing else shapes the distribution: top-k or top-p would bias the loss's ratio."""
    stop_ids: frozenset[int]
    seed: int


@dataclass
class Completion:
    token_ids: list[int]
    """The sampled tokens, including any stop token."""
    logprobs: list[float]
    finish_reason: Literal["stop", "length"]
    cache: Any = None
    """What the generator needs to go on from here without computing these tokens again."""


@dataclass(frozen=True, eq=False)
class Request:
    """One turn of one episode."""

    prompt: list[int]
    max_tokens: int
    sampling: Sampling
    episode: int
    turn: int = 0
    may_continue: bool = False
    """Another turn may follow, so the completion's `cache` is wanted."""
    cache: Any = None
    """The `cache` of the previous turn's completion."""
    result: Future[Completion] = field(default_factory=Future)

    @property
    def seed(self) -> int:
        """The turn's seed, which depends neither on the ranks nor on the order in which episodes advance."""
        return self.sampling.seed + self.turn * self.sampling.episodes + self.episode


class Generator(Protocol):
    max_length: int
    """The most tokens in a prompt and its completion."""

    def submit(self, requests: Sequence[Request]) -> None:
        """Start on these, and set each one's `result` as it ends. Called on the event loop."""

    def work_until(self, finished: Future[Any]) -> None:
        """Wait for `finished`. A generator on the trainer's device generates meanwhile, and is left idle."""

    def sleep(self) -> None:
        """Leave the device's memory to the trainer until `update_weights`."""

    def update_weights(self) -> None:
        """Sample from the policy's present weights from now on, even in mid-episode. Every rank calls this."""
