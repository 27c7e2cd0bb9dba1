"""Finds the tool calls that a model wrote in its own text."""

import re

from rewardline.completion.call_syntax import read_calls
from rewardline.completion.calls import ToolCall, malformed_call
from rewardline.completion.marks import Marks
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
    "<atem:function_calls>": "</atem:function_calls>",  # Muse
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",  # Kimi
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",  # DeepSeek V3
    "<｜DSML｜function_calls>": "</｜DSML｜function_calls>",  # DeepSeek V3.2
    "<｜DSML｜tool_calls>": "</｜DSML｜tool_calls>",  # DeepSeek V4
    "<｜DSML｜ calls>": "</｜DSML｜ calls>",  # DeepSeek V4.1
}
CALL_MARKS = Marks(CLOSERS)
_OPENER = re.compile("|".join(map(re.escape, CLOSERS)))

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


def _take_marked_calls(text: str, schemas: Schemas) -> tuple[str, list[ToolCall]]:
    kept, calls, at = [], [], 0
    while start := _OPENER.search(text, at):
        opener, closer = start[0], CLOSERS[start[0]]
        if closer is None:
            following = _OPENER.search(text, start.end())
            body_end = end = following.start() if following else len(text)
        elif (body_end := text.find(closer, start.end())) >= 0:
            end = body_end + len(closer)
        else:
            # It stays in the text, which may be an answer that only mentions the mark.
            calls.append(malformed_call(f"a {opener} block is not closed"))
            break
        body = text[start.start() : end] if opener == "<function=" else text[start.end() : body_end]
        calls += calls_or_fault(body, schemas)
        kept.append(text[at : start.start()])
        at = end
    return "".join([*kept, text[at:]]), calls
