"""OpenAI's Responses API."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from rewardline.internal.json_text import encode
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


class _FunctionChoice(BaseModel):
    type: Literal["function"]
    name: str


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    definition: Json = Field(default_factory=dict, alias="schema")


class _Text(BaseModel):
    format: _Format | None = None


class Responses(BaseModel):
    """The fields that are left out, such as `temperature`, are the run's to set."""

    input: str | list[Message]
    model: str = "policy"
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: list[Json] | None = None
    tool_choice: Literal["auto", "none", "required"] | _FunctionChoice | None = None
    text: _Text | None = None
    stream: bool | None = None
    background: bool | None = None
    conversation: Any = None
    prompt: Any = None

    def read(self, stored: Mapping[str, list[Message]]) -> ModelRequest:
        for name in ("background", "conversation", "prompt"):
            if getattr(self, name):
                raise ApiError(f"`{name}` is not supported; use `input` and `previous_response_id`")
        if self.previous_response_id and self.previous_response_id not in stored:
            raise ApiError("this episode has no such previous response", code="previous_response_not_found")
        items = [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input
        history = chat_messages(items, stored.get(self.previous_response_id or "", []))
        choice, form = self.tool_choice or "auto", (self.text and self.text.format) or _Format()
        return ModelRequest(
            history,
            chat_tools(self.tools, ["function"]),
            instructions=self.instructions,
            tool_choice=choice if isinstance(choice, str) else "required",
            required_tool=None if isinstance(choice, str) else choice.name,
            json_schema=None if form.type == "text" else form.definition,
        )

    def response(self, reply: ModelReply) -> Json:
        return {
            "id": reply.id,
            "object": "response",
            "created_at": int(time.time()),
            "model": self.model,
            "status": "incomplete" if reply.cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
            "error": None,
            "output": list(_output(reply)),
            "instructions": self.instructions,
            "previous_response_id": self.previous_response_id,
            "tools": self.tools or [],
            "tool_choice": self.tool_choice or "auto",
            "parallel_tool_calls": True,
            "usage": {
                "input_tokens": reply.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": reply.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": reply.prompt_tokens + reply.completion_tokens,
            },
        }

    def events(self, reply: ModelReply) -> Iterator[bytes]:
        for number, (kind, fields) in enumerate(_events(self.response(reply))):
            yield event({"type": f"response.{kind}", "sequence_number": number, **fields})


def _output(reply: ModelReply) -> Iterator[Json]:
    if reply.reasoning:
        content = [{"type": "reasoning_text", "text": reply.reasoning}]
        yield {"type": "reasoning", "id": f"rs_{reply.id}", "summary": [], "content": content}
    if reply.text or not reply.calls:
        yield {
            "type": "message",
            "id": f"msg_{reply.id}",
            "role": "assistant",
            "status": "incomplete" if reply.cut_off else "completed",
            "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
        }
    for call in reply.calls:
        yield {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "call_id": call.id,
            "name": call.name,
            "arguments": encode(call.arguments).decode(),
            "status": "completed",
        }


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = response | {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(response["output"]):
        place = {"item_id": item["id"], "output_index": index}
        empty: Json = {"arguments": ""} if item["type"] == "function_call" else {"content": []}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if item["type"] == "function_call":
            arguments = item["arguments"]
            yield "function_call_arguments.delta", place | {"delta": arguments}
            yield "function_call_arguments.done", place | {"name": item["name"], "arguments": arguments}
        else:
            (part,) = item["content"]
            place["content_index"] = 0
            yield "content_part.added", place | {"part": part | {"text": ""}}
            yield f"{part['type']}.delta", place | {"delta": part["text"], "logprobs": []}
            yield f"{part['type']}.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}
