"""What `rewardline serve` reads."""

import os
from typing import Any

from pydantic import Field, PositiveInt, field_validator

from rewardline import RewardSpec
from rewardline._config import Section


def _default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(2, min(cores, 32))  # with a second worker, one stuck sample does not hold up the rest


class Limits(Section):
    body_mb: PositiveInt = 256
    samples: PositiveInt = 100_000
    """In one request."""
    memory_mb: PositiveInt = 2048
    """What a worker may allocate beyond what it holds once its reward is loaded."""


class ServiceConfig(Section):
    plugins: list[str] = Field(default_factory=list)
    """Files, folders or modules. Paths are relative to the config."""
    rewards: dict[str, RewardSpec] = Field(default_factory=dict)
    default: list[RewardSpec] = Field(default_factory=list)
    """The rewards of a request that names none."""
    workers: PositiveInt = Field(default_factory=_default_workers)
    """The most processes for each type of reward."""
    limits: Limits = Limits()

    @field_validator("rewards", mode="before")
    @classmethod
    def _type_defaults_to_name(cls, rewards: Any) -> Any:
        if not isinstance(rewards, dict):
            return rewards
        return {
            name: {"type": name, **(spec or {})} if isinstance(spec, dict | None) else spec
            for name, spec in rewards.items()
        }
