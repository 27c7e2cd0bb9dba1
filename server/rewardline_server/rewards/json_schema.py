import textwrap
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, cast, get_args

from pydantic import AfterValidator

from rewardline import InvalidTask, Sample, Score, reward
from rewardline_server.rewards.answers import find_code, no_answer
from rewardline_server.rewards.parsing.answers import shorten, structured_answer
from rewardline_server.rewards.parsing.documents import Format, read_document
from rewardline_server.rewards.parsing.schemas import find_fault, schema_validator

VERSION = 1

_OPENINGS = {"json": ("{", "[", '"'), "xml": ("<",)}
_KEYWORDS_OF_TYPE = {
    "object": {"properties", "required", "patternProperties", "additionalProperties", "minProperties"},
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"},
    "string": {"pattern", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}


def _is_usable(schema: dict[str, Any]) -> dict[str, Any]:
    schema_validator(schema)
    return schema


def _with_implied_type(schema: Any) -> Any:
    """By the standard, `{"required": ["n"]}` accepts all that is not an object. A policy would learn to write 0."""
    if not isinstance(schema, dict) or "type" in schema:
        return schema
    types = [name for name, keywords in _KEYWORDS_OF_TYPE.items() if keywords & schema.keys()]
    return schema | {"type": types} if types else schema


@reward(deterministic=True)
@dataclass
class JsonSchema:
    """1 if the answer is a document that fits `schema`, or else the schema in `answer`."""

    schema: Annotated[dict[str, Any], AfterValidator(_is_usable)] | None = None
    format: Format | None = None

    def __call__(self, sample: Sample) -> Score:
        schema = _with_implied_type(structured_answer(sample.answer) if self.schema is None else self.schema)
        try:
            validator = schema_validator(schema)
        except ValueError as error:
            raise InvalidTask(f"the answer is {error}") from None
        format = self.format or _format_of_row(sample)
        try:
            if sample.info.get("response_mode") == "tool_call":
                value = _arguments_of_call(sample)
            else:
                value = _document(sample, format, schema)
        except ValueError as error:
            return Score(0.0, shorten(str(error)))
        fault = find_fault(validator, value)
        return Score(0.0, fault) if fault else Score(1.0, "fits the schema")


def _format_of_row(sample: Sample) -> Format:
    """NeMo Gym's rows name their format."""
    name: Any = sample.info.get("schema_type") or "json"
    if name not in get_args(Format):
        raise InvalidTask(f"the schema_type {shorten(str(name))!r} is none of {', '.join(get_args(Format))}")
    return cast(Format, name)


def _document(sample: Sample, format: Format, schema: dict[str, Any]) -> Any:
    whole = sample.last_turn.final_text.strip()
    # A document may hold a fence in one of its strings, and an XML one may have an <answer> element.
    if whole.startswith(_OPENINGS.get(format, ())) and not whole.startswith("<answer>"):
        with suppress(ValueError):
            return read_document(whole, format, schema)
    tags = () if format == "xml" and "answer" in schema.get("properties", ()) else ("answer",)
    blocks = find_code(sample, ("yaml", "yml") if format == "yaml" else (format,), tags)
    if not blocks:
        raise ValueError(no_answer(sample, "no single final answer").reason)
    try:
        return read_document(textwrap.dedent(blocks[-1].code).strip(), format, schema)
    except ValueError as error:
        raise ValueError(f"not valid {format.upper()}: {error}") from None


def _arguments_of_call(sample: Sample) -> Any:
    """Some of NeMo Gym's rows ask for the document as a tool call."""
    calls, name, key = (
        sample.last_turn.calls,
        sample.info.get("tool_name"),
        sample.info.get("tool_payload_key"),
    )
    if len(calls) != 1 or calls[0].error or (name and calls[0].name != name):
        raise ValueError(f"the answer must be one valid call to {name or 'the tool'}")
    if key and key not in calls[0].arguments:
        raise ValueError(f"the call has no argument {key!r}")
    return calls[0].arguments[key] if key else calls[0].arguments
