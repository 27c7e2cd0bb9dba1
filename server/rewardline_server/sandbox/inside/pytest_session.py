"""Test functions and classes, run by pytest. The fork server starts the session once, and each child inherits it."""

import asyncio
import os
import sys
import unittest
from itertools import pairwise
from pathlib import Path
from types import CoroutineType, ModuleType
from typing import Any

import pytest

from rewardline_server.sandbox.inside.remote_program import MODULE, BrokenTests
from rewardline_server.sandbox.inside.tester import FILE, CannotCollect, Skipped

_UNUSED_PLUGINS = (
    "cacheprovider doctest faulthandler junitxml stepwise threadexception unraisableexception warnings"
)


class PytestSession:
    """Also a pytest plug-in: the methods named `pytest_...` are its hooks."""

    def __init__(self, scratch: str) -> None:
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        arguments = [
            *("-c", os.devnull, f"--rootdir={scratch}", f"--basetemp={scratch}/tmp", "--noconftest"),
            *("--capture=no", "--assert=plain", "-o", "python_classes=*", "-pno:terminal"),
            *(f"-pno:{name}" for name in _UNUSED_PLUGINS.split()),
            scratch,
        ]
        config = pytest.Config.fromdictargs({}, arguments)
        config.pluginmanager.register(self)
        config.hook.pytest_configure.call_historic(kwargs={"config": config})
        self._session = pytest.Session.from_config(config)
        config.hook.pytest_sessionstart(session=self._session)
        self._path = Path(scratch, FILE)
        self._collections = 0
        self._seen: set[tuple[Any, Any]] = set()
        self._cases: dict[str, list[Any]] = {}
        self._following: dict[Any, Any] = {}
        self._errors: list[BaseException] = []
        self._candidate: Any = None
        # A file that ends by starting a runner would otherwise exit, having found no tests.
        pytest.main = unittest.main = lambda *_, **__: 0  # type: ignore[assignment]

    def collect(
        self, names: dict[str, Any], functions: list[str], helpers: list[str], candidate: Any
    ) -> None:
        """Find the cases of each of `functions`, such as `TestA.test_b`. One that has none is an error."""
        self._candidate, self._collections = candidate, self._collections + 1
        module = ModuleType(MODULE)
        vars(module).update(
            {name: value for name, value in names.items() if not _is_imported_test(name, value)}
        )
        node = pytest.Module.from_parent(self._session, path=self._path, nodeid=f"{self._collections}/{FILE}")
        node.obj = module
        items = [item for item in self._items(node) if not _is_mixin(item.cls)]
        items = [item for item in items if (item.cls, item.function) not in self._seen]
        self._seen.update((item.cls, item.function) for item in items)

        cases: dict[str, list[Any]] = {name: [] for name in functions}
        for item in items:
            if (name := _defined_name(item)) in cases:
                cases[name].append(item)
            elif name not in helpers and getattr(item.function, "__module__", None) == MODULE:
                cases.setdefault(functions[0] if functions else name, []).append(item)  # it was generated
        for name, found in cases.items():
            if not found:
                raise BrokenTests(f"the tests define {name}, but pytest would not run it")
        self._cases = {
            name: [item for item in found if not _is_expected_to_fail(item)] for name, found in cases.items()
        }
        self._following = dict(pairwise(item for found in self._cases.values() for item in found))

    def run(self, name: str) -> None:
        """Run every case of one function, and raise the first error."""
        errors = [self._run_case(item) for item in self._cases[name]]
        if failures := [error for error in errors if error and not isinstance(error, Skipped)]:
            raise failures[0]
        if all(errors):
            raise Skipped

    def run_all(self) -> None:
        skipped = 0
        for name in self._cases:
            try:
                self.run(name)
            except Skipped:
                skipped += 1
        if self._cases and skipped == len(self._cases):
            raise Skipped

    def _items(self, collector: Any) -> list[Any]:
        try:
            children = list(collector.collect())
        except (Exception, pytest.fail.Exception) as error:
            raise CannotCollect(f"pytest cannot collect the tests: {str(error)[:200]}") from None
        return [
            item
            for each in children
            for item in ([each] if isinstance(each, pytest.Item) else self._items(each))
        ]

    def _run_case(self, item: Any) -> BaseException | None:
        self._errors = []
        item.ihook.pytest_runtest_protocol(item=item, nextitem=self._following.get(item))
        match self._errors:
            case []:
                return None
            case [pytest.skip.Exception() | unittest.SkipTest()] if _may_be_skipped(item):
                return Skipped()
            case [pytest.FixtureLookupError(argname=name), *_]:
                return BrokenTests(f"{item.name} needs the fixture {name!r}, which is not defined")
            case [pytest.fail.Exception() as failure, *_]:
                return AssertionError(failure.msg).with_traceback(failure.__traceback__)
        return self._errors[0]

    @pytest.fixture
    def candidate(self) -> Any:
        """The entry point, for tests in HumanEval's style."""
        if self._candidate is None:
            raise BrokenTests("a test takes `candidate`, but the answer has no entry_point")
        return self._candidate

    def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool:
        """Unlike pytest's own, it runs an `async def`, and fails a test that returns `False`."""
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        result = pyfuncitem.obj(**arguments)
        if isinstance(result, CoroutineType):
            result = asyncio.run(result)
        assert result is not False, "the test returned False"
        return True

    def pytest_runtest_makereport(self, item: Any, call: Any) -> pytest.TestReport:
        """Keep the error, and spare pytest the slow work of formatting it."""
        if call.excinfo:
            self._errors.append(call.excinfo.value)
        outcome: Any = "failed" if call.excinfo else "passed"
        return pytest.TestReport(item.nodeid, (FILE, None, item.name), {}, outcome, None, call.when)

    def pytest_runtest_setup(self, item: Any) -> None:
        # A plain TestCase would call an `async def`, never await it, and report a pass.
        is_plain_case = item.cls and issubclass(item.cls, unittest.TestCase)
        is_async_case = item.cls and issubclass(item.cls, unittest.IsolatedAsyncioTestCase)
        if is_plain_case and not is_async_case and asyncio.iscoroutinefunction(item.function):
            raise BrokenTests(f"{item.name} is async, so its class must be an IsolatedAsyncioTestCase")


def _is_imported_test(name: str, value: Any) -> bool:
    """Whether a library's function is only named like a test, as in `from heapq import merge as test_merge`."""
    return name.startswith("test") and getattr(value, "__module__", MODULE) in sys.stdlib_module_names


def _is_mixin(cls: type | None) -> bool:
    """A class that pytest would pass over by its name, and whose tests its subclasses run."""
    if cls is None or cls.__name__.startswith("Test") or issubclass(cls, unittest.TestCase):
        return False
    return bool(cls.__subclasses__())


def _defined_name(item: Any) -> str:
    """With the class that holds the `def`, which may be a base of the class that runs it."""
    name: str = item.originalname
    owner = next((base for base in item.cls.__mro__ if name in vars(base)), None) if item.cls else None
    return f"{owner.__qualname__}.{name}" if owner else name


def _is_expected_to_fail(item: Any) -> bool:
    return bool(
        item.get_closest_marker("xfail") or getattr(item.function, "__unittest_expecting_failure__", False)
    )


def _may_be_skipped(item: Any) -> bool:
    """Only a decorator can excuse a test. A skip in the middle of one could be the program's doing."""
    marked = item.get_closest_marker("skip") or item.get_closest_marker("skipif")
    return bool(marked) or any(
        getattr(each, "__unittest_skip__", False) for each in (item.function, item.cls)
    )
