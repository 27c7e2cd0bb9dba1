"""Finds an object that a framework holds but does not pass to a reward.

Some frameworks give a reward neither the tokenizer nor the rendered prompt. Without them a turn that was cut off
in its reasoning would be paid, so the adapter looks them up instead of asking each user to pass them.
"""

import gc
import inspect
from collections.abc import Callable
from typing import Any


def find_in_callers(matches: Callable[[Any], bool]) -> Any:
    """The nearest local variable on the call stack that matches, or `None`."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        for value in list(frame.f_locals.values()):
            if matches(value):
                return value
    return None


def find_instances(kind: type) -> list[Any]:
    """Every live instance of a class, for a reward that is called on a thread or a task of its own."""
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]
