"""Anthropic's messages."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from rewardline.internal.json_text import encode
from rewardline.sample import Message
from rewardline_trainer.rollout.environments.agent.apis.interface import (
    ApiError,
    ContextTooLong,
    Json,
    ModelReply,
    ModelRequest,
    chat_messages,
    chat_tools,
    event,
)

_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    500: "api_error",
}
_BILLING_BLOCK = "x-anthropic-billing-header:"
"""Claude Code puts this in the system prompt for Anthropic's servers, with another value in each request."""


class _TextBlock(BaseModel):
    text: str


class _ToolChoice(BaseModel):
    type: Literal["auto", "none", "any", "tool"] = "auto"
    name: str | None = None


class _Thinking(BaseModel):
    type: str


class _Format(BaseModel):
    definition: Json = Field(alias="schema")


class _OutputConfig(BaseModel):
    format: _Format | None = None


class Messages(BaseModel):
    """The fields that are left out, such as `max_tokens`, are the run's to set."""

    messages: list[Message]
    model: str = "policy"
    system: str | list[_TextBlock] | None = None
    tools: list[Json] | None = None
    tool_choice: _ToolChoice | None = None
    output_config: _OutputConfig | None = None
    stop_sequences: Annotated[list[str], Field(max_length=64)] | None = None
    thinking: _Thinking | None = None
    stream: bool | None = None

    def read(self, stored: Mapping[str, list[Message]]) -> ModelRequest:
        history = chat_messages(self.messages)
        if history[-1]["role"] == "assistant":
            raise ApiError("the policy's turn cannot be prefilled; end with a user's message")
        system = self.system
        if isinstance(system, list):
            system = "\n".join(block.text for block in system if not block.text.startswith(_BILLING_BLOCK))
        choice, form = self.tool_choice or _ToolChoice(), self.output_config and self.output_config.format
        return ModelRequest(
            history,
            chat_tools(self.tools, [None, "custom"]),
            instructions=system,
            tool_choice="required" if choice.type in ("any", "tool") else choice.type,
            required_tool=choice.name,
            json_schema=form.definition if form else None,
            stop=self.stop_sequences or [],
        )

    def response(self, reply: ModelReply) -> Json:
        return {
            "id": reply.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": list(self._blocks(reply)),
            "stop_reason": _stop_reason(reply),
            "stop_sequence": None if reply.calls else reply.stop,
            "usage": {"input_tokens": reply.prompt_tokens, "output_tokens": reply.completion_tokens},
        }

    def events(self, reply: ModelReply) -> Iterator[bytes]:
        message = self.response(reply)
        ending = {key: message[key] for key in ("stop_reason", "stop_sequence")}
        yield event({"type": "message_start", "message": message | {"content": []} | dict.fromkeys(ending)})
        for index, block in enumerate(message["content"]):
            empty, delta = _as_stream(block)
            yield event({"type": "content_block_start", "index": index, "content_block": empty})
            yield event({"type": "content_block_delta", "index": index, "delta": delta})
            yield event({"type": "content_block_stop", "index": index})
        yield event({"type": "message_delta", "delta": ending, "usage": message["usage"]})
        yield event({"type": "message_stop"})

    def _blocks(self, reply: ModelReply) -> Iterator[Json]:
        # An agent that has not asked for thinking may take the first block to be the text.
        if reply.reasoning and self.thinking and self.thinking.type != "disabled":
            yield {"type": "thinking", "thinking": reply.reasoning, "signature": reply.id}
        if reply.text or not reply.calls:
            yield {"type": "text", "text": reply.text}
        for call in reply.calls:
            yield {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def error_body(error: ApiError) -> Json:
    message = str(error)
    if isinstance(error, ContextTooLong):
        message = f"prompt is too long: {error.tokens} tokens > {error.limit} maximum"
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _stop_reason(reply: ModelReply) -> str:
    if reply.cut_off:
        return "max_tokens"
    if reply.calls:
        return "tool_use"
    return "stop_sequence" if reply.stop else "end_turn"


def _as_stream(block: Json) -> tuple[Json, Json]:
    """The block while it is empty, and the delta that fills it."""
    if (kind := block["type"]) == "tool_use":
        delta = {"type": "input_json_delta", "partial_json": encode(block["input"]).decode()}
        return block | {"input": {}}, delta
    return block | {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
