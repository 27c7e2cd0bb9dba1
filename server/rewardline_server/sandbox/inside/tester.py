"""The process that runs the tests. It holds the expected values and, unless it is shared, none of the program."""

import _socket
import builtins
import collections
import math
import os
import reprlib
import resource
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import CodeType, CoroutineType, ModuleType
from typing import Any, NoReturn

from rewardline_server.sandbox.inside import candidate, nodes, prelude, wire
from rewardline_server.sandbox.inside.link import Handle
from rewardline_server.sandbox.inside.remote_program import MODULE, BrokenTests, Builtins, RemoteProgram

FILE = "tests.py"
_SPARE_KILOBYTES = 8 << 10
_LEETCODE_NAMES = nodes.HELPERS | {
    name: getattr(collections, name) for name in ("Counter", "defaultdict", "deque")
}


class Skipped(Exception):
    """The tests' author has marked this one as not to be run."""


class CannotCollect(BrokenTests):
    """The tests' fault, unless a value of the program's had a part in it."""


def serve(job: dict[str, Any], control: int, peer: int, pytest: Any) -> NoReturn:
    """Serve one sample, and then any other that the supervisor sends with a connection to its program."""
    connection, recursion_limit = _socket.socket(fileno=control), sys.getrecursionlimit()
    sys.modules[MODULE] = sys.modules["solution"] = ModuleType(MODULE)
    modules, kilobytes = len(sys.modules), _peak_kilobytes()

    def report(fields: dict[str, Any]) -> None:
        is_unchanged = len(sys.modules) == modules and _peak_kilobytes() < kilobytes + _SPARE_KILOBYTES
        wire.send(control, fields | {"reusable": is_unchanged})

    while True:
        _serve_sample(job, control, peer, pytest, report)
        os.close(peer)
        sys.setrecursionlimit(recursion_limit)
        _, (peer,) = wire.receive_descriptors(connection, 1)
        job = wire.receive_trusted(control)


def _serve_sample(
    job: dict[str, Any], control: int, peer: int, pytest: Any, report: Callable[[dict[str, Any]], None]
) -> None:
    """Prepare, and then run each test that the supervisor sends. Every step gets a report."""
    program = None if job["program"] else RemoteProgram(peer, job["follow"])
    tests = _Tests(job, program, pytest)
    report(_attempt(tests.prepare, program))
    steps: dict[str, Callable[..., None]] = {
        "source": tests.run_source,
        "function": tests.run_function,
        "call": tests.run_call,
    }
    while message := wire.receive_trusted(control):
        kind, *arguments = message
        report(_attempt(partial(steps[kind], *arguments), program))


def _peak_kilobytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class _Tests:
    def __init__(self, job: dict[str, Any], program: RemoteProgram | None, pytest: Any) -> None:
        self._job, self._program, self._pytest = job, program, pytest
        sys.modules[MODULE] = self._module = ModuleType(MODULE)
        self._names = vars(self._module)
        self._entry: Any = None
        self._shared_names: dict[str, Any] = {}

    def prepare(self) -> None:
        job = self._job
        for name in job["imports"]:
            try:
                import_module(name)
            except (ImportError, PermissionError):
                raise BrokenTests(f"the tests import {name!r}, which the config's `packages` lack") from None
        if self._program:
            self._connect(self._program)
        else:
            self._load_program_here()
        for code in job["setup"]:
            try:
                exec(code, self._names)
            except Exception as error:
                if self._program and not self._program.calls:
                    raise BrokenTests(f"`setup` fails: {error!r:.200}") from None
                raise
        if job["entry_point"]:
            self._find_entry(job["entry_point"])
        if job["file"]:
            self._load(*job["file"])

    def run_source(self, *source: Any) -> None:
        self._load(*source)
        if self._pytest:
            self._pytest.run_all()

    def run_function(self, name: str) -> None:
        self._pytest.run(name)

    def run_call(self, readings: list[list[Any]], accepted: list[Any]) -> None:
        """One of the `readings` of the arguments must give one of the `accepted` results."""
        for arguments in readings:
            try:
                returned = self._entry(*arguments)
            except Exception:
                if arguments is readings[-1]:
                    raise
                continue
            if any(_matches(expected, returned, self._job["tolerance"]) for expected in accepted):
                return
        raise _WrongResult(
            "returned an object" if isinstance(returned, Handle) else f"returned {_show(returned)}"
        )

    def _connect(self, program: RemoteProgram) -> None:
        names = Builtins(program, self._job["dotted_names"])
        if self._job["leetcode"]:
            names.update(_LEETCODE_NAMES)
            sys.setrecursionlimit(prelude.RECURSION_LIMIT)
        names.pop(self._job["entry_point"], None)
        self._names.update(__builtins__=names, __file__=FILE)
        sys.modules["solution"] = program.as_module("solution")

    def _load_program_here(self) -> None:
        """Program and tests are one module, so that a patch reaches both under any of its names."""
        sys.modules["solution"] = sys.modules["__main__"] = self._module
        prelude.provide(" ".join(f"{name}." for name in self._job["dotted_names"]))
        if self._job["leetcode"]:
            vars(builtins).update(_LEETCODE_NAMES | nodes.CLASSES)
        candidate.load(self._job["program"], self._module)
        self._shared_names = dict(self._names)

    def _look_up(self, name: str) -> list[Any]:
        if self._program:
            return self._program.look_up(name)
        return [self._shared_names[name]] if name in self._shared_names else []

    def _find_entry(self, name: str) -> None:
        if not name.isidentifier():  # an expression, such as `Solution().twoSum`
            self._entry = eval(name, self._names)
            return
        found = self._look_up(name)
        if not found and (solution := self._look_up("Solution")):
            found = [getattr(solution[0](), name)]
        if not found:
            raise NameError(f"the program does not define {name!r}")
        self._entry = self._names[name] = found[0]  # `setup` may hold the prompt's stub

    def _load(self, code: CodeType, calls_check: bool, functions: list[str], helpers: list[str]) -> None:
        exec(code, self._names)
        if calls_check:
            self._run_check(self._names["check"])
        if self._pytest:
            own = {
                name: value for name, value in self._names.items() if not self._is_the_programs(name, value)
            }
            self._pytest.collect(own, functions, helpers, self._entry)

    def _is_the_programs(self, name: str, value: Any) -> bool:
        return type(value) is Handle or (name in self._shared_names and self._shared_names[name] is value)

    def _run_check(self, check: Any) -> None:
        takes_candidate = check.__code__.co_argcount > len(check.__defaults__ or ())
        if takes_candidate and not self._job["entry_point"]:
            raise BrokenTests("the tests define check(candidate), but the answer has no entry_point")
        result = check(self._entry) if takes_candidate else check()
        if isinstance(result, CoroutineType):
            result = import_module("asyncio").run(result)
        assert result is not False, "check returned False"


