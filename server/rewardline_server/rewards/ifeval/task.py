"""Reads the checks that an `answer` asks for, in IFEval's layout or one of Tulu's two."""

import ast
import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from pydantic import BaseModel

from rewardline import ConfigError, InvalidTask
from rewardline.internal.parameters import arguments, named_parameters, parameter_model
from rewardline.internal.registry import Registry
from rewardline.internal.validation import validate, within
from rewardline_server.rewards.ifeval import training  # noqa: F401  (it adds to INSTRUCTIONS)
from rewardline_server.rewards.ifeval.instructions import INSTRUCTIONS, Check
from rewardline_server.rewards.ifeval.tulu import FUNCTIONS
from rewardline_server.rewards.parsing.answers import shorten

NamedCheck = tuple[str, Callable[[str], bool]]

_OTHER_COLUMNS = {"key", "id", "prompt"}
"""Columns that are ignored when a data set's whole row is given as the answer."""


def read_checks(answer: Any) -> list[NamedCheck]:
    match _unwrapped(answer):
        case None:
            raise InvalidTask("the sample has no answer")
        case {"func_name": str(name), **settings}:
            return [_bind(FUNCTIONS, name, settings)]
        case {"instruction_id_list": names, **rest} | {"instruction_id": names, **rest}:
            if unknown := rest.keys() - {"kwargs", *_OTHER_COLUMNS}:
                key = shorten(min(map(str, unknown)))
                raise InvalidTask(f"the answer has a key that is not understood: {key!r}")
            return _instructions(names, rest.get("kwargs"))
    raise InvalidTask("the answer needs an `instruction_id_list`, or Tulu's `instruction_id` or `func_name`")


def _unwrapped(answer: Any) -> Any:
    """Tulu stores the object in a list of one, written as a Python literal, and that in a list again."""
    match answer:
        case [only]:
            return _unwrapped(only)
        case str():
            return _unwrapped(_parsed(answer))
    return answer


def _parsed(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise InvalidTask("the answer is text, but neither JSON nor a Python literal")


def _instructions(names: Any, kwargs: Any) -> list[NamedCheck]:
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise InvalidTask("the answer needs an `instruction_id_list` that names at least one instruction")
    kwargs = kwargs or [None] * len(names)
    is_aligned = isinstance(kwargs, list) and len(kwargs) == len(names)
    if not (is_aligned and all(isinstance(settings, dict | None) for settings in kwargs)):
        raise InvalidTask("the answer's `kwargs` must hold one object for each instruction")
    return [_bind(INSTRUCTIONS, name, settings or {}) for name, settings in zip(names, kwargs, strict=True)]


def _bind(registry: Registry[Check], name: str, settings: dict[Any, Any]) -> NamedCheck:
    # Tables fill the other instructions' settings with nulls.
    present = {key: value for key, value in settings.items() if value is not None}
    try:
        check = registry[name]
        with within(name):
            return name, partial(check, **arguments(validate(_settings(check), present, "setting")))
    except ConfigError as error:
        raise InvalidTask(str(error)) from None


@cache
def _settings(check: Check) -> type[BaseModel]:
    return parameter_model(check.__name__, named_parameters(check)[1:])
