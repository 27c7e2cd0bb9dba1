"""What the service and a worker say to each other."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rewardline.completion.reasoning import DEFAULT_REASONING, Reasoning
from rewardline.internal.plugins import Plugin
from rewardline_server.registry.failures import Traceback
from rewardline_server.registry.plugins import BUILT_IN


@dataclass(frozen=True)
class Assignment:
    """The reward that a worker serves."""

    name: str
    source: Plugin
    is_async: bool
    memory_mb: int | None
    """`None` for a model, which fits its batches to the memory that there is."""
    reasoning: Reasoning = DEFAULT_REASONING
    preload: tuple[str, ...] = ()
    """Parameters, as JSON, of instances to build before any sample's clock runs."""
    devices: tuple[str, ...] = ()
    """One for each of a model's replicas. A worker is told only its own."""
    versions: Any = None
    """What a built-in model's files were at start-up."""

    may_sleep: bool = False
    """The reward runs programs that may sleep, and waiting for a core changes no score."""

    @property
    def is_model(self) -> bool:
        return self.memory_mb is None

    @property
    def is_verifier(self) -> bool:
        """Whether the time limit counts CPU time, and exceeding a limit is the sample's fault."""
        return self.source == BUILT_IN and not self.is_model


SentSample = tuple[dict[str, bytes], bool | None, int | None]
"""The JSON of the fields that the reward reads, whether its reasoning is opened, and its last turn if it is cut."""


class Call(NamedTuple):
    """One call of the reward: on a sample, a batch or a group."""

    params: str
    samples: list[SentSample]
    context: dict[str, Any]
    timeout: float
    blank: bool = False
    """The completions are empty, to learn whether the task alone exceeds a limit."""

    @property
    def size(self) -> int:
        return sum([len(data) for fields, _, _ in self.samples for data in fields.values()])


class Failure(NamedTuple):
    """A call that ended without components."""

    kind: Literal[
        "invalid",
        "raised",
        "time",
        "memory",
        "recursion",
        "descriptors",  # it raised, and its worker can open no more files
        "crowded",  # it timed out while another call blocked its worker
        "abandoned",
        "died",
        "unavailable",  # no worker could load the reward
    ]
    reason: str
    traceback: Traceback | None = None


Outcome = list[bytes] | Failure
"""Each sample's component as JSON, or why there is none."""

ASLEEP = "asleep"
"""A worker's message that its current call is sleeping, and so leaves a core idle."""

WorkerReply = tuple[int, Outcome, bool]
"""A call's number, its outcome, and whether the worker has seen a completion that needs `reasoning: opened`."""
