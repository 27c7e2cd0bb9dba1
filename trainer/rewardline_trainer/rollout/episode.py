"""The types that carry a rollout's tokens from the generator to the loss."""

from dataclasses import dataclass, field
from itertools import compress

from rewardline.sample import Message
from rewardline_trainer.generation.interface import Completion


@dataclass
class TokenSequence:
    """Turns that share one context, which is only ever appended to."""

    token_ids: list[int] = field(default_factory=list)
    """The prompt, the turns and all between them, as the policy saw them."""
    mask: list[bool] = field(default_factory=list)
    """Whether each token was sampled in this sequence. No token is sampled in two."""
    logprobs: list[float] = field(default_factory=list)
    """The generator's log-probabilities of the sampled tokens, under the weights that sampled each."""
    turn_lengths: list[int] = field(default_factory=list)

    def add_turn(self, context: list[int], completion: Completion) -> None:
        """`context` is what was shown since the last turn: the prompt, or results with the template's headers."""
        self.token_ids += context + completion.token_ids
        self.mask += [False] * len(context) + [True] * len(completion.token_ids)
        self.logprobs += completion.logprobs
        self.turn_lengths.append(len(completion.token_ids))

    @property
    def sampled_ids(self) -> list[int]:
        return list(compress(self.token_ids, self.mask))

    @property
    def sampled_places(self) -> list[int]:
        return list(compress(range(len(self.mask)), self.mask))


@dataclass
class Episode:
    """Everything that earns one score, and so one row of the batch. A single turn is an episode too."""

    version: int
    """The step of the oldest weights that sampled any of it."""
    sequences: list[TokenSequence] = field(default_factory=lambda: [TokenSequence()])
    """One, unless an agent rewrote its history. The last holds the conversation that is scored."""
    other_sequences: list[dict[str, list[Message]]] = field(default_factory=list)
    """The `prompt` and `completion` messages of each sequence but the last, for people to read."""

    def add_turn(self, context: list[int], completion: Completion) -> None:
        self.sequences[-1].add_turn(context, completion)

    @property
    def sampled_ids(self) -> list[int]:
        return [token for sequence in self.sequences for token in sequence.sampled_ids]

    @property
    def logprobs(self) -> list[float]:
        return [logprob for sequence in self.sequences for logprob in sequence.logprobs]

    @property
    def turn_lengths(self) -> list[int]:
        return [length for sequence in self.sequences for length in sequence.turn_lengths]


@dataclass
class Activity:
    """What an episode did in its environment."""

    calls: int = 0
    failed_calls: int = 0
    seconds: float = 0.0
    out_of_turns: bool = False
    crashed: bool = False
    """An agent crashed or ran out of time after the policy had spoken. The episode is scored as it stands."""
    outage: bool = False
    """The environment was down or broken, so the episode's score is `null`."""
