"""Things known by name: rewards, losses, advantage estimators."""

import difflib
import re
from collections.abc import Iterable
from typing import TypeVar

from rewardline.errors import ConfigError

T = TypeVar("T")


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is unknown, and suggest the nearest one that is not."""
    names, name = sorted(known), name[:100]
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; " + (f"known: {', '.join(names)}" if names else "there are none")


def derive_name(name: str, suffix: str) -> str:
    """`LengthPenaltyReward` and `length_penalty_reward` are both `length_penalty`."""
    snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return snake.removesuffix(f"_{suffix}")


class Registry(dict[str, T]):
    """A dict that refuses a second entry of one name, and explains a missing one."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def add(self, name: str, entry: T) -> None:
        if name in self:
            raise ConfigError(
                f"a {self.kind} named {name!r} is already registered; give this one another name"
            )
        self[name] = entry

    def __missing__(self, name: str) -> T:
        raise ConfigError(unknown(self.kind, name, self))
