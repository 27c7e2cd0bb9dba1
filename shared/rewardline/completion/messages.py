"""Brings chat messages, Responses items and Anthropic's blocks into one shape."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rewardline.completion.calls import ToolCall, call_from_object, make_call
from rewardline.completion.marks import THINK, TOOL_RESPONSE, without_end_tokens
from rewardline.completion.results import split_results

Item = dict[str, Any]

_TEXT_TYPES = ("text", "input_text", "output_text")
_REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_RESULT_ROLES = ("tool", "function", "ipython", "environment")
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "id")


@dataclass(slots=True)
class Message:
    role: str
    end: int
    """The index after this message's last item."""
    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    """Reasoning that came apart from the text."""
    calls: list[Item] = field(default_factory=list)
    call_id: str | None = None
    """The call that a tool's message answers."""
    unreadable: list[str] = field(default_factory=list)
    has_message: bool = False
    """Whether one of the turn's items has a role."""
    is_last_turn: bool = False

    @property
    def text(self) -> str:
        return "".join(self.texts)

    @property
    def is_blank(self) -> bool:
        return not (
            self.calls or self.unreadable or any(self.reasoning) or without_end_tokens(self.text).strip()
        )

    @property
    def reasoning_block(self) -> str:
        reasoning = "\n\n".join(filter(None, self.reasoning))
        return THINK.opener + reasoning + THINK.closer if reasoning else ""


def read_messages(items: Sequence[Item]) -> list[Message]:
    """One message for each assistant turn, each tool result and whatever else was said."""
    messages: list[Message] = []
    for end, item in enumerate(items, start=1):
        role = _role(item)
        if role in _RESULT_ROLES:
            messages.append(_result(item, end))
        elif role != "assistant":
            messages += _other_messages(item, role, end)
        else:
            if not (messages and _continues(messages[-1], item)):
                messages.append(Message("assistant", end))
            messages += _add_to_turn(messages[-1], item, end)
    if turn := next((message for message in reversed(messages) if message.role == "assistant"), None):
        turn.is_last_turn = True
    return messages


def from_last_turn(items: Sequence[Item]) -> list[Message]:
    """The last assistant turn that is not blank, and the messages after it. Earlier ones are seldom read."""
    start = len(items)
    while start and _role(items[start - 1]) != "assistant":
        start -= 1
    while start and _role(items[start - 1]) == "assistant":
        start -= 1
    messages = read_messages(items[start:])
    if start and all(message.is_blank for message in messages if message.role == "assistant"):
        messages = read_messages(items)
    turns = [index for index, message in enumerate(messages) if message.role == "assistant"]
    written = [index for index in turns if not messages[index].is_blank]
    return messages[(written or turns)[-1] :] if turns else []


def read_call(item: Item) -> ToolCall:
    if not item:
        return call_from_object(item)
    kind = _type(item)
    if kind == "custom_tool_call":
        call = make_call(item.get("name"), {"input": item.get("input")})
    elif kind.endswith("_call") and not ("name" in item or "function" in item):  # a hosted tool
        given = {key: item[key] for key in ("action", "code", "queries", "operation") if key in item}
        call = make_call(kind.removesuffix("_call"), given)
    else:
        call = call_from_object(item)
    output = next((item[key] for key in ("output", "outputs", "results") if item.get(key) is not None), None)
    return replace(call, id=_id(item), result=None if output is None else _as_text(output))


def message_text(item: Item) -> str:
    """The text parts of one chat message."""
    texts = (part.get("text") for part in _parts(item.get("content")) if _type(part) in _TEXT_TYPES)
    return "".join(text for text in texts if isinstance(text, str))


def _role(item: Item) -> str:
    if isinstance(role := item.get("role"), str):
        return role
    return "user" if _is_result(item) or _type(item).startswith("input_") else "assistant"


