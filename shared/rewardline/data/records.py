"""A record: one row of a file, with its columns as they are stored."""

from typing import Any

Record = dict[str, Any]

MISSING: Any = object()


class ArrowRecord(Record):
    """A Parquet or Arrow row. Each object in a column has the keys of all the others, filled with nulls."""


def without_nulls(value: Any) -> Any:
    match value:
        case dict():
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        case list():
            return [without_nulls(item) for item in value]
    return value
