"""The API for writing a reward."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from rewardline.errors import ConfigError
from rewardline.internal.registry import Registry, derive_name

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Score:
    """A number and its explanation. A `value` of `None` skips the sample, with the reason."""

    value: float | None
    reason: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    turns: Sequence[float] | None = None
    """Where the value was earned: one number for each assistant turn, and they sum to it."""


@dataclass(frozen=True)
class Definition:
    """A registered function or class."""

    name: str
    target: Callable[..., Any]
    batch: bool
    group: bool
    model: bool
    deterministic: bool


REWARDS: Registry[Definition] = Registry("reward")


@overload
def reward(
    target: F,
    /,
    *,
    name: str = ...,
    batch: bool = ...,
    group: bool = ...,
    model: bool = ...,
    deterministic: bool = ...,
) -> F: ...
@overload
def reward(
    name: str = ..., *, batch: bool = ..., group: bool = ..., model: bool = ..., deterministic: bool = ...
) -> Callable[[F], F]: ...
def reward(
    target: Any = None,
    /,
    *,
    name: str | None = None,
    batch: bool = False,
    group: bool = False,
    model: bool = False,
    deterministic: bool = False,
) -> Any:
    """Register a function or class as a reward, and return it unchanged.

    Args:
        name: By default the target's own, in snake case and without a final `reward`.
        batch: It takes a list of samples, any subset of a request, and returns a list.
        group: It takes all the samples of one `group`, and returns a list.
        model: It is a `torch.nn.Module` with a `prepare(sample)` method, to be run in batches.
        deterministic: The same sample always gets the same score.
    """
    if isinstance(target, str):
        target, name = None, target

    def register(target: F) -> F:
        named = getattr(target, "func", target)  # a partial has no name of its own
        key = name or derive_name(getattr(named, "__name__", type(named).__name__), "reward")
        if key == "<lambda>":
            raise ConfigError("a lambda needs a name: reward(function, name=...)")
        REWARDS.add(key, Definition(key, target, batch, group, model, deterministic))
        return target

    return register if target is None else register(target)