def _continues(last: Message, item: Item) -> bool:
    """The Responses API spreads a turn over several items: its reasoning, its message and its calls."""
    if last.role != "assistant":
        return False
    if item.get("role"):
        is_response_item = _type(item) == "message"
        return not last.has_message and (is_response_item or not last.calls)
    return _type(item) != "reasoning" or not (last.has_message or last.calls)


def _add_to_turn(turn: Message, item: Item, end: int) -> list[Message]:
    """Returns the results of hosted tools, which Anthropic puts inside the turn."""
    turn.end = end
    parts = [item]
    if item.get("role"):
        parts = _parts(item.get("content"))
        turn.has_message = True
        if isinstance(refusal := item.get("refusal"), str):
            turn.texts.append(refusal)
        turn.reasoning += [item[key] for key in _REASONING_KEYS if isinstance(item.get(key), str)][:1]
        calls = item.get("tool_calls") or item.get("function_call") or []
        turn.calls += [each if isinstance(each, dict) else {} for each in _listed(calls)]
    results = []
    for part in parts:
        kind = _type(part)
        if kind in _REASONING_TYPES:
            turn.reasoning.append(_reasoning_text(part))
        elif kind.endswith(("_call", "tool_use")) and kind != "image_generation_call":
            turn.calls.append(part)
        elif _is_result(part):
            results.append(_result(part, end))
        elif kind != "mcp_list_tools":
            _add_content(turn, part)
    return results


def _other_messages(item: Item, role: str, end: int) -> Iterator[Message]:
    message = Message("system" if role == "developer" else role, end)
    parts = _parts(item.get("content")) if item.get("role") else [item]
    for part in parts:
        if _is_result(part):
            yield _result(part, end)
        else:
            _add_content(message, part)
    if role == "user" and message.text.lstrip().startswith(TOOL_RESPONSE.opener):  # as Qwen is shown results
        passages, results = split_results(message.text)
        yield from (Message("tool", end, [result]) for result in results)
        message.texts = [passage for passage in passages if passage.strip()]
    if message.texts or message.unreadable or not parts:
        yield message


def _result(item: Item, end: int) -> Message:
    message = Message("tool", end, call_id=_id(item))
    # Parquet fills the key that an item lacks with a null.
    content = item.get("output") if item.get("content") is None else item["content"]
    for part in [] if content is None else _listed(content):
        if isinstance(part, dict) and (_type(part) in _TEXT_TYPES or _is_media(part)):
            _add_content(message, part)
        else:
            message.texts.append(_as_text(part))
    return message


def _add_content(message: Message, part: Item) -> None:
    kind = _type(part)
    text = part.get("refusal") if kind == "refusal" else part.get("text")
    if kind in (*_TEXT_TYPES, "refusal", "") and isinstance(text, str):
        message.texts.append(text)
    elif kind not in _TEXT_TYPES:
        message.unreadable.append(kind[:100] or "untyped")


def _reasoning_text(part: Item) -> str:
    """A Responses item may have both the reasoning and a summary of it."""
    given = next((part[key] for key in ("thinking", "text", "content", "summary") if part.get(key)), "")
    return "\n\n".join(each["text"] for each in _parts(given) if isinstance(each.get("text"), str))


def _is_result(part: Item) -> bool:
    return _type(part).endswith(("tool_result", "_call_output"))


def _is_media(part: Item) -> bool:
    return any(
        word in _type(part) for word in ("image", "audio", "video", "screenshot", "document", "input_file")
    )


def _parts(content: Any) -> list[Item]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [part for part in _listed(content) if isinstance(part, dict)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _type(part: Item) -> str:
    kind = part.get("type")
    return kind if isinstance(kind, str) else ""


def _id(item: Item) -> str | None:
    return next((item[key] for key in _ID_KEYS if isinstance(item.get(key), str) and item[key]), None)


def _as_text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    except (ValueError, RecursionError):
        return "(a value too large to write out)"
