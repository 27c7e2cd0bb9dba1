"""What model families write between the marks of a tool call. Each reader raises `ValueError`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from rewardline.completion.calls import ToolCall, call_from_object, make_call
from rewardline.completion.literals import json_values, python_calls, python_value, strict_json
from rewardline.completion.tools import Schemas

_NAME = r"([\w.-]++)"
_FUNCTION = re.compile(rf"<function={_NAME}>")
_PARAMETER = re.compile(r"<parameter=([^<>]++)>")
_ARG_KEY = re.compile(r"<arg_key>([^<>]++)</arg_key>\s*+<arg_value>")
_GLM_NAME = re.compile(rf"{_NAME}\s*+(?=<arg_key>|\Z)")
_INVOKE = re.compile(r'<(?:atem:|｜DSML｜ ?)?invoke name="([^"<>]++)">')
_INVOKE_END = re.compile(r"</(?:atem:|｜DSML｜ ?)?invoke>")
_NAMED_PARAMETER = re.compile(r'<(?:atem:|｜DSML｜ ?)?parameter name="([^"<>]++)"(?: string="(\w++)")?>')
_PARAMETER_END = re.compile(r"</(?:atem:|｜DSML｜ ?)?parameter>")
_FUNCTION_END, _ARG_END = re.compile("</function>"), re.compile("</arg_value>")
_MISTRAL = re.compile(rf"{_NAME}(?:\[CALL_ID\]\w*+)?(?:\[ARGS\]|(?=\{{))")
_GEMMA = re.compile(rf"call:{_NAME}")
_GEMMA_KEY = re.compile(r'(?<=[{,])\s*+([^\s{}\[\],:"][^{}\[\],:"]*+):')
_SECTION_CALL = re.compile(r"<｜tool▁call▁begin｜>|<\|tool_call_begin\|>")
_SECTION_CALL_END = re.compile(r"<｜tool▁call▁end｜>|<\|tool_call_end\|>")
_SECTION_NAME = re.compile(
    rf"function<｜tool▁sep｜>{_NAME}\s*+```json"  # DeepSeek V3
    rf"|{_NAME}<｜tool▁sep｜>"  # DeepSeek V3.1
    rf"|(?:functions\.)?{_NAME}:\d++\s*+<\|tool_call_argument_begin\|>"  # Kimi
)
_JSON_START = re.compile(r"(?:\[\s*+)?\{")


def read_calls(body: str, schemas: Schemas) -> list[ToolCall]:
    """The calls in `body`, whose start tells its syntax."""
    body = body.strip()
    if _JSON_START.match(body):
        return _json_calls(body)
    if _FUNCTION.match(body):
        functions = _elements(body, _FUNCTION, _FUNCTION_END)
        return [_function_call(tag[1], content, schemas) for tag, content in functions]
    if _INVOKE.match(body):
        return [
            _invoke_call(tag[1], content, schemas) for tag, content in _elements(body, _INVOKE, _INVOKE_END)
        ]
    if _SECTION_CALL.match(body):
        return [_section_call(content) for _, content in _elements(body, _SECTION_CALL, _SECTION_CALL_END)]
    if name := _GEMMA.match(body):
        return [make_call(name[1], _gemma_arguments(body[name.end() :]))]
    if name := _MISTRAL.match(body):
        return [make_call(name[1], body[name.end() :])]
    if name := _GLM_NAME.match(body):
        values = ((tag[1], value) for tag, value in _elements(body[name.end() :], _ARG_KEY, _ARG_END))
        return [_call_from_text(name[1], values, schemas)]
    if calls := python_calls(body):
        return [make_call(name, arguments) for name, arguments in calls]
    raise ValueError("the call is empty")


def _json_calls(body: str) -> list[ToolCall]:
    lists = (value if isinstance(value, list) else [value] for value in json_values(body))
    return [call_from_object(each) for values in lists for each in values]


def _elements(
    text: str, opener: re.Pattern[str], closer: re.Pattern[str]
) -> Iterator[tuple[re.Match[str], str]]:
    """The opening tag and the content of each element in `text`, which may hold nothing else."""
    at = 0
    while start := opener.search(text, at):
        if text[at : start.start()].strip():
            break
        if not (end := closer.search(text, start.end())):
            raise ValueError(f"{start[0]:.100} is not closed")
        yield start, text[start.end() : end.start()]
        at = end.end()
    if stray := text[at:].strip():
        raise ValueError(f"unexpected text: {stray:.100}")


def _function_call(name: str, content: str, schemas: Schemas) -> ToolCall:
    """Qwen's `<parameter=K>` elements, or Llama's JSON."""
    if not content.lstrip().startswith("<"):
        return make_call(name, content)
    parameters = _elements(content, _PARAMETER, _PARAMETER_END)
    values = ((tag[1], value.removeprefix("\n").removesuffix("\n")) for tag, value in parameters)
    return _call_from_text(name, values, schemas)


def _invoke_call(name: str, content: str, schemas: Schemas) -> ToolCall:
    parameters = list(_elements(content, _NAMED_PARAMETER, _PARAMETER_END))
    # DeepSeek says of each value whether it is a string, so it needs no schema.
    stated = {tag[1]: {"type": "string" if tag[2] == "true" else "object"} for tag, _ in parameters if tag[2]}
    values = ((tag[1], value) for tag, value in parameters)
    return _call_from_text(name, values, {name: {"properties": stated}} if stated else schemas)


def _section_call(content: str) -> ToolCall:
    content = content.strip()
    if not (name := _SECTION_NAME.match(content)):
        raise ValueError("the call has no name")
    return make_call(name[1] or name[2] or name[3], content[name.end() :].removesuffix("```"))


def _gemma_arguments(text: str) -> Any:
    """Gemma 4 writes keys bare, and strings between two special tokens."""
    pieces = text.split('<|"|>')
    if len(pieces) % 2 == 0:
        raise ValueError("a string is not closed")
    pieces[::2] = [_GEMMA_KEY.sub(lambda key: json.dumps(key[1].strip()) + ":", each) for each in pieces[::2]]
    pieces[1::2] = [json.dumps(each, ensure_ascii=False) for each in pieces[1::2]]
    return _literal("".join(pieces))


def _call_from_text(name: str, values: Iterable[tuple[str, str]], schemas: Schemas) -> ToolCall:
    """A call whose values are all unquoted, so that only the schema tells `2` from `"2"`."""
    arguments: dict[str, Any] = {}
    untyped = {}
    properties = schemas.get(name, {}).get("properties")
    for key, text in values:
        if key in arguments:
            raise ValueError("a key is given twice")
        types = _types(properties.get(key)) if isinstance(properties, dict) else []
        arguments[key] = text
        if types not in (["string"], ["str"]):
            with suppress(ValueError):
                value = _literal(text)
                if "string" not in types or _may_replace_string(value, types):
                    arguments[key] = value
        if not types:
            untyped[key] = text
    return make_call(name, arguments, untyped)


def _types(schema: Any) -> list[Any]:
    match schema:
        case {"type": list(types)}:
            return types
        case {"type": str(only)}:
            return [only]
        case {"anyOf": list(options)} | {"oneOf": list(options)}:
            return [option.get("type") for option in options if isinstance(option, dict)]
    return []


def _may_replace_string(value: Any, types: list[Any]) -> bool:
    """Whether `value` is of one of the other types in a union with `string`."""
    names = {
        type(None): ("null",),
        bool: ("boolean",),
        int: ("integer", "number"),
        float: ("number",),
        list: ("array",),
        dict: ("object",),
    }
    return any(name in types for name in names.get(type(value), ()))


def _literal(text: str) -> Any:
    try:
        return strict_json(text)
    except ValueError:
        # Some chat templates print values as Python does. Other text that Python would accept is just text.
        if text.strip() in ("True", "False", "None") or text.lstrip().startswith(("[", "{")):
            return python_value(text)
        raise
