from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator

from rewardline import InvalidTask, Sample, Score, reward
from rewardline.completion.literals import strict_json
from rewardline_server.rewards.parsing.answers import (
    given_answer,
    last_fenced_block,
    shorten,
    structured_answer,
)
from rewardline_server.rewards.parsing.schemas import find_fault, schema_validator

VERSION = 1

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
    """1 if the final text, or its last code block, is JSON that fits `schema` or else the one in `answer`."""

    schema: Annotated[dict[str, Any], AfterValidator(_is_usable)] | None = None

    def __call__(self, sample: Sample) -> Score:
        schema = structured_answer(sample.answer) if self.schema is None else self.schema
        try:
            validator = schema_validator(_with_implied_type(schema))
        except ValueError as error:
            raise InvalidTask(f"the answer is {error}") from None
        text = given_answer(sample)
        if not text.startswith(("{", "[", '"')):
            text = last_fenced_block(text, ("json",)) or text
        try:
            fault = find_fault(validator, strict_json(text))
        except ValueError as error:
            return Score(0.0, f"not valid JSON: {shorten(str(error))}")
        return Score(0.0, fault) if fault else Score(1.0, "fits the schema")