class _WrongResult(Exception):
    pass


def _attempt(step: Callable[[], None], program: RemoteProgram | None) -> dict[str, Any]:
    """The fields of the supervisor's `Report`."""
    if program:
        program.last_returned = []
    report: dict[str, Any] = {"verdict": "passed"}
    try:
        step()
    except BaseException as error:
        verdict, message = _judge(error, program)
        report = {"verdict": verdict, "message": message, "line": _failing_line(error)}
    if not program:
        return report
    if program.unusable:
        message = f"the tests pass a {program.unusable} to the program, which needs `shared_process: true`"
        return {"verdict": "invalid", "message": message}
    if program.fault:
        return {"verdict": "disconnected", "message": program.fault}
    return report | {"contacted": program.calls > 0, "used": program.was_used}


def _judge(error: BaseException, program: RemoteProgram | None) -> tuple[str, str]:
    match error:
        case CannotCollect() if program and program.was_used:
            return "exception", str(error)
        case BrokenTests():
            return "invalid", str(error)
        case Skipped():  # but a program must not get out of a test by what it defines
            return ("not run" if program and program.could_cause_a_skip else "skipped"), ""
        case SystemExit():
            return "exception", f"the tests exited with {_show(error.code)}"
        case MemoryError():
            return "memory", ""
        case _WrongResult():
            return "wrong", f"AssertionError: {error}"
        case AssertionError(args=()) if program and program.last_returned:
            return "wrong", f"AssertionError: the last call returned {_show(program.last_returned[0])}"
    plain = all(isinstance(each, str | int | float) for each in error.args)
    message = f"{type(error).__name__}: {str(error)[:200] if plain else ''}".rstrip(": ")
    return ("wrong" if isinstance(error, AssertionError) else "exception"), message


def _failing_line(error: BaseException) -> int:
    line, frames = 0, error.__traceback__
    while frames:
        if frames.tb_frame.f_code.co_filename == FILE:
            line = frames.tb_lineno
        frames = frames.tb_next
    return line


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxlist, self.maxtuple, self.maxstring, self.maxother = 3, 20, 20, 200, 200

    def repr_Handle(self, value: Handle, level: int) -> str:
        return "<object>"  # its own `repr` would run the program again


def _show(value: Any) -> str:
    return _Brief().repr(value)[:200]


def _matches(expected: Any, value: Any, tolerance: float | None) -> bool:
    """Equality with an expected value that came as JSON, which has no tuples and only text for keys."""
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if isinstance(expected, list) and isinstance(value, list | tuple):
        return expected == value or (
            len(expected) == len(value)
            and all(_matches(*pair, tolerance) for pair in zip(expected, value, strict=True))
        )
    if isinstance(expected, dict) and isinstance(value, dict):
        items = {str(key): item for key, item in value.items()}
        return len(value) == len(expected) and all(
            str(key) in items and _matches(item, items[str(key)], tolerance) for key, item in expected.items()
        )
    if tolerance and isinstance(expected, float) and isinstance(value, int | float):
        return math.isclose(expected, value, rel_tol=tolerance, abs_tol=tolerance)
    return bool(expected == value)
