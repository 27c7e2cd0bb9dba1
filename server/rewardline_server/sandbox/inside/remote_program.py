"""The program as the tests see it from their own process."""

import builtins
import io
import sys
from collections.abc import Collection, Iterator, Sequence
from enum import Enum
from importlib import import_module
from types import CoroutineType, ModuleType, SimpleNamespace
from typing import Any

from rewardline_server.sandbox.inside import nodes, plain_data, process_state
from rewardline_server.sandbox.inside.link import Handle, Link

MODULE = "tests"
# Names that tests use without importing them, counting on the solution to have done so.
_USUAL_IMPORTS = {
    "isclose": "math",
    "inf": "math",
    "deepcopy": "copy",
    **dict.fromkeys(("Any", "Dict", "List", "Optional", "Set", "Tuple"), "typing"),
}
_FILE_ATTRIBUTES = (
    "name closed read readline readlines write writelines seek tell flush close getvalue".split()
)

_DATABASE_ATTRIBUTES = (
    "cursor connection execute executemany executescript fetchone fetchmany fetchall commit rollback close "
    "description rowcount lastrowid total_changes keys"
).split()


class BrokenTests(BaseException):
    """No program could pass. It is no `Exception`, so that the tests do not catch it."""


class RemoteProgram(Link):
    """The program may use the objects that the tests hand it, but not reach through them to the tests."""

    def __init__(self, descriptor: int, follow: Sequence[str]) -> None:
        super().__init__(descriptor, trusts_peer=False)
        self._state = process_state.Leader(follow)
        self.was_used = False
        """The tests have done more than import its functions."""
        self.could_cause_a_skip = False
        """It has lacked a name or given data, which `skipif` or `parametrize` may have read."""
        self.last_returned: list[Any] = []
        self.unusable = ""
        """The class of an object that the tests have passed, and that no program could use."""

    def look_up(self, name: str) -> list[Any]:
        """The program's value of `name`, as a list of one or none."""
        found = super().ask("look_up", (name,))
        if type(found) is not list or not found:
            self.could_cause_a_skip = True
            return []
        self.was_used |= not isinstance(found[0], Handle)
        self.could_cause_a_skip |= not isinstance(found[0], Handle | type)
        return found

    def ask(self, operation: str, arguments: tuple[Any, ...], keywords: dict[str, Any] | None = None) -> Any:
        self.was_used = True
        if changes := self._state.changes():
            super().ask("follow", (), changes)
        result = super().ask(operation, arguments, keywords)
        if operation == "call":
            self.last_returned = [result]
        return result

    def perform(self, operation: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        target = arguments[0]
        attribute = arguments[1] if operation.endswith("attr") else ""
        if not (id(target) in self._exported and _is_allowed(operation, target, attribute)):
            raise AttributeError("this is not available to the program")
        if attribute == "__dict__":
            return {name: value for name, value in vars(target).items() if not name.startswith("_")}
        return super().perform(operation, arguments, keywords)

    def _encode_argument(self, value: Any) -> Any:
        """Only what the tests pass unasked can make them invalid, so a program cannot bring that about."""

        def export(each: Any) -> Any:
            if id(each) not in self._exported and id(each) not in self._numbers and not _is_usable(each):
                self.unusable = self.unusable or type(each).__qualname__
            return self._export(each)

        return plain_data.encode(value, export)

    def as_module(self, name: str) -> ModuleType:
        """Serve `from solution import f`. `import *` brings nothing, or the program could replace `abs`."""

        def attribute(name: str) -> Any:
            if name.startswith("__") or not (found := self.look_up(name)):
                raise AttributeError(f"the program does not define {name!r}")
            return found[0]

        module = ModuleType(name)
        vars(module).update(__getattr__=attribute, __all__=[])
        return module


class Builtins(dict[str, Any]):
    """The tests' builtins. Only a name that is neither theirs nor Python's is asked of the program."""

    def __init__(self, program: RemoteProgram, dotted_names: Collection[str]) -> None:
        super().__init__(vars(builtins))
        self._program, self._dotted_names = program, dotted_names

    def __missing__(self, name: str) -> Any:
        module = "numpy" if name == "np" else name
        if name in self._dotted_names and (module in sys.stdlib_module_names or module == "numpy"):
            return import_module(module)
        if name in _USUAL_IMPORTS:
            return getattr(import_module(_USUAL_IMPORTS[name]), name)
        if found := self._program.look_up(name):
            self._program.was_used = True
            return found[0]
        return nodes.CLASSES[name]  # Python turns a KeyError into a NameError


def _is_usable(value: Any) -> bool:
    """Whether `_is_allowed` lets a program do what is usually done with such an object."""
    kind = type(value)
    if kind is object or kind in nodes.CLASSES.values() or callable(value):
        return True
    is_known = kind.__module__ in (MODULE, "tempfile", "sqlite3", "unittest.mock")
    return is_known or isinstance(value, Iterator | CoroutineType | Enum | SimpleNamespace)


def _is_allowed(operation: str, target: Any, attribute: str) -> bool:
    """Whether the program may do this to an object that the tests have handed it."""
    if operation in ("call", "iter", "next", "len", "bool", "isinstance"):
        return True
    if operation == "getattr" and attribute in ("__name__", "__doc__"):
        return True
    if type(target).__module__ == MODULE or type(target) is SimpleNamespace:
        return not attribute.startswith("_") or (operation == "getattr" and attribute == "__dict__")
    if attribute.startswith("_"):
        return False
    if type(target).__module__ == "sqlite3":
        is_read = operation == "getattr" and attribute in _DATABASE_ATTRIBUTES
        return is_read or operation in ("enter", "exit", "getitem")
    if isinstance(target, io.IOBase) or type(target).__module__ == "tempfile":
        return operation in ("enter", "exit") or (operation == "getattr" and attribute in _FILE_ATTRIBUTES)
    # A mock's own methods, such as `configure_mock`, could rewrite what it has recorded.
    is_mock = type(target).__module__ == "unittest.mock"
    return is_mock and operation == "getattr" and attribute not in (*dir(type(target)), "method_calls")
