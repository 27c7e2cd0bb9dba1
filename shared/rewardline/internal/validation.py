"""Turn pydantic's errors into one sentence that names the field."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from rewardline.errors import ConfigError
from rewardline.internal.registry import unknown

M = TypeVar("M", bound=BaseModel)

_PLAIN_WORDS = {
    r"^Value error, ": "",
    r"^(Input|String|List|Tuple|Dictionary|Value) should": "must",
    r"^must be a valid integer.*": "must be an integer",
    r"^must be a valid number.*": "must be a number",
    r"^must be a valid string.*": "must be a string",
    r"^must be a valid boolean.*": "must be true or false",
    r"^must be a valid (list|tuple|set|array).*": "must be a list",
    r"^must be (a valid dictionary|an instance of).*": "must be an object",
    r" after validation": "",
}
"""pydantic's messages are written for programmers who know the model."""


def validate(model: type[M], data: Any, noun: str = "key") -> M:
    """Build `model` from `data`, or raise a `ConfigError` about the mistake that best explains why not."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors(include_url=False, include_input=False)[:100]
    located = [(_path(data, error["loc"], error["type"] == "missing"), error) for error in errors]
    # A misspelt key also leaves a field missing, and a union fails once for each of its members.
    path, error = max(located, key=lambda pair: (pair[1]["type"] == "extra_forbidden", len(pair[0])))
    if error["type"] == "extra_forbidden":
        message = unknown(noun, str(error["loc"][-1]), _keys_at(model, error["loc"][:-1]))
    elif error["type"] == "missing":
        message = "is required"
    else:
        messages = dict.fromkeys(_plain(other["msg"]) for at, other in located if at == path)
        message = ", or ".join(messages).replace(", or must be ", " or ")
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    raise ConfigError(message, field.removeprefix(".") or None)


def _plain(message: str) -> str:
    for pattern, words in _PLAIN_WORDS.items():
        message = re.sub(pattern, words, message)
    return message


@contextmanager
def within(field: str | None = None, file: object = None) -> Iterator[None]:
    """Place any `ConfigError` raised in the block under `field` of `file`."""
    try:
        yield
    except ConfigError as error:
        error.field = ".".join(part for part in (field, error.field) if part) or None
        error.file = error.file or (None if file is None else str(file))
        raise


def _path(data: Any, location: Sequence[str | int], missing: bool) -> list[str | int]:
    """The steps of `location` that are in the data; pydantic adds others for union members."""
    path: list[str | int] = []
    for step in location:
        is_item = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if is_item or (isinstance(data, Mapping) and step in data):
            data = data[step]
            path.append(step)
    return [*path, location[-1]] if missing else path


def _keys_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    models = [model]
    for step in location:
        fields = [
            each.model_fields[step] for each in models if isinstance(step, str) and step in each.model_fields
        ]
        if fields:
            models = list(_models_in(field.annotation for field in fields))
    return list({field.alias or key for each in models for key, field in each.model_fields.items()})


def _models_in(annotations: Iterable[Any]) -> Iterator[type[BaseModel]]:
    for annotation in annotations:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            yield annotation
        yield from _models_in(get_args(annotation))
