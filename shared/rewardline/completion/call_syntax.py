"""Parses the body of a tool call in each model family's syntax. Each reader raises `ValueError`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rewardline.completion.calls import ToolCall, call_from_object, make_call
from rewardline.completion.literals import json_values, literal, python_calls
from rewardline.completion.minimax import NAMESPACE, Element, read_elements
from rewardline.completion.tools import Schemas
from rewardline.completion.unquoted import typed_call

_NAME = r"([\w.-]++)"
_FUNCTION = re.compile(rf"<function={_NAME}>")
_PARAMETER = re.compile(r"<parameter=([^<>]++)>")
_ARG_KEY = re.compile(r"<arg_key>([^<>]++)</arg_key>\s*+<arg_value>")
_GLM_NAME = re.compile(rf"{_NAME}\s*+(?=<arg_key>|\Z)")
_PREFIX = r"(?:atem:|｜DSML｜ ?)?"
_NAME_ATTRIBUTE = r"""name=["']?([^"'<>]++)["']?"""
_INVOKE = re.compile(rf"<{_PREFIX}invoke {_NAME_ATTRIBUTE}>")
_INVOKE_END = re.compile(rf"</{_PREFIX}invoke>")
_NAMED_PARAMETER = re.compile(rf'<{_PREFIX}parameter {_NAME_ATTRIBUTE}(?: string="(\w++)")?>')
_PARAMETER_END = re.compile(rf"</{_PREFIX}parameter>")
_MINIMAX_INVOKE = re.compile(rf"{re.escape(NAMESPACE)}<invoke {_NAME_ATTRIBUTE}>")
_MINIMAX_INVOKE_END = re.compile(rf"{re.escape(NAMESPACE)}</invoke>")
_KIMI_CALL = re.compile(r'<\|open\|>call((?: \w++="[^"]*+")++) ?<\|sep\|>')
_KIMI_CALL_END = re.compile(r"<\|close\|>call<\|sep\|>")
_KIMI_ARGUMENT = re.compile(r'<\|open\|>argument((?: \w++="[^"]*+")++) ?<\|sep\|>')
_KIMI_ARGUMENT_END = re.compile(r"<\|close\|>argument<\|sep\|>")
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
    if _MINIMAX_INVOKE.match(body):
        invokes = _elements(body, _MINIMAX_INVOKE, _MINIMAX_INVOKE_END)
        return [typed_call(tag[1], read_elements(content), schemas.get(tag[1])) for tag, content in invokes]
    if _KIMI_CALL.match(body):
        return [_kimi_call(tag[1], content) for tag, content in _elements(body, _KIMI_CALL, _KIMI_CALL_END)]
    if _SECTION_CALL.match(body):
        return [_section_call(content) for _, content in _elements(body, _SECTION_CALL, _SECTION_CALL_END)]
    if name := _GEMMA.match(body):
        return [make_call(name[1], _gemma_arguments(body[name.end() :]))]
    if name := _MISTRAL.match(body):
        return [make_call(name[1], body[name.end() :])]
    if name := _GLM_NAME.match(body):
        values = (Element(tag[1], value) for tag, value in _elements(body[name.end() :], _ARG_KEY, _ARG_END))
        return [typed_call(name[1], values, schemas.get(name[1]))]
    if calls := python_calls(body):
        return [make_call(name, arguments) for name, arguments in calls]
    raise ValueError("the call is empty")


def _json_calls(body: str) -> list[ToolCall]:
    """As with a syntax error, nothing is read after a value that is no call at all."""
    calls = []
    for value in json_values(body):
        for each in value if isinstance(value, list) else [value]:
            calls.append(call_from_object(each))
            if not calls[-1].name:
                return calls
    return calls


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
    values = (Element(tag[1], value.removeprefix("\n").removesuffix("\n")) for tag, value in parameters)
    return typed_call(name, values, schemas.get(name))


def _invoke_call(name: str, content: str, schemas: Schemas) -> ToolCall:
    parameters = list(_elements(content, _NAMED_PARAMETER, _PARAMETER_END))
    # DeepSeek says of each value whether it is a string, so it needs no schema.
    stated = {tag[1]: {"type": "string" if tag[2] == "true" else "object"} for tag, _ in parameters if tag[2]}
    values = (Element(tag[1], value) for tag, value in parameters)
    return typed_call(name, values, {"properties": stated} if stated else schemas.get(name))


def _kimi_call(attributes: str, content: str) -> ToolCall:
    """Kimi K3 gives each value's type."""
    values, stated = [], {}
    for tag, text in _elements(content, _KIMI_ARGUMENT, _KIMI_ARGUMENT_END):
        key = _attribute(tag[1], "key")
        values.append(Element(key, text))
        stated[key] = {"type": _attribute(tag[1], "type") or "string"}
    return typed_call(_attribute(attributes, "tool"), values, {"properties": stated})


def _attribute(attributes: str, name: str) -> str:
    value = attributes.partition(f' {name}="')[2].partition('"')[0]
    return value.replace("&quot;", '"').replace("&amp;", "&")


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
    return literal("".join(pieces))
