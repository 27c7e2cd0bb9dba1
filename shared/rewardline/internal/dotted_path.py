"""Looks up a value by a dotted path, such as `reward_model.ground_truth` or `choices.0.text`."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from rewardline.internal import json_text


def parsed(value: Any) -> Any:
    """The object or list that `value` spells as JSON text, as tables hold them; otherwise `value` itself."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json_text.decode(value)
    return value


def look_up(value: Any, path: str, default: Any = None, *, parse: Callable[[Any], Any] = parsed) -> Any:
    """The value at `path`, or `default`. `parse` turns each value on the way into a mapping or a list.

    A key matches in any spelling, and one that itself holds a dot goes first.
    """
    value = parse(value)
    head, dot, rest = path.partition(".")
    key: str | int | None = None
    if isinstance(value, Mapping):
        if dot and (whole := key_of(value, path)) is not None:
            return value[whole]
        key = key_of(value, head)
    elif isinstance(value, list) and head.isdecimal() and int(head) < len(value):
        key = int(head)
    if key is None:
        return default
    return look_up(value[key], rest, default, parse=parse) if dot else value[key]


def key_of(members: Mapping[str, Any], name: str) -> str | None:
    """The key that spells `name`. An exact match goes first."""
    if name in members:
        return name
    name = plain_name(name)
    return next((key for key in members if plain_name(key) == name), None)


def plain_name(name: str) -> str:
    """`Ground Truth` is `ground_truth`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())
