"""The process of the program under test. It is never told what is expected of it."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

from rewardline_server.sandbox.inside.link import Link, Severed

OUT_OF_MEMORY = 99
"""An exit code. Faking it changes only the name of the failure."""


def run_script(source: str) -> int:
    """Run as `python program.py` would, and return the exit code."""
    sys.modules["__main__"] = module = ModuleType("__main__")
    code = 0
    try:
        _execute(source, module)
    except SystemExit as stop:
        code = 0 if stop.code in (None, 0) else 1
    except BaseException as error:
        return _report(error)
    if threading := sys.modules.get("threading"):
        threading._shutdown()  # waits for the program's threads
    atexit._run_exitfuncs()
    _flush()
    vars(module).clear()  # files that the program left open are flushed as they are collected
    gc.collect()
    return code


class _Program(Link):
    def __init__(self, descriptor: int, module: ModuleType) -> None:
        super().__init__(descriptor)
        self._names = vars(module)

    def perform(self, operation: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if operation == "look_up":
            return [self._names[name] for name in arguments if name in self._names]
        return super().perform(operation, arguments, keywords)


def serve_calls(source: str, descriptor: int) -> int:
    """Import the program, and answer the tests' calls until they end."""
    sys.modules["program"] = module = ModuleType("program")
    try:
        _execute(source, module)
        _Program(descriptor, module).serve()
    except Severed:
        return 0
    except BaseException as error:
        return _report(error)


def _execute(source: str, module: ModuleType) -> None:
    module.__file__ = sys.argv[0] = "program.py"
    exec(compile(source, "program.py", "exec", dont_inherit=True), vars(module))


def _report(error: BaseException) -> int:
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    with suppress(Exception):
        os.write(2, f"\n{type(error).__name__}: {str(error)[:200]}".encode(errors="replace"))
    return 1


def _flush() -> None:
    for stream in (sys.stdout, sys.__stdout__):
        if stream and not getattr(stream, "closed", False):
            stream.flush()
