"""What `rewardline serve` reads."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from rewardline import RewardSpec
from rewardline.completion.reasoning import Reasoning
from rewardline.internal.config import Section
from rewardline.internal.cores import usable_cores

MAX_DEPTH = 200
"""The JSON parser's own limit."""


def _default_workers() -> int:
    return max(2, usable_cores())  # with a second worker, one stuck sample does not hold up the rest


def _default_processes() -> int:
    """One keeps about four cores busy. More than eight would only wait on the process that runs the workers."""
    return min(max(1, usable_cores() // 4), 8)


class Limits(Section):
    body_mb: PositiveInt = 256
    """Maximum size of a body, as sent and once decompressed."""
    samples: PositiveInt = 100_000
    """Maximum samples in one request."""
    components: PositiveInt = 2_000_000
    """Maximum samples times rewards in one request."""
    depth: Annotated[int, Field(ge=4, le=MAX_DEPTH)] = MAX_DEPTH
    """Maximum nesting of a body's arrays and objects. At the default, a deeper sample does not fail its request."""
    queue: PositiveInt = 100_000
    """Samples accepted and not yet answered, for each combination of reward types."""
    queue_mb: PositiveInt = 1024
    """The bodies of all the requests in progress."""
    cache_mb: PositiveInt = 128
    memory_mb: PositiveInt = 2048
    """What a worker may allocate beyond what it holds once its reward is loaded."""


class LogConfig(Section):
    format: Literal["text", "json"] = "text"
    per_second: NonNegativeInt = 20
    """The most request lines of each level and status."""


Mark = Annotated[str, Field(min_length=1)]


class ReasoningConfig(Section):
    """How the policy's reasoning is marked. `reasoning: opened` is short for `{opened: true}`."""

    opened: bool | None = None
    """Whether the chat template opens the reasoning. By default that is unknown."""
    marks: list[tuple[Mark, Mark]] = Field(default_factory=list)
    """Opening and closing marks, besides those of the known model families."""

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, data: Any) -> Any:
        if isinstance(data, str) and data not in ("opened", "not_opened"):
            raise ValueError("is `opened`, `not_opened`, or a mapping with `opened` and `marks`")
        return {"opened": data == "opened"} if isinstance(data, str) else data

    def build(self) -> Reasoning:
        return Reasoning(self.opened, tuple(self.marks))


class RecordConfig(Section):
    path: Path = Path("records")
    """The folder that holds a folder for each run, relative to the config."""
    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of groups that is kept."""
    max_gb: PositiveFloat = 10


class ServiceConfig(Section):
    plugins: list[str] = Field(default_factory=list)
    """Files, folders or modules. Paths are relative to the config."""
    rewards: dict[str, RewardSpec] = Field(default_factory=dict)
    default: list[RewardSpec] = Field(default_factory=list)
    """The rewards of a request that names none."""
    workers: PositiveInt = Field(default_factory=_default_workers)
    """The most processes for each type of reward."""
    processes: PositiveInt = Field(default_factory=_default_processes)
    """The processes that answer HTTP requests. They share the workers."""
    idle_seconds: PositiveFloat = 300
    """How long a worker may have nothing to do before it is stopped. One of each type stays, as do models."""
    limits: Limits = Limits()
    cache: bool = True
    """Remember deterministic rewards' scores, and merge identical work in flight."""
    log: LogConfig = LogConfig()
    reasoning: ReasoningConfig = ReasoningConfig()
    record: RecordConfig | None = None
    """Write what is scored to disk."""
    run_code: bool = False
    """Offer `POST /run_code`, which runs a caller's Python in the sandbox."""

    @field_validator("rewards", mode="before")
    @classmethod
    def _type_defaults_to_name(cls, rewards: Any) -> Any:
        if not isinstance(rewards, dict):
            return rewards
        return {
            name: {"type": name, **(spec or {})} if isinstance(spec, dict | None) else spec
            for name, spec in rewards.items()
        }
