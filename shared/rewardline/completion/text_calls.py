"""Finds the tool calls that a model wrote in its own text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rewardline.completion.call_syntax import read_calls
from rewardline.completion.calls import ToolCall, malformed_call
from rewardline.completion.literals import json_length
from rewardline.completion.marks import Marks
from rewardline.completion.minimax import NAMESPACE
from rewardline.completion.tools import Schemas

# Each opener's closer. Where there is none, the call runs to the next opener or the end of the turn.
CLOSERS = {
    "<tool_call>": "</tool_call>",  # Qwen, Hermes, GLM, Nemotron 3, SmolLM3
    "<function=": "</function>",  # Llama 3.1's custom tools, and gpt-oss once its channels are rewritten
    "<|python_tag|>": None,  # Llama 3
    "<|python_start|>": "<|python_end|>",  # Llama 4
    "[TOOL_CALLS]": None,  # Mistral
    "<|tool_call>": "<tool_call|>",  # Gemma 4
    "<|tool_call|>": None,  # Granite
    "<|tool_call_start|>": "<|tool_call_end|>",  # LFM
    "<function_calls>": "</function_calls>",  # OLMo 3
    "<TOOLCALL>": "</TOOLCALL>",  # Nemotron 2
    "<seed:tool_call>": "</seed:tool_call>",
    "<minimax:tool_call>": "</minimax:tool_call>",
    f"{NAMESPACE}<tool_call>": f"{NAMESPACE}</tool_call>",  # MiniMax M3
    "<|open|>tools<|sep|>": "<|close|>tools<|sep|>",  # Kimi K3
    "<atem:function_calls>": "</atem:function_calls>",  # Muse
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",  # Kimi
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",  # DeepSeek V3
    "<｜DSML｜function_calls>": "</｜DSML｜function_calls>",  # DeepSeek V3.2
    "<｜DSML｜tool_calls>": "</｜DSML｜tool_calls>",  # DeepSeek V4
    "<｜DSML｜ calls>": "</｜DSML｜ calls>",  # DeepSeek V4.1
}
CALL_MARKS = Marks(CLOSERS)
_OPENER = re.compile("|".join(map(re.escape, CLOSERS)))
_GRANITE_OPENERS = ("<tool_call>", "<|tool_call|>")
_JSON_RUN = re.compile(
    r'(?:[\w.-]++(?:>|\[ARGS\]))?\s*+(?P<start>[\[{])(?:"(?:[^"\\]|\\.)*+"|[\s\w{}\[\],:;.+-])*+'
)
_CLOSER_MARKS = Marks(closer for closer in CLOSERS.values() if closer)
_STRING_END = re.compile(r"""["'] ?[,:}\])]""")

_BARE_JSON = re.compile(
    r'\s*+(?:\[\s*+)?\{\s*+(?:"type":\s*+"function",\s*+)?(?:"function":\s*+\{\s*+)?'
    r'"name":\s*+"([^"]*+)",\s*+"(?:arguments|parameters)":'
)
_BARE_PYTHON = re.compile(r"\s*+(\[\s*+)?([A-Za-z_][\w.]*+)\(")


def take_calls(text: str, schemas: Schemas) -> tuple[str, list[ToolCall]]:
    """`text` without its calls, and the calls. Only text outside the reasoning should be given."""
    if CALL_MARKS.occur_in(text):
        return _take_marked_calls(text, schemas)
    if start := _BARE_JSON.match(text):
        name, is_distinctive = start[1], True
    elif start := _BARE_PYTHON.match(text):
        name, is_distinctive = start[2], bool(start[1])
    else:
        return text, []
    if name in schemas:
        calls = calls_or_fault(text, schemas)
        # "search() finds nothing" only starts like a call.
        return ("", calls) if is_distinctive or not calls[0].error else (text, [])
    # Without marks or a known name it may as well be an answer, so it also stays in the text.
    calls = calls_or_fault(text, schemas) if is_distinctive else []
    return text, [] if any(call.error for call in calls) else calls


def calls_or_fault(body: str, schemas: Schemas) -> list[ToolCall]:
    try:
        return read_calls(body, schemas)
    except ValueError as error:
        return [malformed_call(error, body.strip())]


class _Block(NamedTuple):
    start: int
    end: int
    body: str


def may_end_call(text: str) -> bool:
    """Whether `text` could be the rest of a call, from somewhere inside one of its arguments."""
    if _CLOSER_MARKS.occur_in(text):
        return True
    ends_in_bracket = text.rstrip().endswith(("}", "]", ")")) or "}]" in text
    return ends_in_bracket and bool(_STRING_END.search(text))


def calls_holding(marks: Marks, text: str, bare_starts: list[int]) -> Iterator[tuple[int, int]]:
    """The span of each well-formed call that has one of `marks` in it. A bare call starts at one of `bare_starts`."""
    for at in bare_starts:
        if (_BARE_JSON.match(text, at) or _BARE_PYTHON.match(text, at)) and _holds(marks, text[at:]):
            yield at, len(text)
            return
    at = 0
    while start := _OPENER.search(text, at):
        # If the opener comes again first, this one was only mentioned, or began a draft that was dropped.
        again = text.find(start[0], start.end())
        block = _block(text, start, len(text) if again < 0 else again)
        at = start.end()
        if block and _holds(marks, block.body):
            yield block.start, block.end
            at = block.end


def _holds(marks: Marks, body: str) -> bool:
    return marks.occur_in(body) and not any(call.error for call in calls_or_fault(body, {}))


def _take_marked_calls(text: str, schemas: Schemas) -> tuple[str, list[ToolCall]]:
    kept, calls, at = [], [], 0
    while start := _OPENER.search(text, at):
        if not (block := _block(text, start, len(text))):
            # It stays in the text, which may be an answer that only mentions the mark.
            calls.append(malformed_call(f"a {start[0]} block is not closed"))
            break
        calls += calls_or_fault(block.body, schemas)
        kept.append(text[at : block.start])
        at = block.end
    return "".join([*kept, text[at:]]), calls


def _block(text: str, start: re.Match[str], limit: int) -> _Block | None:
    """The block that `start` opens, or `None` if it is not closed before `limit`."""
    opener, closer, at = start[0], CLOSERS[start[0]], start.end()
    json = _JSON_RUN.match(text, at) if closer or opener in _GRANITE_OPENERS else None
    if json and closer and text.startswith(closer, json.end()):
        body_end = json.end()  # a closer inside a string is only text
    elif json and json["start"] == "[" and opener in _GRANITE_OPENERS and (end := _list_end(json)):
        return _Block(start.start(), end, text[at:end])
    elif closer is None:
        following = _OPENER.search(text, at)
        body_end = following.start() if following else len(text)
    elif (body_end := text.find(closer, at, limit)) < 0:
        return None
    end = body_end + len(closer or "")
    return _Block(
        start.start(), end, text[start.start() : end] if opener == "<function=" else text[at:body_end]
    )


def _list_end(json: re.Match[str]) -> int | None:
    """Granite 3 has no closer: its list of calls ends at the `]`."""
    with suppress(ValueError):
        return json.start() + json_length(json[0])
    return None
