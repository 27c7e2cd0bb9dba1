"""The interface between an episode and its environment."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from rewardline.completion.calls import ToolCall
from rewardline.sample import Message

ToolSchema = dict[str, Any]


class EnvironmentFailure(Exception):
    """The environment is down, hangs or is broken, so the episode can have no score."""


@dataclass
class Transcript:
    """The text of an episode, which the service scores."""

    prompt: list[Message] | None = None
    """The messages that the policy was shown, if they are not simply the row's."""
    messages: list[Message] = field(default_factory=list)
    tools: list[ToolSchema] = field(default_factory=list)
    finish_reason: str | None = None
    reasoning_opened: bool = False
    info: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Opening:
    text: str = ""
    """Added to the end of the prompt."""
    tools: list[ToolSchema] = field(default_factory=list)


@dataclass(frozen=True)
class Reply:
    """The answer to one tool call, or to one turn of text."""

    text: str
    reward: float | None = None
    done: bool = False
    failed: bool = False
    """The call was at fault, and `text` says how."""


class Environment(Protocol):
    """Serves one episode. `step` gets tool calls if `reset` listed tools, and otherwise text.

    An exception from any method is the environment's fault, and makes the episode's score `null`.
    """

    async def wait_for_capacity(self) -> None:
        """Wait until the server has room for one more episode. The per-call timeout does not apply."""

    async def reset(self, row: dict[str, Any], seed: int) -> Opening: ...

    async def step(self, action: ToolCall | str) -> Reply: ...

    async def final_reward(self) -> float | None: ...

    async def close(self) -> None: ...


def failure(cause: object) -> Reply:
    return Reply(f"Error: {cause}", failed=True)
