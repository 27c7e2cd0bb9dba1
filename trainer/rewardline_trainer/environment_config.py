"""The `environment` of a run's config."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, PositiveFloat, PositiveInt, model_validator

from rewardline.internal.config import Section

RESULT_TOKENS = 1024
COMMAND_CONCURRENCY = 32


class EpisodeLimits(Section):
    max_turns: PositiveInt = 8
    max_tokens: PositiveInt | None = None
    """The most tokens after the prompt, results included. By default every turn and result fits in full."""
    timeout: PositiveFloat = 60
    """Seconds for one reset, step or tool call, or that an agent may take between its calls to the policy."""
    concurrency: PositiveInt = 256
    """The most episodes that one rank has under way."""

    def token_budget(self, max_new_tokens: int) -> int:
        return self.max_tokens or self.max_turns * (max_new_tokens + RESULT_TOKENS)


class StepLimits(EpisodeLimits):
    """Limits for an environment whose steps the trainer takes."""

    max_result_tokens: Annotated[int, Field(ge=16)] = RESULT_TOKENS
    """The middle of a longer result or observation is cut out."""
    on_timeout: Literal["outage", "result"] = "outage"
    """With `result`, a tool's time-out is told to the policy. That suits a tool that the policy can make slow."""

    def token_budget(self, max_new_tokens: int) -> int:
        return self.max_tokens or self.max_turns * (max_new_tokens + self.max_result_tokens)

    def tool_timeout(self, tool: str | None) -> float | None:
        return self.timeout


class ToolsConfig(StepLimits):
    type: Literal["tools"]
    tools: Annotated[list[str], Field(min_length=1)]
    """Functions, as `file.py:name` or `module:name`, or `python` for the service's sandbox."""

    def tool_timeout(self, tool: str | None) -> float | None:
        """`python` has none here: `RemoteSandbox` applies `timeout`, without counting the wait in the queue."""
        return None if tool == "python" and "python" in self.tools else self.timeout


class TextConfig(StepLimits):
    type: Literal["text"]
    factory: str
    """A class with `reset(**row)` and `step(text)`."""


class TrlConfig(StepLimits):
    type: Literal["trl"]
    factory: str
    """The class or function that TRL takes as `environment_factory`."""


class OpenEnvConfig(StepLimits):
    type: Literal["openenv"]
    url: Annotated[str, Field(pattern=r"^wss?://[^/]")]
    text_field: str | None = None
    """The action's field for the policy's text. Without it, the policy calls the server's tools."""
    action: dict[str, Any] = Field(default_factory=dict)
    """The action's other fields."""
    observation_field: str | None = None
    """The field that the policy is shown. By default the observation's only field, or else all of it as JSON."""


class AgentConfig(EpisodeLimits):
    type: Literal["agent"]
    run: str | None = None
    """A function `solve(base_url, api_key, **row)`, as `file.py:name` or `module:name`."""
    command: Annotated[list[str], Field(min_length=1)] | None = None
    """A program and its arguments. It reads the row as JSON on stdin."""
    max_turns: PositiveInt = 32
    """The most calls to the policy, in all of an episode's sequences."""
    default_reward: FiniteFloat = 0.0
    """The environment's reward when the agent crashes or returns no number."""

    @model_validator(mode="after")
    def _check_program(self) -> Self:
        if (self.run is None) == (self.command is None):
            raise ValueError("give either `run` or `command`")
        if self.command and "concurrency" not in self.model_fields_set:
            self.concurrency = COMMAND_CONCURRENCY  # each is a process
        return self


EnvironmentConfig = Annotated[
    ToolsConfig | TextConfig | TrlConfig | OpenEnvConfig | AgentConfig, Field(discriminator="type")
]
