"""Python functions as tools: those that a config lists, or the methods of a class written for TRL."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from transformers.utils.chat_template_utils import parse_google_format_docstring

from rewardline import ConfigError, ServiceUnavailable
from rewardline.completion.calls import ToolCall
from rewardline.completion.tools import Tool as ToolDefinition
from rewardline.internal.json_text import encode
from rewardline.internal.parameters import arguments, named_parameters, parameter_model
from rewardline.internal.registry import unknown
from rewardline.internal.validation import validate
from rewardline_trainer.outage import Outage
from rewardline_trainer.rollout.environments.caller import Caller
from rewardline_trainer.rollout.environments.interface import Opening, Reply, ToolSchema, failure


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    parameters: type[BaseModel]
    schema: ToolSchema

    @classmethod
    def of(cls, name: str, function: Callable[..., Any]) -> "Tool":
        """The schema comes from the signature, and its descriptions from a Google-style docstring."""
        parameters = named_parameters(function)
        description, about, _ = parse_google_format_docstring(inspect.getdoc(function) or "")
        model = parameter_model(name, parameters)
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
        for key in ("title", "additionalProperties"):
            schema.pop(key, None)
        for key, text in (about or {}).items():
            schema["properties"].get(key, {})["description"] = text
        return cls(function, model, ToolDefinition(name, description or "", schema).for_chat())


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class ToolEnvironment:
    def __init__(self, tools: dict[str, Tool]) -> None:
        self._tools, self._call = tools, Caller()

    async def wait_for_capacity(self) -> None:
        pass

    async def reset(self, row: dict[str, Any], seed: int) -> Opening:
        return Opening(tools=[tool.schema for tool in self._tools.values()])

    async def step(self, action: ToolCall | str) -> Reply:
        assert isinstance(action, ToolCall)
        if (tool := self._tools.get(action.name)) is None:
            return failure(unknown("tool", action.name, self._tools))
        try:
            given = arguments(validate(tool.parameters, action.arguments, "argument"))
        except ConfigError as error:
            return failure(error)
        try:
            result = await self._call(tool.function, **given)
        except (Outage, ServiceUnavailable):
            raise
        except Exception as error:
            return failure(f"{type(error).__name__}: {error}")
        return result if isinstance(result, Reply) else Reply(as_text(result))

    async def final_reward(self) -> float | None:
        return None

    async def close(self) -> None:
        self._call.stop()


class TrlEnvironment(ToolEnvironment):
    """Every public method is a tool, except `reset`, `get_reward` and a `close` without parameters."""

    def __init__(self, factory: Callable[[], Any]) -> None:
        super().__init__({})
        self._factory, self._instance = factory, None

    async def reset(self, row: dict[str, Any], seed: int) -> Opening:
        self._instance = instance = await self._call(self._factory)
        for name, method in inspect.getmembers(instance, inspect.ismethod):
            if not name.startswith("_") and name not in ("reset", "get_reward") and method != self._closer():
                shared = _tool_of_class(name, type(instance), method)
                self._tools[name] = Tool(method, shared.parameters, shared.schema)
        if row["answer"] is None:  # TRL passes only the columns that there are
            del row["answer"]
        text = await self._call(instance.reset, **row)
        return Opening(as_text(text), (await super().reset(row, seed)).tools)

    async def final_reward(self) -> float | None:
        get_reward = getattr(self._instance, "get_reward", None)
        reward: float | None = await self._call(get_reward) if get_reward else None
        return reward

    async def close(self) -> None:
        try:
            if closer := self._closer():
                await self._call(closer)
        finally:
            self._call.stop()

    def _closer(self) -> Callable[[], Any] | None:
        close = getattr(self._instance, "close", None)
        return close if callable(close) and not named_parameters(close) else None


def as_text(value: Any) -> str:
    """Format a value that a tool or an environment returned, for the policy to read."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and value and all(_is_block(each) for each in value):
        if any(block["type"] != "text" for block in value):
            raise TypeError("only text can be shown to the policy")
        return "".join(block["text"] for block in value)
    return encode(value).decode() if isinstance(value, dict | list) else str(value)


def _is_block(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in ("text", "image") and value["type"] in value


_SCHEMAS: dict[tuple[type, str], Tool] = {}


def _tool_of_class(name: str, kind: type, method: Callable[..., Any]) -> Tool:
    """Cached by class, since a schema takes a millisecond to build and every episode has its own instance."""
    if (kind, name) not in _SCHEMAS:
        _SCHEMAS[kind, name] = Tool.of(name, method)
    return _SCHEMAS[kind, name]
