"""A sample as a model is shown it, the same whichever format its episode came in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rewardline import InvalidTask, Sample
from rewardline.completion.calls import ToolCall
from rewardline.completion.messages import from_last_turn
from rewardline.completion.turns import Turn
from rewardline.sample import completion_turns


def only_text(turns: list[Turn], where: str) -> list[Turn]:
    for turn in turns:
        if turn.unreadable:
            raise InvalidTask(f"the {where} holds a part that is not text: {turn.unreadable[0]}")
    return turns


def graded_turn(sample: Sample, scope: str) -> Turn:
    turn = sample.last_turn
    return turn if scope == "whole" else replace(turn, text=turn.final_text)


def earlier_turns(sample: Sample) -> list[Turn]:
    """The messages of the completion that come before the graded turn."""
    if isinstance(sample.completion, str):
        return []
    turns = completion_turns(sample)
    return only_text(turns[: len(turns) - len(from_last_turn(sample.completion))], "episode")


def written_out(text: str, calls: Sequence[ToolCall]) -> str:
    blocks = [f"<tool_call>\n{call}\n</tool_call>" for call in calls]
    return "\n".join([text, *blocks] if text else blocks)


def chat_message(turn: Turn, calls_as_text: bool) -> dict[str, Any]:
    if calls_as_text or not turn.calls or any(call.error for call in turn.calls):
        return {"role": turn.role, "content": written_out(turn.text, turn.calls)}
    calls = [
        {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in turn.calls
    ]
    return {"role": turn.role, "content": turn.text, "tool_calls": calls}
