"""Reads a list of messages as turns, and gives each call its result."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from rewardline.completion.calls import ToolCall
from rewardline.completion.messages import Message, read_call
from rewardline.completion.reasoning import Reasoning, without_leading_space
from rewardline.completion.tools import Schemas
from rewardline.completion.turns import Turn, read_text


def read_episode(
    messages: Sequence[Message], schemas: Schemas, reasoning: Reasoning, opened: Callable[[Message], bool]
) -> list[Turn]:
    """One turn for each message, whatever its role. `opened` says whether a turn starts inside reasoning."""
    turns = []
    pending = _PendingCalls()
    for message in messages:
        if message.role == "assistant":
            turns.append(_assistant_turn(message, schemas, reasoning, opened(message)))
            pending.expect(turns[-1].calls)
            continue
        text = message.text
        turns.append(Turn(text, text, role=message.role, unreadable=tuple(message.unreadable)))
        if message.role == "tool":
            pending.answer(message.call_id, text)
    return turns


def _assistant_turn(message: Message, schemas: Schemas, reasoning: Reasoning, opened: bool) -> Turn:
    written = read_text(message.text, schemas, reasoning, opened and not message.reasoning)
    calls = [read_call(item) for item in message.calls] or written.calls
    text, final_text = written.text, written.final_text
    if len(written.calls) > len(calls):
        calls = calls + written.calls[len(calls) :]  # the text holds calls that the sender's parser missed
    if calls:
        text, final_text = text.rstrip(), final_text.strip()
    if message.reasoning:
        text, final_text = message.reasoning_block + text, without_leading_space(final_text)
    return Turn(text, final_text, calls, unreadable=tuple(message.unreadable))


class _PendingCalls:
    """Matches a result to its call by id, or else to the latest turn's first call that has none yet."""

    def __init__(self) -> None:
        self._by_id: dict[str, tuple[list[ToolCall], int]] = {}
        self._in_order: deque[tuple[list[ToolCall], int]] = deque()

    def expect(self, calls: list[ToolCall]) -> None:
        self._in_order = deque((calls, index) for index in range(len(calls)))
        self._by_id |= {
            call.id: (calls, index) for index, call in reversed(list(enumerate(calls))) if call.id
        }

    def answer(self, call_id: str | None, result: str) -> None:
        place = self._by_id.pop(call_id, None) if call_id else None
        while place is None and self._in_order:
            calls, index = self._in_order[0]
            if calls[index].result is not None:
                self._in_order.popleft()
            elif call_id and calls[index].id not in (None, call_id):
                return  # it answers a call that the episode does not hold
            else:
                place = calls, index
        if place:
            calls, index = place
            calls[index] = replace(calls[index], result=result)
