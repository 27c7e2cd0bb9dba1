"""What an episode asks of its environment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from rewardline.completion.calls import ToolCall

ToolSchema = dict[str, Any]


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


EnvironmentFactory = Callable[[], Environment]


def failure(cause: object) -> Reply:
    return Reply(f"Error: {cause}", failed=True)
