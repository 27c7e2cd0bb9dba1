"""A tool call, and the values that its arguments may hold."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rewardline.completion.literals import strict_json

MAX_DEPTH = 100
MAX_INTEGER_BITS = 14_000  # Python does not print a longer one
ARGUMENT_KEYS = ("arguments", "parameters", "input", "args")


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call of a tool. Equal calls are equal whichever format they came in."""

    name: str
    arguments: dict[str, Any]
    result: str | None = None
    """What the tool answered, if the episode holds that."""
    error: str | None = None
    """Why the call cannot be read. Its `arguments` are then empty, and its `name` may be."""
    id: str | None = field(default=None, compare=False)
    source: str = field(default="", compare=False, repr=False)
    """The text of a malformed call."""
    untyped: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The text of each argument whose type had to be guessed, for lack of quotes and of a schema."""

    def __str__(self) -> str:
        if self.error:
            return f"{self.name} {self.source}".strip()
        return json.dumps({"name": self.name, "arguments": self.arguments}, ensure_ascii=False, default=str)


def malformed_call(error: object, source: str = "", name: str = "") -> ToolCall:
    # JSON can spell a lone surrogate, which nothing could send on.
    name, why, source = (each.encode(errors="replace").decode() for each in (name, str(error), source))
    return ToolCall(name, {}, error=why, source=source)


_NAMELESS = malformed_call("a call is an object with a `name`")


def make_call(name: Any, arguments: Any, untyped: Mapping[str, str] | None = None) -> ToolCall:
    """`arguments` are an object, its JSON text, or nothing."""
    source = arguments if isinstance(arguments, str) else ""
    if not (isinstance(name, str) and name):
        return malformed_call(_NAMELESS.error, source)
    try:
        if isinstance(arguments, str):
            arguments = strict_json(arguments) if arguments.strip() else None
        check_value(name)
        check_value(arguments)
    except ValueError as error:
        return malformed_call(error, source, name)
    if arguments is None or arguments == []:
        return ToolCall(name, {})
    if not isinstance(arguments, dict):
        return malformed_call("a call's `arguments` are an object", source or repr(arguments), name)
    return ToolCall(name, arguments, untyped=untyped or {})


def call_from_object(value: Any) -> ToolCall:
    """Reads `{name, arguments}`, also as OpenAI, Anthropic and Llama spell it."""
    if not (isinstance(value, dict) and value):
        return _NAMELESS
    if isinstance(custom := value.get("custom"), dict):  # OpenAI's tools that take free text
        return make_call(custom.get("name"), {"input": custom.get("input")})
    if isinstance(value.get("function"), dict):
        value = value["function"]
    return make_call(value.get("name"), next((value[key] for key in ARGUMENT_KEYS if value.get(key)), None))


def check_value(root: Any) -> None:
    """Refuses what would break the code that later compares or prints the value."""
    level = [root]
    for _ in range(MAX_DEPTH + 1):
        deeper: list[Any] = []
        for value in level:
            if isinstance(value, str):
                value.encode()  # raises for a lone surrogate
            elif isinstance(value, dict):
                deeper += [*value, *value.values()]
            elif isinstance(value, list):
                deeper += value
            elif isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
                raise ValueError("an integer is too long")
        if not deeper:
            return
        level = deeper
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
