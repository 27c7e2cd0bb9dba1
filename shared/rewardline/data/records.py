"""A record: one row of a file, with its columns as they are stored."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rewardline.internal import json_text

Record = dict[str, Any]

MISSING: Any = object()


class ArrowRecord(Record):
    """From Parquet or Arrow, where each object in a column has the keys of all the others, filled with nulls."""


def plain_name(name: str) -> str:
    """`Ground Truth` is `ground_truth`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def key_of(record: Mapping[str, Any], name: str) -> str | None:
    """How the record spells a column's name."""
    if name in record:
        return name
    return next((key for key in record if plain_name(key) == plain_name(name)), None)


def look_up(record: Any, name: str) -> Any:
    """A column by its name, in any spelling, or a part of one by a dotted path. `MISSING` if there is none."""
    if not isinstance(record, dict):
        return MISSING
    if (key := key_of(record, name)) is not None:
        return record[key]
    head, dot, rest = name.partition(".")
    return look_up(look_up(record, head), rest) if dot else MISSING


def value_at(value: Any, path: str) -> Any:
    """What an exact dotted path leads to, through objects, lists and JSON text; or `None`."""
    for step in path.split("."):
        match parsed(value):
            case dict(members):
                value = members.get(step)
            case list(items) if step.isdigit() and int(step) < len(items):
                value = items[int(step)]
            case _:
                return None
    return value


def parsed(value: Any) -> Any:
    """Tables hold objects and lists of varying shape as JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json_text.decode(value)
    return value


def without_nulls(value: Any) -> Any:
    match value:
        case dict():
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        case list():
            return [without_nulls(item) for item in value]
    return value
