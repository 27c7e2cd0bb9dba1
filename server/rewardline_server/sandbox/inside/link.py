"""Calls between the tests and the candidate. Data is copied; any other object stays put, behind a handle."""

import copy
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, EnumType, Flag
from functools import cache, partial
from importlib import import_module
from types import CoroutineType, FunctionType, GeneratorType, MethodType
from typing import Any, NoReturn

from rewardline_server.sandbox.inside import nodes, plain_data, replicas, wire

# Forwarded only between two handles: a plain operand could be the expected value, as in `f(x) - 0.5`.
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "matmul", "lt", "le", "gt", "ge")
_UNARY: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (iter, next, len, bool, str, repr, int, float, abs, reversed, operator.neg)
}
# An impostor would be asked to judge itself by these methods of `str` and `set`.
_JUDGING = ("startswith", "endswith", "issubset", "issuperset", "isdisjoint")
_FORWARDED = (Exception, SystemExit)
_SIMPLE = (str, int, float, bytes)
_NEVER_HANDLES = (*_SIMPLE, type, dict, list, tuple, set)
"""A handle may not pass for one of these. A `Counter`, for one, would show it the expected keys."""
_TEST_RUNNERS = ("unittest", "pytest", "_pytest", "pluggy", "bdb", "rewardline_server")
"""Their exceptions skip or end a test, so the program may not raise them."""
_BUILT_IN_CLASSES = {
    kind.__name__: kind for kind in (FunctionType, GeneratorType, enumerate, filter, map, zip)
}


class Disconnected(BaseException):
    """The other process has ended, or has sent something that is no message."""


