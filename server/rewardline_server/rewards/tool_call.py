import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from rewardline import InvalidTask, Sample, Score, reward
from rewardline.completion.calls import ToolCall
from rewardline.completion.reasoning import DEFAULT_REASONING
from rewardline.completion.text_calls import calls_or_fault
from rewardline.completion.turns import Turn, read_text
from rewardline_server.rewards.answers import fenced_blocks
from rewardline_server.rewards.built_in import BuiltIn
from rewardline_server.rewards.parsing.answers import is_blank, shorten, structured_answer
from rewardline_server.rewards.parsing.call_matching import count_right
from rewardline_server.rewards.parsing.expected_calls import read_expected

VERSION = 1

_UNMARKED_CALL = re.compile(r"(?:\[\s*+)?(?:\{|[A-Za-z_][\w.]*+\(\s*+(?:\w++\s*+=|\)\s*+(?:[\],\n]|\Z)))")
_REPLY = re.compile(r"<response>.*</response>", re.DOTALL)
_UNREAD_CALL = re.compile(
    r"[<\[][/|｜]{0,2}[\w:｜ ]{0,12}(?i:tool[_▁ ]?(?:call|use|code)|function_?call|invoke |function[= ]name)"
    r'|"(?:arguments|parameters)"\s*+:|\[ARGS\]|to=functions\.|call:[\w.]{1,100}\{|^Action Input:'
    r"|^[ \t]*+\[?[A-Za-z_][\w.]*+\(\w++=|\[[A-Za-z_][\w.]*+\((?:\w++=|[\"'\d])",
    re.MULTILINE,
)


@reward(deterministic=True)
@dataclass
class ToolCallReward(BuiltIn):
    """1 if the turn makes exactly the calls in `answer`. With `fraction`, the share that is right."""

    ordered: bool = False
    fraction: bool = False
    scope: Annotated[Literal["turn", "episode"], Field(description="The last turn's calls, or all.")] = "turn"
    extra_arguments: Annotated[bool, Field(description="Ignore arguments that the answer lacks.")] = False

    def reads_earlier_turns(self, answer: bytes) -> bool:
        return self.scope == "episode" or (b"scope" in answer and b"episode" in answer)

    def __call__(self, sample: Sample) -> Score:
        try:
            expected = read_expected(_gold_calls(sample), self.extra_arguments)
        except ValueError as error:
            raise InvalidTask(f"the answer is not a list of tool calls: {error}") from None
        last_turn = sample.last_turn
        whole_episode = self.scope == "episode" or expected.whole_episode
        turns = sample.turns if whole_episode else [last_turn]
        # An answer in JSON at the end of an episode is not one more call.
        made = [call for turn in turns for call in turn.calls] or _unmarked_calls(last_turn)

        if fault := next((call.error for call in made if call.error), None):
            return Score(0.0, f"a malformed call: {shorten(fault)}")
        if not made and is_blank(last_turn.final_text):
            return Score(0.0, "neither a call nor an answer: the turn is empty, or its reasoning never ends")
        if not made and (unread := _UNREAD_CALL.search(last_turn.final_text)):
            return Score(0.0, f"a call in a syntax that cannot be read, at {shorten(unread[0])!r}")

        def grade(calls: list[object]) -> tuple[float, str]:
            right = count_right(calls, made, self.ordered)
            # An extra call costs as much as a missing one, so that calling everything does not pay.
            share = right / max(len(calls), len(made)) if calls or made else 1.0
            return share, f"{right} of {len(calls)} expected calls, in {len(made)} made"

        share, reason = max(map(grade, expected.alternatives))
        if not (made or whole_episode) and any(turn.calls for turn in sample.turns[:-1]):
            reason += " by the last turn; `scope: episode` counts those of earlier turns"
        called = [shorten(call.name) for call in made[:20]]
        return Score(share if self.fraction else float(share == 1), reason, {"called": called})


def _gold_calls(sample: Sample) -> Any:
    """The answer is calls as data, or a gold turn: as a chat message, or as text, which ToolRL has."""
    try:
        answer = structured_answer(sample.answer)
    except InvalidTask:
        if not isinstance(sample.answer, str):
            raise
        turn = read_text(sample.answer, sample._schemas, DEFAULT_REASONING, opened=False)
        calls = turn.calls
        # Any other text could be a column that was taken for the answer by mistake.
        if not calls and not _REPLY.fullmatch(turn.final_text.strip()):
            raise InvalidTask(
                "the answer is text, but neither JSON nor a turn with calls or a <response>"
            ) from None
    else:
        if not (isinstance(answer, dict) and answer.get("role") == "assistant"):
            return answer
        calls = Sample(completion=[answer], info=sample.info).last_turn.calls
    if fault := next((call.error for call in calls if call.error), None):
        raise ValueError(fault)
    return [{"name": call.name, "arguments": call.arguments} for call in calls]


def _unmarked_calls(turn: Turn) -> list[ToolCall]:
    """Where a call is what the task asks for, plain JSON or Python is one, also in a code block."""
    text = turn.final_text.strip()
    if not _UNMARKED_CALL.match(text):
        blocks = fenced_blocks(text, ("json", "tool_call", "tool_code"))
        text = blocks[-1].code.strip() if blocks else ""
    return calls_or_fault(text, {}) if _UNMARKED_CALL.match(text) else []
