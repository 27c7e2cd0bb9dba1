"""A rollout in any message format, as the messages that chat templates take. These raise `ValueError`."""

from typing import Any

from rewardline.completion.calls import ToolCall
from rewardline.completion.marks import THINK, without_end_tokens
from rewardline.completion.messages import read_call, read_messages
from rewardline.completion.tools import read_tools
from rewardline.runs.format import SavedRollout
from rewardline.sample import Message, Sample


def prompt_messages(rollout: SavedRollout) -> list[Message]:
    messages = _as_chat(rollout.sample.prompt or "", "user")
    if rollout.system and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": rollout.system})
    return messages


def completion_messages(sample: Sample) -> list[Message]:
    """They end with the last assistant turn, since what follows it is not the policy's."""
    messages = _as_chat(sample.completion, "assistant")
    turns = [at for at, each in enumerate(messages) if each["role"] == "assistant"]
    if not turns:
        raise ValueError("there is no assistant turn")
    for at in turns:
        reasoning, closer, _ = messages[at]["content"].partition(THINK.closer)
        if closer and THINK.opener not in reasoning:  # the template opened it
            messages[at]["content"] = THINK.opener + messages[at]["content"]
    return messages[: turns[-1] + 1]


def tools_column(sample: Sample) -> dict[str, Any]:
    tools = [tool.for_chat() for tool in read_tools(sample.info.get("tools") or [])]
    return {"tools": tools} if tools else {}


def _as_chat(items: str | list[Message], role: str) -> list[Message]:
    chat: list[Message] = []
    names: dict[str | None, str] = {}
    for message in read_messages([{"role": role, "content": items}] if isinstance(items, str) else items):
        if message.unreadable:
            raise ValueError("a part is not text")
        text = without_end_tokens(message.text) if message.role == "assistant" else message.text
        chat.append({"role": message.role, "content": message.reasoning_block + text})
        if calls := list(map(read_call, message.calls)):
            chat[-1]["tool_calls"] = list(map(_call, calls))
            names |= {call.id: call.name for call in calls}
        if message.call_id in names and message.role == "tool":
            chat[-1] |= {"tool_call_id": message.call_id, "name": names[message.call_id]}
    return chat


def _call(call: ToolCall) -> dict[str, Any]:
    if call.error:
        raise ValueError("a tool call is malformed")
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
