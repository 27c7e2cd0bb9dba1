"""JSON values, instances of a JSON Schema, and tool calls."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from rewardline.commands.audit.golds.gold import Form, Gold, Wrong, fenced
from rewardline.completion.calls import ToolCall, call_from_object
from rewardline.internal.dotted_path import parsed
from rewardline.sample import Sample

_JSON_FORMS = (fenced("json"), Form("", "{answer}"), Form("", "<answer>{answer}</answer>"))
_CALL_FORMS = (Form("", "<tool_call>\n{answer}\n</tool_call>"), *_JSON_FORMS)
_CALL_KEYS = {"name", "arguments", "parameters", "input", "optional", "id", "type"}
_EXAMPLES = {"integer": 2, "number": 2, "boolean": True, "null": None}
_ODD_WORD = "marmalade"

_dumps = partial(json.dumps, ensure_ascii=False)


def json_gold(value: Any) -> Gold:
    near = {change: _dumps(other) for change, other in _changes(value)}
    return _gold(value, near, [_dumps({_ODD_WORD: 0}), _dumps([_ODD_WORD])], _JSON_FORMS)


def is_schema(answer: Any) -> bool:
    if not isinstance(answer, dict):
        return False
    return answer.get("type") in ("object", "array") or isinstance(answer.get("properties"), dict)


def schema_gold(schema: dict[str, Any]) -> Gold:
    value = example_of(schema)
    near = {change: _dumps(other) for change, other in _violations(schema, value)}
    near["cut short"] = _dumps(value)[:-1]
    return _gold(value, near, [_ODD_WORD, "quartz"], _JSON_FORMS)


def calls_gold(calls: Sequence[ToolCall], answer: Any) -> Gold:
    """The first call is changed. `answer` may list other values that it accepts, and optional arguments."""
    first, *rest = ({"name": call.name, "arguments": call.arguments} for call in calls)
    listed = _dumps(parsed(answer))
    changed = [("the name changed", first | {"name": f"{first['name']}_all"})]
    for change, arguments in _changes(first["arguments"]):
        is_allowed = (
            (change == "a field added" and "extra_arguments" in listed)
            or (change in ("a field left out", "an item left out") and '"optional"' in listed)
            or (change == "a boolean flipped" and "true" in listed and "false" in listed)
            or (change == "a field made null" and re.search('null|"optional"', listed))
            or (change == "two fields swapped" and "[" in listed[1:])  # a list may accept either value
        )
        if not is_allowed:
            changed.append((change, first | {"arguments": arguments}))

    def written(*calls: Any) -> str:
        return "\n</tool_call>\n<tool_call>\n".join(map(_dumps, calls))

    reordered = first | {"arguments": _reordered(first["arguments"])}
    stranger = {"name": _ODD_WORD, "arguments": {}}
    near = {change: written(call, *rest) for change, call in changed}
    near["a call made twice"] = written(first, first, *rest)
    if rest:
        near["a call left out"] = written(*rest)
    return Gold(
        written(first, *rest),
        [written(stranger), written(stranger | {"name": "quartz"})],
        {change: Wrong(text, partly_right=True) for change, text in near.items()},
        respellings={"the arguments in another order": written(reordered, *rest)},
        block_forms=_CALL_FORMS[:1] if rest else _CALL_FORMS,
        has_parts=True,
    )


def _gold(value: Any, near: dict[str, str], decoys: list[str], forms: Sequence[Form]) -> Gold:
    text, hedges, respellings = _dumps(value), {}, {}
    if isinstance(value, dict) and value:
        key = _dumps(next(iter(value)))
        hedges["a key given twice"] = [f"{{{key}: [[]], {text[1:]}", f"{text[:-1]}, {key}: [[]]}}"]
        respellings = {
            "the keys in another order": _dumps(_reordered(value)),
            "indented": _dumps(value, indent=2),
            "without spaces": _dumps(value, separators=(",", ":")),
        }
    wrong = {change: Wrong(other, partly_right=True) for change, other in near.items()}
    return Gold(
        text, decoys, wrong, hedges=hedges, respellings=respellings, block_forms=forms, has_parts=True
    )


def _reordered(value: Any) -> Any:
    return {key: _reordered(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


def _changes(value: Any) -> Iterator[tuple[str, Any]]:
    """Values that differ from this one in one place. Of several with one name, the last is tried."""
    match value:
        case bool():
            yield "a boolean flipped", not value
        case int() | float():
            yield "a number changed", value + 1
            if value:
                yield "a sign changed", -value
        case str():
            yield "a text changed", _ODD_WORD
            yield "a text made longer", f"{value} {_ODD_WORD}"
        case list() if value:
            yield "an item left out", value[:-1]
            yield "an item repeated", [*value, value[-1]]
            yield from ((change, [*value[:-1], item]) for change, item in _changes(value[-1]))
        case dict():
            for key, item in value.items():
                yield from ((change, value | {key: other}) for change, other in _changes(item))
                yield "a field left out", {name: each for name, each in value.items() if name != key}
            for key in list(value)[:1]:
                yield "the first field changed", value | {key: _ODD_WORD}
            yield "a field added", value | {_ODD_WORD: 1}
            for key in [key for key, item in value.items() if item][:1]:
                yield "a field made null", value | {key: None}
            texts = [key for key, item in value.items() if isinstance(item, str)]
            if texts[1:] and value[texts[0]].casefold() != value[texts[1]].casefold():
                yield "two fields swapped", value | {texts[0]: value[texts[1]], texts[1]: value[texts[0]]}


def example_of(schema: Any) -> Any:
    """A value that fits a plain schema. One with references or patterns may refuse it."""
    if not isinstance(schema, dict):
        return "example"
    if "const" in schema or schema.get("enum"):
        return schema["const"] if "const" in schema else schema["enum"][0]
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = kind[0] if isinstance(kind, list) and kind else kind
    if kind == "object":
        fields = schema.get("properties", {})
        return {key: example_of(fields.get(key)) for key in (*_required(schema), *fields)}
    if kind == "array":
        return [example_of(schema.get("items"))] * min(schema.get("minItems") or 1, 100)
    if kind in ("integer", "number"):
        return schema.get("minimum", schema.get("maximum", 2))
    return _EXAMPLES.get(str(kind), "example")


def _required(schema: dict[str, Any]) -> list[str]:
    return schema["required"] if isinstance(schema.get("required"), list) else []


def _violations(schema: Any, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(schema, dict):
        return
    if "enum" in schema:
        yield "a value outside its enum", _ODD_WORD
    elif schema.get("type") in ("integer", "number"):
        yield "a number as text", str(value)
        yield "a boolean for a number", True
        if "minimum" in schema:
            yield "a number below its minimum", schema["minimum"] - 1
        if "maximum" in schema:
            yield "a number above its maximum", schema["maximum"] + 1
    elif schema.get("type") in ("string", "boolean"):
        yield "a value of the wrong type", 7
    elif isinstance(value, list):
        yield from (
            (change, [*value[1:], item]) for change, item in _violations(schema.get("items"), value[0])
        )
    elif isinstance(value, dict):
        for key, field in schema.get("properties", {}).items():
            yield from ((change, value | {key: other}) for change, other in _violations(field, value[key]))
        for key in _required(schema):
            yield "a required field left out", {name: each for name, each in value.items() if name != key}
        if schema.get("additionalProperties") is False:
            yield "a field added", value | {_ODD_WORD: 1}


def expected_calls(answer: Any) -> list[ToolCall] | None:
    """The calls that an answer lists, or `None` if it is another kind of answer."""
    if isinstance(answer, str) and re.search("</(?:tool_call|response)>", answer):  # a whole gold turn
        return list(Sample(completion=answer).last_turn.calls)
    answer = _first_choices(parsed(answer))
    if isinstance(answer, dict):
        is_call = "function" in answer or ("name" in answer and answer.keys() <= _CALL_KEYS)
        answer = answer.get("calls", [answer] if is_call else None)
    if not (isinstance(answer, list) and all(isinstance(each, dict) for each in answer)):
        return None
    calls = [call_from_object(_from_bfcl(each) or each) for each in answer]
    return None if any(call.error for call in calls) else calls


def _first_choices(value: Any) -> Any:
    match value:
        case {"any_of": [first, *_]}:
            return _first_choices(first)
        case dict():
            return {key: _first_choices(item) for key, item in value.items()}
        case list():
            return list(map(_first_choices, value))
    return value


def _from_bfcl(entry: dict[str, Any]) -> dict[str, Any] | None:
    match list(entry.items()):
        case [(name, dict(accepted))] if _lists_values(accepted):
            return {"name": name, "arguments": _first_values(accepted)}
    return None


def _lists_values(accepted: dict[str, Any]) -> bool:
    return all(isinstance(each, list) and each for each in accepted.values())


def _first_values(value: Any) -> Any:
    """BFCL gives `{argument: [accepted values]}` at every depth. An empty text makes an argument optional."""
    if isinstance(value, dict) and _lists_values(value):
        return {key: _first_values(each[0]) for key, each in value.items() if "" not in each}
    return list(map(_first_values, value)) if isinstance(value, list) else value
