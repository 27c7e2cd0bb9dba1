"""An episode in the form that `conversationView` in shared.js draws."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rewardline.completion.calls import ToolCall
from rewardline.completion.turns import Turn
from rewardline.internal import json_text

Shorten = Callable[[str], str]

ARGUMENT_DEPTH = 4
"""Values nested deeper than this in a call's arguments stay JSON."""


def messages_for_page(
    prompt: Sequence[Turn], completion: Sequence[Turn], shorten: Shorten = str
) -> list[dict[str, Any]]:
    """The completion's assistant turns are numbered, and a tool's result is shown with its call."""
    messages = []
    turn_count = 0
    shown_results: Counter[str | None] = Counter()
    for at, turn in enumerate([*prompt, *completion]):
        if turn.role == "tool" and shown_results[turn.text] and not turn.unreadable:
            shown_results[turn.text] -= 1
            continue
        shown_results.update(call.result for call in turn.calls)
        is_scored = turn.role == "assistant" and at >= len(prompt)
        messages.append(_message(turn, shorten) | {"turn": turn_count if is_scored else None})
        turn_count += is_scored
    return messages


def _message(turn: Turn, shorten: Shorten) -> dict[str, Any]:
    reasoning = turn.reasoning if turn.role == "assistant" else ""
    text = turn.text.removeprefix(reasoning).lstrip("\n")
    return {
        "role": shorten(turn.role),
        "reasoning": shorten(reasoning.strip()),
        "text": shorten(text + "".join(f" [{part}]" for part in turn.unreadable)),
        "calls": [_call(call, shorten) for call in turn.calls],
    }


def _call(call: ToolCall, shorten: Shorten) -> dict[str, Any]:
    arguments = [("", call.source)] if call.error else _arguments(call.arguments)
    return {
        "name": shorten(call.name),
        "arguments": [{"name": shorten(name), "text": shorten(text)} for name, text in arguments],
        "error": call.error and shorten(call.error),
        "result": None if call.result is None else shorten(call.result),
    }


def _arguments(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Names and texts to show. A value is one line of JSON, unless JSON would escape text in it, such as code."""
    as_json = json_text.encode(value).decode()
    if "\\" not in as_json or len(path) > ARGUMENT_DEPTH:
        yield ".".join(path), as_json
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arguments(inner, (*path, str(key)))
    else:
        yield ".".join(path), str(value)
