"""The process that runs the tests. It holds the expected values, and none of the candidate's code."""

import builtins
import math
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial, wraps
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any

from rewardline_server.sandbox.inside import wire
from rewardline_server.sandbox.inside.link import Handle, Link, Severed

MODULE = "tests"
# Names that tests use without importing them, counting on the solution to have done so.
_USUAL_IMPORTS = {
    "isclose": "math",
    "inf": "math",
    "deepcopy": "copy",
    **dict.fromkeys(("Any", "Dict", "List", "Optional", "Set", "Tuple"), "typing"),
}


class _Guarded(Link):
    """The candidate may use the objects that the tests hand it, but not reach through them to the tests."""

    def perform(self, operation: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        target = arguments[0]
        allowed = operation in ("call", "iter", "next", "len", "bool", "isinstance") or (
            type(target).__module__ == MODULE
            and not (operation.endswith("attr") and arguments[1].startswith("_"))
        )
        if not (allowed and id(target) in self._exported):
            raise AttributeError("this is not available to the program")
        return super().perform(operation, arguments, keywords)


class _Fallback(dict[str, Any]):
    """The tests' builtins. Only a name that is neither theirs nor Python's is asked of the candidate."""

    def __init__(self, link: Link, source: str) -> None:
        super().__init__(vars(builtins))
        self._link, self._source = link, source

    def __missing__(self, name: str) -> Any:
        module = "numpy" if name == "np" else name
        if (module in sys.stdlib_module_names or module == "numpy") and re.search(
            rf"\b{name}\s*\.", self._source
        ):
            return import_module(module)
        if name in _USUAL_IMPORTS:
            return getattr(import_module(_USUAL_IMPORTS[name]), name)
        if not (found := self._link.ask("look_up", (name,))):
            raise KeyError(name)
        return found[0]


class _Namespace(dict[str, Any]):
    """Notes which of the test functions defined here have not been called."""

    def __init__(self, builtin_names: _Fallback) -> None:
        super().__init__(__name__=MODULE, __builtins__=builtin_names)
        self.uncalled: dict[str, Any] = {}

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(value, FunctionType) and (name == "check" or name.startswith("test")):
            function = self.uncalled[name] = value

            @wraps(function)
            def value(*arguments: Any, **keywords: Any) -> Any:
                self.uncalled.pop(name, None)
                return function(*arguments, **keywords)

        super().__setitem__(name, value)


class _Suite:
    def __init__(self, job: dict[str, Any], link: Link) -> None:
        self._job, self._link = job, link
        self._names = _Namespace(_Fallback(link, "\n".join([job["setup"], *job["sources"]])))
        self._entry: Any = None
        self._setup = _compile(job["setup"])
        self.tests: list[Callable[[], None]] = [
            *(partial(self._run_source, _compile(source)) for source in job["sources"]),
            *(partial(self._run_case, *case) for case in job["cases"]),
        ]

    def prepare(self) -> None:
        name = self._job["entry_point"]
        if name and name.isidentifier():
            found = self._link.ask("look_up", (name,))
            if not found and (solution := self._link.ask("look_up", ("Solution",))):  # as on LeetCode
                found = [getattr(solution[0](), name)]
            if not found:
                raise NameError(f"the program does not define {name!r}")
            self._entry = self._names[name] = found[0]
        calls = self._link.calls
        try:
            exec(self._setup, self._names)
        except Exception as error:
            if self.is_untouched_since(calls):
                raise _BrokenTests(f"`setup` fails: {error!r:.200}") from None
            raise
        self._names.uncalled.clear()
        if name and name.isidentifier():
            dict.__setitem__(self._names, name, self._entry)  # `setup` may hold the prompt's stub
        elif name:
            self._entry = eval(name, self._names)

    def is_untouched_since(self, calls: int) -> bool:
        """Whether the program can have had no part in what happened. An entry point that is data could."""
        return self._link.calls == calls and (not self._job["entry_point"] or isinstance(self._entry, Handle))

    def _run_source(self, code: CodeType) -> None:
        exec(code, self._names)
        uncalled = self._names.uncalled
        for name in sorted(uncalled, key=lambda name: name == "check"):  # a `test_` function may call `check`
            if function := uncalled.pop(name, None):
                required = function.__code__.co_argcount - len(function.__defaults__ or ())
                if required == 0:
                    function()
                elif name == "check" and not self._job["entry_point"]:
                    raise _BrokenTests("the tests define check(candidate), but the answer has no entry_point")
                elif name == "check":
                    function(self._entry)
        if unittest := sys.modules.get("unittest"):
            for case in _unittest_cases(unittest, self._names):
                case.debug()

    def _run_case(self, arguments: list[Any], accepted: list[Any]) -> None:
        returned = self._entry(*arguments)
        if not any(_matches(expected, returned, self._job["tolerance"]) for expected in accepted):
            raise AssertionError(
                "returned an object" if isinstance(returned, Handle) else f"returned {returned!r:.200}"
            )


class _BrokenTests(Exception):
    pass


def run_tests(job: dict[str, Any], control: int, descriptor: int) -> None:
    """Report `[verdict, message]` to the supervisor for each test from `job["first"]` on."""
    link = _Guarded(descriptor)
    try:
        suite = _Suite(job, link)
    except _BrokenTests as error:
        return wire.send(control, ["invalid", str(error)])
    verdict = _attempt(suite.prepare, link)
    if verdict[0] != "passed":
        return wire.send(control, ["unprepared", *verdict])
    calls = link.calls if job["entry_point"] else 0
    for number, test in enumerate(suite.tests[job["first"] :], job["first"] + 1):
        verdict = _attempt(test, link)
        if number == len(suite.tests) and not job["first"] and suite.is_untouched_since(calls):
            verdict = [
                "invalid",
                "the tests never use the program; is its name a builtin's, with no entry_point?",
            ]
        wire.send(control, verdict)
        if link.fault:
            break
    return None


def _attempt(action: Callable[[], None], link: Link) -> list[str]:
    try:
        action()
        verdict = ["passed", ""]
    except _BrokenTests as error:
        verdict = ["invalid", str(error)]
    except SystemExit as stop:  # as after unittest.main(), which would have found no tests here
        verdict = ["exception", f"the tests exited with {stop.code!r:.50}"]
    except MemoryError:
        verdict = ["memory", ""]
    except (Exception, Severed) as error:
        kind = "wrong" if isinstance(error, AssertionError) else "exception"
        plain = all(isinstance(each, str | int | float) for each in error.args)
        verdict = [kind, f"{type(error).__name__}: {str(error)[:200] if plain else ''}".rstrip(": ")]
    if link.fault:
        return ["severed", link.fault]
    return verdict


def _compile(source: str) -> CodeType:
    try:
        return compile(source, "tests.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise _BrokenTests(f"the tests are not valid Python: {error}") from None


def _unittest_cases(unittest: Any, names: dict[str, Any]) -> Iterator[Any]:
    for name, value in list(names.items()):
        if isinstance(value, type) and issubclass(value, unittest.TestCase) and value.__module__ == MODULE:
            del names[name]
            value.setUpClass()  # type: ignore[attr-defined]
            yield from unittest.defaultTestLoader.loadTestsFromTestCase(value)


def _matches(expected: Any, value: Any, tolerance: float | None) -> bool:
    """Equality with an expected value that came as JSON, which has no tuples and only text for keys."""
    if isinstance(expected, list) and isinstance(value, list | tuple):
        return len(expected) == len(value) and all(
            _matches(*pair, tolerance) for pair in zip(expected, value, strict=True)
        )
    if isinstance(expected, dict) and isinstance(value, dict):
        items = {str(key): item for key, item in value.items()}
        return len(value) == len(expected) and all(
            key in items and _matches(expected[key], items[key], tolerance) for key in expected
        )
    if tolerance and isinstance(expected, float) and isinstance(value, int | float):
        return math.isclose(expected, value, rel_tol=tolerance, abs_tol=tolerance)
    return bool(expected == value)
