"""A call to the policy and its reply, the same whichever API carried them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rewardline.completion.calls import ToolCall
from rewardline.completion.messages import read_call, read_messages
from rewardline.completion.tools import read_tools
from rewardline.internal.json_text import encode
from rewardline.sample import Message
from rewardline_trainer.rollout.template import tool_message

Json = dict[str, Any]


class ApiError(Exception):
    """A request that is refused. Sending it again cannot help."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class ContextTooLong(ApiError):
    def __init__(self, tokens: int, limit: int) -> None:
        # Agents search the message for OpenAI's words.
        super().__init__(
            f"This model's maximum context length is {limit} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages.",
            code="context_length_exceeded",
        )
        self.tokens, self.limit = tokens, limit


@dataclass(frozen=True)
class ModelRequest:
    messages: list[Message]
    """In the form that chat templates take."""
    tools: list[Json]
    instructions: str | None = None
    """A system prompt that came apart from the messages."""
    tool_choice: str = "auto"
    """`auto`, `none` or `required`."""
    required_tool: str | None = None
    json_schema: Json | None = None
    """The schema that the reply should follow. An empty one allows any JSON."""
    stop: Sequence[str] = ()


@dataclass(frozen=True)
class ModelReply:
    id: str
    text: str
    reasoning: str
    prompt_tokens: int
    completion_tokens: int
    calls: list[ToolCall] = field(default_factory=list)
    cut_off: bool = False
    stop: str | None = None
    """The request's stop string that ended it."""


def chat_messages(items: Sequence[Json], earlier: Sequence[Message] = ()) -> list[Message]:
    """`earlier` and then `items`, which are any API's, as chat templates take them."""
    messages = list(earlier)
    names = {
        call["id"]: call["function"]["name"] for message in earlier for call in message.get("tool_calls", [])
    }
    for message in read_messages(items):
        if message.unreadable:
            raise ApiError(f"the policy reads only text, not {message.unreadable[0]!r}")
        text = "\n".join(message.texts)
        if message.role == "assistant":
            calls = [read_call(call) for call in message.calls]
            names |= {call.id or "": call.name for call in calls}
            messages.append(assistant_message(text, "\n\n".join(message.reasoning), calls))
        elif message.role == "tool":
            answered = message.call_id or ""
            messages.append(tool_message(answered, names.get(answered, "unknown"), text))
        elif message.role in ("system", "user"):
            messages.append({"role": message.role, "content": text})
        else:
            raise ApiError(f"no role is named {message.role!r:.100}")
    if not messages:
        raise ApiError("the request has no messages")
    return messages


def assistant_message(text: str, reasoning: str, calls: Sequence[ToolCall]) -> Message:
    message: Message = {"role": "assistant", "content": text}
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.source if call.error else call.arguments},
            }
            for call in calls
        ]
    return message


def chat_tools(tools: Sequence[Json] | None, function_types: Sequence[str | None]) -> list[Json]:
    """`function_types` are the values of `type` with which this API marks a function."""
    for tool in tools or []:
        if tool.get("type") not in function_types:
            raise ApiError(f"tools must be the agent's own functions, not of type {tool.get('type')!r:.100}")
    try:
        return [tool.for_chat() for tool in read_tools(tools or [])]
    except ValueError as error:
        raise ApiError(f"tools: {error}") from None


def event(data: Json) -> bytes:
    """A server-sent event, named by its `type` if it has one."""
    name = f"event: {data['type']}\n".encode() if "type" in data else b""
    return name + b"data: " + encode(data) + b"\n\n"
