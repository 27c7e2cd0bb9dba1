"""Builds a request's samples and context from the values that a framework passes."""

import dataclasses
import datetime
import enum
import functools
import logging
import math
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from rewardline.data.conversations import chat_tools, split_episode
from rewardline.data.layouts import recognise
from rewardline.data.records import ArrowRecord, Record
from rewardline.data.source import COLUMNS

MAX_ARRAY = 100_000
"""A larger array holds pixels or routing tables, and would swell every request."""

logger = logging.getLogger("rewardline.integrations")
_DROPPED = object()


def sample(completion: Any, columns: Mapping[str, Any], **fields: Any) -> Record:
    """A sample whose `info` is `columns`. Unless `fields` has the answer, it is found as the file reader finds it."""
    info = plain(columns, "info")
    fields = {name: plain(value, name) for name, value in {"completion": completion, **fields}.items()}
    published = _published_fields({"prompt": fields.get("prompt")} | info)
    if published.get("tools") and info.get("tools") is None:
        info["tools"] = published["tools"]
    has_answer = fields.get("answer") not in (None, "") or info.get("answer") not in (None, "")
    if not has_answer and published.get("answer") is not None:
        fields["answer"] = published["answer"]
    elif "answer" not in fields:
        by_name = {name.lower(): name for name, value in columns.items() if value is not None}
        name = next((by_name[name] for name in COLUMNS["answer"] if name in by_name), "answer")
        # Under another name it stays in `info` too, for the rewards that read it there.
        fields["answer"] = info.pop(name, None) if name == "answer" else info.get(name)
    return {name: value for name, value in fields.items() if value is not None} | {"info": info}


def _published_fields(columns: Record) -> Record:
    """The answer and the tools, if the columns follow a published layout."""
    record = ArrowRecord(columns)  # frameworks keep their data in Hugging Face data sets
    return {
        name: layout.read(name, record)
        for layout in recognise(record)
        for name in ("answer", "tools")
        if name in layout.rules
    }


def rows(columns: Mapping[str, Any], count: int) -> list[Record]:
    """A batch's columns as `count` rows. A value that is no list of that length belongs to every row."""
    aligned = {
        name: value if _is_list(value) and len(value) == count else [value] * count
        for name, value in columns.items()
    }
    return [{name: values[at] for name, values in aligned.items()} for at in range(count)]


def split_conversation(
    messages: Sequence[Any], turns: int | None = None
) -> tuple[list[Record], list[Record]]:
    """The prompt, and the episode: the last `turns` assistant turns, or by default all since the user spoke."""
    return split_episode(plain(messages, "messages"), turns)


def with_tools(columns: Mapping[str, Any], schemas: Any) -> Record:
    """The columns, with the schemas that the framework showed the policy unless the data has its own."""
    tools = columns.get("tools") or chat_tools(plain(schemas, "tools"))
    return {**columns, "tools": tools} if tools else dict(columns)


def context(step: Any, max_steps: Any = None) -> Record | None:
    """The training step, under the names that Rewardline's own trainer gives it."""
    if step is None:
        return None
    return {"step": step} | ({} if max_steps is None else {"max_steps": max_steps})


def trainer_context(state: Any) -> Record | None:
    """The context in a `transformers.TrainerState`."""
    return context(getattr(state, "global_step", None), getattr(state, "max_steps", None))


def plain(value: Any, name: str) -> Any:
    """`value` as JSON data. A part with no JSON form is left out of an object, and is `null` elsewhere."""
    return _or_none(_convert(value, name, ()))


def _convert(value: Any, name: str, enclosing: tuple[int, ...]) -> Any:
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in enclosing:
        return _drop(name, "itself")
    enclosing = (*enclosing, id(value))
    match value:
        case Decimal() | Fraction() | UUID() | PurePath():
            return str(value)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case BaseModel():
            return _convert(dict(value), name, enclosing)
        case Mapping():
            # A warning names the column. Deeper keys could be data, and as many as there are rows.
            pairs = (
                (str(key), _convert(item, f"{name}.{key}" if len(enclosing) == 1 else name, enclosing))
                for key, item in value.items()
            )
            return {key: item for key, item in pairs if item is not _DROPPED}
        case Set():
            return _convert(sorted(value, key=repr), name, enclosing)
        case bytes() | bytearray() | memoryview() | type():
            pass
        case list() if set(map(type, value)) <= {int, float, str}:  # a step has millions of token ids
            return value
        case Sequence():
            return [_or_none(_convert(item, name, enclosing)) for item in value]
        case _ if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return _convert(fields, name, enclosing)
        case _ if hasattr(value, "tolist"):  # NumPy and torch
            if math.prod(getattr(value, "shape", ())) > MAX_ARRAY:
                return _drop(name, f"an array of more than {MAX_ARRAY} items")
            if type(listed := value.tolist()) is not type(value):  # a long double gives itself
                return _convert(listed, name, enclosing)
    return _drop(name, f"a {type(value).__name__}")


@functools.cache  # to warn once
def _drop(name: str, what: str) -> object:
    logger.warning("%s holds %s, which is not sent to the reward service", name, what)
    return _DROPPED


def _or_none(value: Any) -> Any:
    return None if value is _DROPPED else value


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0
