"""JSON that survives what policies and data sets put in it."""

import json
import re
from decimal import Decimal
from typing import Any

import pydantic_core

MOST_LEVELS = 240
"""Maximum nesting of arrays and objects. pydantic writes no more than 255."""
MOST_DIGITS = 100_000
"""Maximum length of an integer. Reading one takes time in the square of its length."""
TOO_DEEP = "[nested too deeply]"

_SURROGATE = re.compile("[\ud800-\udfff]")


def encode(value: Any) -> bytes:
    """Strict UTF-8 JSON. Lone surrogates become U+FFFD, NaN `null`, and what is too deep to write `TOO_DEEP`."""
    try:
        return pydantic_core.to_json(value, inf_nan_mode="null", fallback=_plain)
    except ValueError:
        return pydantic_core.to_json(_repair(value, cut=True), inf_nan_mode="null", fallback=_plain)


def encode_exactly(value: Any) -> bytes:
    """JSON of a value that `decode` gave. It keeps NaN and Infinity, so that different values stay different."""
    return pydantic_core.to_json(value, inf_nan_mode="constants")


def decode(data: bytes | str, long_integers: bool = True) -> Any:
    """Parse JSON, replacing lone surrogates. Raises `ValueError`."""
    try:
        return pydantic_core.from_json(data)
    except (ValueError, TypeError):
        # The fast parser refuses lone surrogates, long integers and more than 200 levels.
        try:
            return _repair(json.loads(data, parse_int=_integer if long_integers else int), cut=False)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy and torch values
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def _integer(digits: str) -> int:
    if len(digits) > MOST_DIGITS:
        raise ValueError(f"an integer has more than {MOST_DIGITS} digits")
    return int(Decimal(digits))  # `int` itself refuses more than 4,300


def _repair(value: Any, cut: bool, parents: tuple[int, ...] = ()) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if not isinstance(value, dict | list | tuple):
        return value
    if id(value) in parents:
        raise ValueError("it contains itself")
    if len(parents) == MOST_LEVELS:
        if cut:
            return TOO_DEEP
        raise ValueError("it is nested too deeply")
    parents = (*parents, id(value))
    if isinstance(value, dict):
        return {_repair(key, cut, parents): _repair(item, cut, parents) for key, item in value.items()}
    return [_repair(item, cut, parents) for item in value]