class Handle:
    """An object of the other process. It equals no plain value, whatever its own `__eq__` would say."""

    __slots__ = ("__class_name", "__has_eq", "__link")

    def __init__(self, link: "Link", has_eq: bool, class_name: str) -> None:
        object.__setattr__(self, "_Handle__class_name", class_name)
        object.__setattr__(self, "_Handle__link", link)
        object.__setattr__(self, "_Handle__has_eq", has_eq)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Lets `isinstance` see the object's class, if this process has imported the same one."""
        kind = _loaded_class(self.__class_name)
        return kind if kind and not issubclass(kind, _NEVER_HANDLES) else Handle

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """A function binds as a method, as one that a decorator returns must."""
        return MethodType(self, instance) if instance is not None and isinstance(self, FunctionType) else self

    def _ask(self, operation: str, *arguments: Any, **keywords: Any) -> Any:
        return self.__link.ask(operation, (self, *arguments), keywords)

    def __getattr__(self, name: str) -> Any:
        if name in _JUDGING or (name.startswith("__") and name not in ("__name__", "__doc__", "__dict__")):
            raise AttributeError(name)
        return self._ask("getattr", name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._ask("setattr", name, value)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.__link.ask("call", (self, *arguments), keywords)

    def __getitem__(self, key: Any) -> Any:
        return self._ask("getitem", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._ask("setitem", key, value)

    def __delitem__(self, key: Any) -> None:
        self._ask("delitem", key)

    def __enter__(self) -> Any:
        return self._ask("enter")

    def __exit__(self, *error: Any) -> None:
        self._ask("exit")  # it is not shown the error, which it could suppress

    def __instancecheck__(self, instance: Any) -> bool:
        if hasattr(type(instance), "_fields"):  # the copy of a named tuple keeps only its class's name
            return bool(type(instance).__name__ == self.__name__)
        return type(instance) is Handle and self._ask("isinstance", instance) is True

    def __eq__(self, other: object) -> bool:
        """Objects whose class defines equality are equal if they hold equal, and some, data."""
        if self is other or type(other) is not Handle or not self.__has_eq:
            return self is other
        mine, theirs = self._ask("state"), other._ask("state")
        return bool(type(mine) is tuple and len(mine) == 2 and mine[1] and mine == theirs)

    def __hash__(self) -> int:
        return 0 if self.__has_eq else id(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return self._ask("deepcopy")


def _forward(name: str, binary: bool) -> None:
    def method(self: Handle, *others: Any) -> Any:
        return NotImplemented if binary and type(others[0]) is not Handle else self._ask(name, *others)

    setattr(Handle, f"__{name}__", method)


for _name in (*_UNARY, *_BINARY):
    _forward(_name, _name in _BINARY)


def _loaded_class(full_name: str) -> type | None:
    """This process's class of that name. Starter code defines its classes in both the program and the tests."""
    module, _, name = full_name.rpartition(".")
    owner = sys.modules.get("tests" if module == "program" else module)
    kind = (_BUILT_IN_CLASSES if module == "builtins" else getattr(owner, "__dict__", {})).get(name)
    return kind if issubclass(type(kind), type) else None


def _exception_class(full_name: str, base: Any) -> type:
    """A class for `except` to match: this process's own, or else a new one of the same name and ancestry."""
    kind = _loaded_class(full_name)
    packages = {each.__module__.partition(".")[0] for each in kind.__mro__} if kind else set()
    if kind and issubclass(kind, Exception) and packages.isdisjoint(_TEST_RUNNERS):
        return kind
    is_known = isinstance(base, type) and issubclass(base, Exception)
    return type(full_name.rpartition(".")[2], (base if is_known else Exception,), {})


def _describe_error(error: BaseException) -> tuple[type, tuple[Any, ...], dict[str, Any]]:
    arguments = error.args if all(isinstance(each, _SIMPLE) for each in error.args) else (str(error),)
    fields = vars(error) | (
        {"filename": error.filename} if isinstance(error, OSError) and error.filename else {}
    )
    return (
        type(error),
        arguments,
        {name: value for name, value in fields.items() if isinstance(value, _SIMPLE)},
    )


def _rebuild_error(kind: type[BaseException], arguments: tuple[Any, ...], fields: dict[str, Any]) -> Any:
    error = kind.__new__(kind, *arguments)
    error.args = arguments
    if kind.__module__ == "builtins":  # another class may take other arguments than it keeps
        with suppress(TypeError):
            kind.__init__(error, *arguments)
    for name, value in fields.items():
        if not name.startswith("_"):
            setattr(error, name, value)
    return error


def _state(value: Any) -> tuple[type, dict[str, Any]]:
    slots = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
    return type(value), getattr(value, "__dict__", None) or slots


@cache
def _event_loop() -> Any:
    return import_module("asyncio").new_event_loop()


async def _as_coroutine(run: Handle) -> Any:
    return run()


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **_UNARY,
    **{name: getattr(operator, name) for name in (*_BINARY, "call", "getitem", "setitem", "delitem")},
    "getattr": getattr,
    "setattr": setattr,
    "isinstance": lambda kind, instance: isinstance(instance, kind),
    "state": _state,
    "deepcopy": copy.deepcopy,
    "enter": lambda manager: manager.__enter__(),
    "exit": lambda manager: manager.__exit__(None, None, None),
}


class Link:
    """One end of the connection. While it waits for an answer, it answers the other end's calls."""

    def __init__(self, descriptor: int, trusts_peer: bool) -> None:
        self._descriptor, self._trusts_peer = descriptor, trusts_peer
        self._write = wire.send if trusts_peer else wire.send_trusted
        self._read = wire.receive_trusted if trusts_peer else wire.receive
        self._mirror = nodes.Mirror(trusts_peer)
        self._nodes_received: list[Any] = []
        self._exported: dict[int, Any] = {}
        self._imported: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        """Maps the `id` of each stand-in to its owner's number."""
        self.calls = 0
        self.fault: str | None = None
        """Why the link is disconnected. It is kept, because a test's bare `except` would swallow `Disconnected`."""

    def ask(self, operation: str, arguments: tuple[Any, ...], keywords: dict[str, Any] | None = None) -> Any:
        keywords = keywords or {}
        values = [*arguments, *keywords.values()]
        self.calls += 1
        self._send(["ask", operation, list(map(self._encode_argument, values)), list(keywords)])
        while (message := self._receive())[0] == "ask":
            self._answer(message)
        try:
            kind, encoded, changes = message
            for at, content in changes:
                if plain_data.is_mutable(values[at]):
                    plain_data.refill(values[at], self._decode(content))
            if kind == "argument" and plain_data.is_mutable(values[encoded]):
                return values[encoded]
            value = self._decode(encoded)
            if kind == "return":
                return value
            error = _rebuild_error(*value) if issubclass(value[0], _FORWARDED) else None
        except Exception:
            error = None
        if not isinstance(error, _FORWARDED):
            self._disconnect("sent a malformed reply")
        if isinstance(error, MemoryError):
            self._disconnect("memory")
        if isinstance(error, StopIteration) and operation != "next":
            # As it is, it would end the tests' `all(map(...))` early, with a pass.
            raise RuntimeError("StopIteration")
        raise error

    def serve(self) -> NoReturn:
        while True:
            self._answer(self._receive())

    def perform(self, operation: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        return _OPERATIONS[operation](*arguments, **keywords)

    def _answer(self, message: list[Any]) -> None:
        try:
            _, operation, encoded, names = message
            values = list(map(self._decode, encoded))
            split = len(values) - len(names)
            keywords = dict(zip(names, values[split:], strict=True))
        except Exception:
            self._disconnect("sent a malformed call")
        given_nodes = self._nodes_received
        mutable = [at for at, value in enumerate(values) if plain_data.is_mutable(value)]
        try:
            result = self.perform(operation, values[:split], keywords)
            same = [at for at in mutable if values[at] is result]
            outcome = ["argument", same[0]] if same else ["return", self._encode(result)]
            after = ((at, self._encode(values[at])) for at in mutable)
            reply = [*outcome, [[at, content] for at, content in after if content != encoded[at]]]
        except _FORWARDED as error:
            error.__traceback__ = None  # after a MemoryError, its frames hold the memory
            reply = ["raise", self._encode(_describe_error(error)), []]
        self._mirror.send_again(given_nodes)
        self._send(reply)

    def _encode(self, value: Any) -> Any:
        return plain_data.encode(value, self._export)

    def _encode_argument(self, value: Any) -> Any:
        return self._encode(value)

    def _decode(self, data: Any) -> Any:
        return plain_data.decode(data, self._import)

    def _export(self, value: Any) -> Any:
        if type(value) in (nodes.ListNode, nodes.TreeNode):
            return self._mirror.refer_to(value)
        if type(value) is CoroutineType:
            return ["coroutine", self._export(partial(_event_loop().run_until_complete, value))]
        if id(value) in self._numbers:
            return ["yours", self._numbers[id(value)]]
        if id(type(value)) in self._numbers and issubclass(type(value), Enum):
            return ["your member", self._numbers[id(type(value))], value.name]
        self._exported[id(value)] = value
        if isinstance(value, type) and issubclass(value, Exception):
            base = next(base for base in value.__bases__ if issubclass(base, Exception))
            return ["exception", id(value), f"{value.__module__}.{value.__name__}", self._encode(base)]
        kind = type(value)
        # Replicas go only to the program: the tests never build anything from its description.
        if not self._trusts_peer:
            if kind is FunctionType:
                return ["function", id(value), self._encode(replicas.describe_function(value))]
            if kind is EnumType and not issubclass(value, Flag):
                return ["enum", id(value), self._encode(replicas.describe_enum(value))]
            if issubclass(kind, Enum) and not issubclass(kind, Flag):
                return ["member", id(value), self._export(kind), value.name]
        has_eq = any("__eq__" in vars(base) for base in kind.__mro__[:-1])
        return ["mine", id(value), has_eq, f"{kind.__module__}.{kind.__name__}"]

    def _import(self, data: Any) -> Any:
        kind, number, *more = data
        if kind == "node":
            return self._mirror.look_up(number, *more)
        if kind == "coroutine":
            return _as_coroutine(self._import(number))
        if kind == "yours":
            return self._exported[number]
        if kind == "your member":
            return self._exported[number].__members__[more[0]]
        if number not in self._imported:
            self._imported[number] = self._stand_in(kind, number, more)
            self._numbers[id(self._imported[number])] = number
        return self._imported[number]

    def _stand_in(self, kind: str, number: int, description: list[Any]) -> Any:
        match [kind, *description]:
            case ["exception", str(name), base]:
                return _exception_class(name, self._decode(base))
            case ["function", encoded] if self._trusts_peer:
                original = Handle(self, False, "")
                self._numbers[id(original)] = number
                return replicas.make_function(original, *self._decode(encoded))
            case ["enum", encoded] if self._trusts_peer:
                return replicas.make_enum(*self._decode(encoded))
            case ["member", owner, name] if self._trusts_peer:
                return self._import(owner)[name]
            case ["mine", has_eq, str(class_name)]:
                return Handle(self, has_eq is True, class_name)
        raise ValueError("not an object")

    def _send(self, message: list[Any]) -> None:
        if self.fault:
            raise Disconnected
        try:
            self._write(self._descriptor, [message, self._mirror.write_fields(self._encode)])
        except OSError:
            self._disconnect("ended")

    def _receive(self) -> list[Any]:
        try:
            message, fields = self._read(self._descriptor)
            self._nodes_received = self._mirror.read_fields(fields, self._decode)
        except (EOFError, OSError):
            self._disconnect("ended")
        except MemoryError:
            self._disconnect("memory")
        except Exception:
            message = None
        if not (type(message) is list and message):
            self._disconnect("sent something that is no reply")
        return message

    def _disconnect(self, fault: str) -> NoReturn:
        self.fault = self.fault or fault
        raise Disconnected
