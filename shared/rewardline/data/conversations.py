"""Conversations and tool schemas, from the forms that data sets store into chat messages."""

import json
from typing import Any

from rewardline.completion.messages import read_messages
from rewardline.completion.tools import read_tool
from rewardline.data.records import Record, without_nulls
from rewardline.errors import ConfigError
from rewardline.internal.dotted_path import look_up, parsed

Messages = list[dict[str, Any]]

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "observation": "tool"}


def split_episode(items: Messages, turns: int | None = None) -> tuple[Messages, Messages]:
    """The prompt, and the policy's last `turns` turns with what came between and after them.

    By default those are the turns since the user last spoke, for earlier ones may be a prompt's examples.
    """
    messages = read_messages(items)
    replies = [at for at, message in enumerate(messages) if message.role == "assistant"]
    if not replies:
        return items, []
    if turns is None:
        asked = max((at for at in range(replies[-1]) if messages[at].role == "user"), default=-1)
        turns = sum(at > asked for at in replies)
    first = replies[-turns:][0]
    start = messages[first - 1].end if first else 0
    return items[:start], items[start:]


def from_sharegpt(record: Record) -> tuple[Messages, Messages | None]:
    """The prompt and the completion, if the conversation ends with one."""
    messages = [sharegpt_message(turn) for turn in parsed(record["conversations"])]
    if record.get("system") and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": record["system"]})
    return split_episode(messages) if messages[-1]["role"] == "assistant" else (messages, None)


def sharegpt_message(turn: Any) -> dict[str, Any]:
    match turn:
        case {"from": "function_call", "value": value} if isinstance(calls := parsed(value), dict | list):
            listed = calls if isinstance(calls, list) else [calls]
            made = [{"type": "function", "function": call} for call in listed]
            return {"role": "assistant", "content": "", "tool_calls": made}
        case {"from": "function_call", "value": value}:
            return {"role": "assistant", "content": f"<tool_call>{value}</tool_call>"}
        case {"from": str(speaker), "value": value}:
            return {"role": _SHAREGPT_ROLES.get(speaker.lower(), speaker.lower()), "content": value}
        case {"role": str()}:
            return dict(turn)
    raise ConfigError(f"a turn of `conversations` needs `from` and `value`, not {json.dumps(turn):.80}")


def from_responses_request(request: Record) -> Any:
    """The prompt of a request to OpenAI's Responses API, in the plain form that chat templates take."""
    items, instructions = parsed(request["input"]), request.get("instructions")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        items = [{"role": "user", "content": request["input"]}]
    system = [{"role": "system", "content": instructions}] if instructions else []
    return system + [_plain_message(item) for item in items]


def _plain_message(item: Record) -> Record:
    if item.get("role") is None or item.get("type") not in (None, "message"):
        return item
    content = item.get("content")
    if isinstance(content, list) and all(isinstance(look_up(part, "text"), str) for part in content):
        content = "".join(look_up(part, "text") for part in content)
    fields = {key: value for key, value in item.items() if value is not None and key != "type"}
    return fields | {"content": content}


def chat_tools(tools: Any) -> list[Record] | None:
    """Tool schemas as the chat API and chat templates take them."""
    listed = [tools] if isinstance(tools, dict) else tools
    if not (isinstance(listed, list) and listed and all(isinstance(tool, dict) for tool in listed)):
        return None
    return [read_tool(tool).for_chat() if "name" in tool else tool for tool in without_nulls(listed)]
