"""Types the arguments that a model writes without quotes, where only the schema tells `2` from `"2"`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from rewardline.completion.calls import ToolCall, make_call
from rewardline.completion.literals import literal, unique_keys
from rewardline.completion.minimax import Element

_JSON_TYPES: dict[type, tuple[str, ...]] = {
    type(None): ("null",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    list: ("array",),
    dict: ("object",),
}


def typed_call(name: str, arguments: Iterable[Element], schema: Any) -> ToolCall:
    """Raises `ValueError`."""
    arguments = list(arguments)
    untyped = {
        each.name: each.text
        for each in arguments
        if not (each.children or _types(_property(schema, each.name)))
    }
    return make_call(name, _object(arguments, schema), untyped)


def _object(members: list[Element], schema: Any) -> dict[str, Any]:
    return unique_keys([(each.name, _value(each, _property(schema, each.name))) for each in members])


def _value(element: Element, schema: Any) -> Any:
    types = _types(schema)
    if not element.children:
        return _from_text(element.text, types)
    if "array" in types or (not types and all(child.name == "item" for child in element.children)):
        return [_value(child, _keyword(schema, "items")) for child in element.children]
    return _object(element.children, schema)


def _from_text(text: str, types: list[Any]) -> Any:
    if types in (["string"], ["str"]):
        return text
    if not text.strip() and "string" not in types and ("array" in types or "object" in types):
        return [] if "array" in types else {}
    with suppress(ValueError):
        value = literal(text)
        if "string" not in types or any(name in types for name in _JSON_TYPES.get(type(value), ())):
            return value
    return text


def _alternatives(schema: Any) -> list[dict[str, Any]]:
    match schema:
        case {"type": _}:
            return [schema]
        case {"anyOf": list(options)} | {"oneOf": list(options)}:
            return [option for option in options if isinstance(option, dict)]
    return [schema] if isinstance(schema, dict) else []


def _types(schema: Any) -> list[Any]:
    stated = [each["type"] for each in _alternatives(schema) if "type" in each]
    return [name for each in stated for name in (each if isinstance(each, list) else [each])]


def _keyword(schema: Any, keyword: str) -> Any:
    return next((each[keyword] for each in _alternatives(schema) if keyword in each), None)


def _property(schema: Any, key: str) -> Any:
    properties = _keyword(schema, "properties")
    if isinstance(properties, dict) and key in properties:
        return properties[key]
    return _keyword(schema, "additionalProperties")
