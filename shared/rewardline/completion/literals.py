"""Values as a policy writes them, in JSON or in Python. Nothing is run, and every fault is a `ValueError`."""

import ast
import json
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

MAX_PYTHON_CHARS = 100_000
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return unique


_DECODER = json.JSONDecoder(parse_constant=_refuse, object_pairs_hook=unique_keys)


def strict_json(text: str) -> Any:
    """JSON with no NaN, and no key given twice, which would offer two values."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def json_values(text: str) -> Iterator[Any]:
    """The strict JSON values in `text`, which has space or semicolons between them."""
    at = 0
    while at < len(text):
        try:
            value, at = _DECODER.raw_decode(text, at)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        yield value
        while at < len(text) and text[at] in "; \t\r\n":
            at += 1


def json_length(text: str) -> int:
    """The length of the JSON value at the start of `text`."""
    try:
        return _DECODER.raw_decode(text, len(text) - len(text.lstrip()))[1]
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def literal(text: str) -> Any:
    """JSON, or a list, object or constant as Python prints it, which some chat templates do."""
    try:
        return strict_json(text)
    except ValueError:
        if text.strip() in ("True", "False", "None") or text.lstrip().startswith(("[", "{")):
            return _python_value(text)
        raise


def _python_value(text: str) -> Any:
    match _parse(text):
        case [ast.Expr(value)]:
            return _value(value)
    raise ValueError("it is not one value")


def python_calls(text: str) -> list[tuple[str, dict[str, Any]]]:
    """The names and arguments in `[f(x=1), g()]`, or in calls that stand one to a line."""
    calls: list[tuple[str, dict[str, Any]]] = []
    for statement in _parse(text):
        match statement:
            case ast.Expr(ast.List(nodes) | ast.Tuple(nodes)):
                calls += map(_call, nodes)
            case ast.Expr(node):
                calls.append(_call(node))
            case _:
                raise ValueError("it is not a call")
    return calls


def _parse(text: str) -> list[ast.stmt]:
    if len(text) > MAX_PYTHON_CHARS:
        raise ValueError(f"Python of more than {MAX_PYTHON_CHARS:,} characters is not read")
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for "\d" in a string
            return ast.parse(text.strip()).body
    except (SyntaxError, RecursionError, MemoryError):  # the last two are how the parser refuses deep nesting
        raise ValueError("it is not valid Python") from None


def _call(node: ast.expr) -> tuple[str, dict[str, Any]]:
    if not isinstance(node, ast.Call):
        raise ValueError("it is not a call")
    named = [(keyword.arg, _value(keyword.value)) for keyword in node.keywords if keyword.arg]
    if node.args or len(named) < len(node.keywords):
        raise ValueError("an argument has no name")
    function, attributes = node.func, []
    while isinstance(function, ast.Attribute):
        attributes.append(function.attr)
        function = function.value
    if not isinstance(function, ast.Name):
        raise ValueError("the call has no name")
    return ".".join([function.id, *reversed(attributes)]), unique_keys(named)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.Name(name) if name in _JSON_CONSTANTS:
            return _JSON_CONSTANTS[name]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values):
            pairs = [(_value(key), _value(value)) for key, value in zip(keys, values, strict=True)]
            return unique_keys([(str(key), value) for key, value in pairs])
    raise ValueError("an argument is not a literal value")
