"""The tests' functions and enums, rebuilt in the program's process so that it can inspect them."""

from collections.abc import Callable
from enum import Enum
from types import FunctionType
from typing import Any

_VARIABLE_ARGUMENTS, _VARIABLE_KEYWORDS = 0x04, 0x08
_ATTRIBUTES = ("__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__", "__annotations__")


def describe_function(function: FunctionType) -> tuple[str, str, dict[str, Any]]:
    """The source of its parameters, the source of a call that passes them on, and its attributes."""
    code = function.__code__
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & _VARIABLE_ARGUMENTS else []
    more = [f"**{next(names)}"] if code.co_flags & _VARIABLE_KEYWORDS else []
    parameters = [*positional, *(rest or (["*"] if keywords else [])), *keywords, *more]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    passed = [*positional, *rest, *(f"{name}={name}" for name in keywords), *more]
    return ", ".join(parameters), ", ".join(passed), {name: getattr(function, name) for name in _ATTRIBUTES}


def make_function(
    original: Callable[..., Any], parameters: str, passed: str, attributes: dict[str, Any]
) -> Any:
    function = eval(f"lambda {parameters}: __original({passed})", {"__original": original})
    for name, value in attributes.items():
        setattr(function, name, value)
    return function


def describe_enum(kind: type[Enum]) -> tuple[str, Any, dict[str, Any]]:
    mixin = next((base for base in (int, str) if issubclass(kind, base)), None)
    return kind.__name__, mixin, {name: member.value for name, member in kind.__members__.items()}


def make_enum(name: str, mixin: type | None, members: dict[str, Any]) -> Any:
    return Enum(name, members, type=mixin)
