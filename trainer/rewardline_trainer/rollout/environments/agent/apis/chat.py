"""OpenAI's chat completions."""

import time
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from rewardline.sample import Message
from rewardline_trainer.rollout.environments.agent.apis.interface import (
    ApiError,
    Json,
    ModelReply,
    ModelRequest,
    chat_messages,
    chat_tools,
    event,
)
from rewardline_trainer.rollout.template import listed_call


class _Named(BaseModel):
    name: str


class _FunctionChoice(BaseModel):
    function: _Named


class _JsonSchema(BaseModel):
    definition: Json = Field(default_factory=dict, alias="schema")


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _JsonSchema = _JsonSchema()


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatCompletions(BaseModel):
    """The fields that are left out, such as `temperature`, are the run's to set."""

    messages: list[Message]
    model: str = "policy"
    tools: list[Json] | None = None
    tool_choice: Literal["auto", "none", "required"] | _FunctionChoice | None = None
    response_format: _Format | None = None
    stop: str | Annotated[list[str], Field(max_length=64)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = None
    logprobs: bool | None = None
    functions: list[Json] | None = None

    def read(self, stored: Mapping[str, list[Message]]) -> ModelRequest:
        if self.n not in (None, 1):
            raise ApiError("`n` must be 1; send a request for each completion")
        if self.logprobs:
            raise ApiError("`logprobs` are not returned")
        if self.functions:
            raise ApiError("`functions` is not supported; use `tools`")
        choice, form = self.tool_choice or "auto", self.response_format or _Format()
        return ModelRequest(
            chat_messages(self.messages),
            chat_tools(self.tools, ["function"]),
            tool_choice=choice if isinstance(choice, str) else "required",
            required_tool=None if isinstance(choice, str) else choice.function.name,
            json_schema=None if form.type == "text" else form.json_schema.definition,
            stop=[self.stop] if isinstance(self.stop, str) else self.stop or [],
        )

    def response(self, reply: ModelReply) -> Json:
        choice = {"index": 0, "message": _message(reply), "finish_reason": _finish_reason(reply)}
        return self._head(reply, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}

    def events(self, reply: ModelReply) -> Iterator[bytes]:
        head, message = self._head(reply, "chat.completion.chunk"), _message(reply)
        calls = message.pop("tool_calls", [])
        deltas = [message, *({"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls))]
        for delta in deltas:
            yield event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        yield event(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(reply)}]})
        if self.stream_options and self.stream_options.include_usage:
            yield event(head | {"choices": [], "usage": _usage(reply)})
        yield b"data: [DONE]\n\n"

    def _head(self, reply: ModelReply, kind: str) -> Json:
        return {"id": reply.id, "object": kind, "created": int(time.time()), "model": self.model}


def error_body(error: ApiError) -> Json:
    """The Responses API has the same."""
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}


def _message(reply: ModelReply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message |= {"content": reply.text or None, "tool_calls": list(map(listed_call, reply.calls))}
    return message


def _finish_reason(reply: ModelReply) -> str:
    if reply.cut_off:
        return "length"
    return "tool_calls" if reply.calls else "stop"


def _usage(reply: ModelReply) -> Json:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
    }
