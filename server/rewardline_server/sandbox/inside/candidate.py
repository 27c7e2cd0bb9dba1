"""The process of the program under test. It is never told what is expected of it."""

import atexit
import gc
import os
import select
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from rewardline_server.sandbox.inside import prelude, process_state
from rewardline_server.sandbox.inside.link import Disconnected, Link

FILE = "program.py"
OUT_OF_MEMORY = 99
"""An exit code. Faking it changes only the name of the failure."""


def load(program: dict[str, Any], module: ModuleType) -> None:
    """Run a `Program`, given as its fields, in `module`."""
    module.__file__, sys.argv[:] = FILE, (FILE, *program["arguments"])
    if program["prelude"]:
        prelude.provide(program["source"])
    for source in filter(None, (program["preamble"], program["source"])):
        exec(compile(source, FILE, "exec", dont_inherit=True), vars(module))


def run_script(program: dict[str, Any], graded: bool) -> int:
    """Run as `python program.py` would, and return the exit code."""
    sys.modules["__main__"] = module = ModuleType("__main__")
    code = 0
    try:
        load(program, module)
    except SystemExit as stop:
        code = _exit_code(stop)
    except BaseException as error:
        if graded:
            return _report(error)
        _print_traceback(error, program["source"])
        code = 1
    if threading := sys.modules.get("threading"):
        threading._shutdown()  # waits for the program's threads
    atexit._run_exitfuncs()
    _flush()
    vars(module).clear()  # files that the program left open are flushed as they are collected
    gc.collect()
    return code


class _CallServer(Link):
    def __init__(self, descriptor: int, module: ModuleType) -> None:
        super().__init__(descriptor, trusts_peer=True)
        self._names, self._state = vars(module), process_state.Follower()

    def perform(self, operation: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if operation == "look_up":
            return [self._names[name] for name in arguments if name in self._names]
        if operation == "follow":
            return self._state.apply(keywords)
        return super().perform(operation, arguments, keywords)


def serve_calls(program: dict[str, Any], descriptor: int, shares_folder: bool) -> int:
    """Import the program, and answer the tests' calls until they end."""
    if shares_folder:  # a test that fails before it uses the program is broken, so none may be sabotaged
        select.select([descriptor], [], [])
    sys.modules["program"] = module = ModuleType("program")
    try:
        load(program, module)
        _CallServer(descriptor, module).serve()
    except Disconnected:
        return 0
    except BaseException as error:
        return _report(error)


def _exit_code(stop: SystemExit) -> int:
    if stop.code is None or isinstance(stop.code, int):
        return (stop.code or 0) & 0xFF
    print(stop.code, file=sys.stderr)
    return 1


def _report(error: BaseException) -> int:
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    with suppress(Exception):
        os.write(2, f"\n{type(error).__name__}: {str(error)[:200]}".encode(errors="replace"))
    return 1


def _print_traceback(error: BaseException, source: str) -> None:
    """Print the traceback as Python would, without the sandbox's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != FILE:
        frames = frames.tb_next
    import_module("linecache").cache[FILE] = (len(source), None, source.splitlines(keepends=True), FILE)
    import_module("traceback").print_exception(type(error), error, frames)


def _flush() -> None:
    for stream in (sys.stdout, sys.__stdout__, sys.__stderr__):
        if stream and not getattr(stream, "closed", False):
            stream.flush()
