"""What the tests set up in their own process is repeated in the program's, as if the two were one.

That is the console, the working folder, environment variables and seeds. Nothing goes the other way.
"""

import builtins
import io
import os
import random
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

_OWNERS = {"print": builtins, "input": builtins, "stdin": sys, "stdout": sys, "stderr": sys}
_METHODS = {"stdin": "readline", "stdout": "write", "stderr": "write"}


class Leader:
    """Notices changes in the tests' process. `follow` names what may change, besides the console."""

    def __init__(self, follow: Sequence[str]) -> None:
        self._own_console = _console()
        self._readers: dict[str, Callable[[], Any]] = {"console": _console}
        if "files" in follow:
            self._readers["folder"] = os.getcwd
        if "environment" in follow:
            self._readers["environment"] = os.environ.copy
        self._sent = {name: read() for name, read in self._readers.items()}
        self._seeded: dict[str, Callable[[], Any]] = {}
        if "random" in follow:
            self._notice_seeding(random, random.getstate)
        if "numpy.random" in follow:
            generator = import_module("numpy.random")
            self._notice_seeding(generator, generator.get_state)

    def changes(self) -> dict[str, Any]:
        """Since the last call, for `Follower.apply`."""
        now = {name: read() for name, read in self._readers.items()}
        changes = {name: value for name, value in now.items() if value != self._sent[name]}
        self._sent = now
        if "console" in changes:
            changes["console"] = self._replacements(now["console"])
        while self._seeded:
            name, read_state = self._seeded.popitem()
            changes[name] = read_state()
        return changes

    def _notice_seeding(self, generator: ModuleType, read_state: Callable[[], Any]) -> None:
        """Comparing states would miss a seed that is set twice, to see that the program repeats itself."""

        def seed(original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
            original(*arguments, **keywords)
            self._seeded[generator.__name__] = read_state

        vars(generator)["seed"] = partial(seed, generator.seed)

    def _replacements(self, console: dict[str, Any]) -> dict[str, Callable[..., Any]]:
        """One function for each part of the console that the tests have replaced."""
        return {
            name: getattr(value, _METHODS[name]) if name in _METHODS else value
            for name, value in console.items()
            if value is not self._own_console[name]
        }


class Follower:
    """Repeats those changes in the program's process."""

    def __init__(self) -> None:
        self._own_console = _console()

    def apply(self, changes: dict[str, Any]) -> None:
        for name, value in changes.items():
            match name:
                case "console":
                    self._redirect(value)
                case "folder":
                    os.chdir(value)
                case "environment":
                    os.environ.clear()
                    os.environ.update(value)
                case "random":
                    random.setstate(value)
                case "numpy.random":
                    import_module(name).set_state(value)

    def _redirect(self, functions: dict[str, Callable[..., Any]]) -> None:
        """Use the tests' replacements, and restore the rest of the console."""
        streams = {name: _Stream(function) for name, function in functions.items() if name in _METHODS}
        for name, value in (self._own_console | functions | streams).items():
            setattr(_OWNERS[name], name, value)


def _console() -> dict[str, Any]:
    return {name: getattr(owner, name) for name, owner in _OWNERS.items()}


class _Stream(io.TextIOBase):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def write(self, text: str) -> int:
        self._function(text)
        return len(text)

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return str(self._function(size))

    def read(self, size: int | None = -1) -> str:
        return "".join(self) if size is None or size < 0 else self.readline(size)
