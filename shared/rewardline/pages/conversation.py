"""An episode in the form that `conversationView` in shared.js draws."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from rewardline.completion.calls import ToolCall
from rewardline.completion.turns import Turn
from rewardline.internal import json_text

Shorten = Callable[[str], str]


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
    # Where the final text is not simply the end of the turn, the turn is shown whole.
    text = turn.final_text if turn.text.endswith(turn.final_text) else turn.text
    return {
        "role": shorten(turn.role),
        "reasoning": shorten(turn.text.removesuffix(text).strip()),
        "text": shorten(text + "".join(f" [{part}]" for part in turn.unreadable)),
        "calls": [_call(call, shorten) for call in turn.calls],
    }


def _call(call: ToolCall, shorten: Shorten) -> dict[str, Any]:
    return {
        "name": shorten(call.name),
        "arguments": shorten(call.source if call.error else json_text.encode(call.arguments).decode()),
        "error": call.error and shorten(call.error),
        "result": None if call.result is None else shorten(call.result),
    }
