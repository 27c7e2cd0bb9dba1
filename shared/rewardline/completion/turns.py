"""Reads the text of one turn."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from rewardline.completion.calls import ToolCall
from rewardline.completion.channels import CHANNEL_MARKS, CHANNEL_STARTS, channels_as_tags
from rewardline.completion.marks import REASONING_PAIRS, RESULT_PAIRS, THINK, Marks, Pair, without_end_tokens
from rewardline.completion.reasoning import (
    DEFAULT_REASONING,
    Reasoning,
    Split,
    find_pair,
    split_reasoning,
    without_leading_space,
)
from rewardline.completion.results import RESULT_MARKS, before_open_result, split_results
from rewardline.completion.text_calls import CALL_MARKS, calls_holding, may_end_call, take_calls
from rewardline.completion.tools import Schemas, tool_schemas

_ANY_MARK = Marks([*CHANNEL_MARKS, *(mark for pair in (*REASONING_PAIRS, *RESULT_PAIRS) for mark in pair)])
_OTHER_STARTS = (*CHANNEL_STARTS, *(pair.opener for pair in REASONING_PAIRS if pair != THINK))
_OTHER_START = re.compile(rf"\s*+(?:{'|'.join(map(re.escape, _OTHER_STARTS))})")
_BREAK = "\ufdd0"
"""A noncharacter, which is put into a mark so that it is not recognised."""


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of a conversation, the same whichever format it came in."""

    text: str
    """All that it says, reasoning included, apart from its calls."""
    final_text: str
    """What follows the reasoning, apart from calls and tool results; empty if the reasoning never ends."""
    calls: list[ToolCall] = field(default_factory=list)
    role: str = "assistant"
    unreadable: tuple[str, ...] = ()
    """The types of its parts that are not text, such as `image_url`."""

    @property
    def reasoning(self) -> str:
        """The start of `text` that is reasoning. A tool result that the policy wrote is no part of it."""
        before = before_open_result(self.text) if RESULT_MARKS.occur_in(self.text) else self.text
        if before == self.text and self.text.endswith(self.final_text):
            return self.text.removesuffix(self.final_text)
        if not (pair := find_pair(before, DEFAULT_REASONING)):
            return ""
        return "".join(before.rpartition(pair.closer)[:2]) or before


def read_turn(text: str, tools: Any = None, reasoning: Reasoning = DEFAULT_REASONING) -> Turn:
    """Reads what a model wrote in one turn. `tools` are the schemas that it was shown."""
    return read_text(text, {} if tools is None else tool_schemas(tools), reasoning, bool(reasoning.opened))


def read_text(text: str, schemas: Schemas, reasoning: Reasoning, opened: bool) -> Turn:
    text = without_end_tokens(text)
    earlier: list[str] = []
    final = _final_text_from_the_end(text, reasoning, opened)
    if final is None or not _is_all_reasoning(text, len(text) - len(final), opened):
        text, opened = _in_tags(text, opened)
        earlier, final = _split(text, reasoning, opened)
    return _take_out_calls(text, earlier, final, schemas)


def after_reasoning(text: str, reasoning: Reasoning, opened: bool) -> str:
    """The final text, with any calls left as they were written."""
    text = without_end_tokens(text)
    final = _final_text_from_the_end(text, reasoning, opened)
    if final is None:
        text, opened = _in_tags(text, opened)
        final = _split(text, reasoning, opened).final
    return final


def _final_text_from_the_end(text: str, reasoning: Reasoning, opened: bool) -> str | None:
    """The usual turn has no mark after its last `</think>`, and its long reasoning need not be read."""
    closed_at = text.rfind(THINK.closer)
    rest = text if closed_at < 0 else text[closed_at + len(THINK.closer) :]
    if reasoning.marks or _OTHER_START.match(text) or _ANY_MARK.occur_in(rest):
        return None
    if closed_at < 0:
        return "" if opened else text
    if may_end_call(rest):
        return None
    return without_leading_space(rest)


def _is_all_reasoning(text: str, end: int, opened: bool) -> bool:
    """Whether `text[:end]` is at most one block of reasoning, so that no call stands in it."""
    if end == 0:
        return True
    is_open = opened or text.startswith(THINK.opener)
    return is_open and text.rfind(THINK.closer, 0, max(text.rfind(THINK.closer), 0)) < 0


def _take_out_calls(text: str, earlier: list[str], final: str, schemas: Schemas) -> Turn:
    calls: list[ToolCall] = []
    edits = []
    for passage in (*earlier, final):
        rest, found = take_calls(passage, schemas)
        if found:
            calls += found
            edits.append((passage, rest))
    return Turn(_edited(text, edits).rstrip(), rest.strip(), calls) if calls else Turn(text, final)


def _edited(text: str, edits: list[tuple[str, str]]) -> str:
    """Replaces each passage, from the last, since the reasoning before one may hold a draft of it."""
    pieces, end = [], len(text)
    for passage, replacement in reversed(edits):
        start = text.rfind(passage, 0, end)
        if start < 0:
            break  # it was joined across a forged result, so the text stays as it was written
        pieces += [text[start + len(passage) : end], replacement]
        end = start
    return text[:end] + "".join(reversed(pieces))


def _in_tags(text: str, opened: bool) -> tuple[str, bool]:
    tagged = channels_as_tags(text)
    # Channels say for themselves where the reasoning starts.
    return (text, opened) if tagged is None else (tagged, False)


def _split(text: str, reasoning: Reasoning, opened: bool) -> Split:
    """A mark in the arguments of a well-formed call is only text."""
    marks, pattern = _quotable_marks(reasoning.pairs)
    if not marks.occur_in(text):
        return _split_steps(text, reasoning, opened)
    closer = next((mark for mark in pattern.finditer(text) if mark[0] in reasoning.closers), None)
    if not (spans := list(calls_holding(marks, text, [0, closer.end()] if closer else [0]))):
        return _split_steps(text, reasoning, opened)
    pieces, at = [], 0
    for start, end in spans:
        pieces += [
            text[at:start],
            pattern.sub(lambda mark: mark[0][0] + _BREAK + mark[0][1:], text[start:end]),
        ]
        at = end
    earlier, final = _split_steps("".join([*pieces, text[at:]]), reasoning, opened)
    return Split([passage.replace(_BREAK, "") for passage in earlier], final.replace(_BREAK, ""))


@cache
def _quotable_marks(pairs: tuple[Pair, ...]) -> tuple[Marks, re.Pattern[str]]:
    marks = [mark for pair in (*pairs, *RESULT_PAIRS) for mark in pair]
    return Marks(marks), re.compile("|".join(map(re.escape, marks)))


def _split_steps(text: str, reasoning: Reasoning, opened: bool) -> Split:
    if not RESULT_MARKS.occur_in(text):
        return split_reasoning(text, reasoning, opened)
    # A result that answers a call ends a step of a transcript. Any other is only taken out.
    steps: list[list[str]] = [[]]
    for passage in split_results(text)[0]:
        if steps[-1] and passage.strip() and CALL_MARKS.occur_in(steps[-1][-1]):
            steps.append([])
        if passage.strip() or not steps[-1]:
            steps[-1].append(passage)
    passages = []
    for step in steps:
        earlier, final = split_reasoning("".join(step), reasoning, opened)
        passages += [*earlier, before_open_result(final)]
    return Split(passages[:-1], passages[-1].strip())
