import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from rewardline import Sample, Score, reward
from rewardline.completion.marks import THINK, THINKING, Pair
from rewardline.completion.reasoning import find_pair
from rewardline.completion.results import without_results
from rewardline_server.rewards.built_in import ignores
from rewardline_server.rewards.parsing.answers import is_blank, text_with_calls

VERSION = 1

Tag = Annotated[str, Field(pattern=r"^[\w-]+$")]


@lru_cache
def _marks_of(tags: tuple[str, ...], think: Pair) -> tuple[list[Pair], re.Pattern[str]]:
    pairs = [think if tag == "think" else Pair(f"<{tag}>", f"</{tag}>") for tag in tags]
    return pairs, re.compile("|".join(re.escape(mark) for pair in pairs for mark in pair))


@reward(deterministic=True)
@ignores("answer")
@dataclass
class Format:
    """1 if the turn holds exactly one well-formed block of each tag, in order."""

    tags: Annotated[tuple[Tag, ...], Field(min_length=1)] = ("think", "answer")
    allow_empty: bool = False
    allow_outside: Annotated[bool, Field(description="Allow text outside the blocks.")] = True

    def __call__(self, sample: Sample) -> Score:
        text = self._graded_text(sample)
        think = find_pair(text, sample._reasoning) if "think" in self.tags else None
        # Any model can type <thinking>, so it passes for <think> only where the config says so.
        if think is None or (think == THINKING and think not in sample._reasoning.marks):
            think = THINK
        if sample._opened and "think" in self.tags and not text.lstrip().startswith(think.opener):
            text = think.opener + text
        fault = self._find_fault(text, think)
        return Score(0.0, fault) if fault else Score(1.0, "well formed")

    def _graded_text(self, sample: Sample) -> str:
        """Calls and results are left out, unless their own tags are asked for."""
        turn = sample.last_turn
        text = turn.text
        if turn.calls and any(f"</{tag}>" not in text and f"</{tag}>" in sample.text for tag in self.tags):
            text = sample.text
        elif "tool_call" in self.tags:
            text = text_with_calls(turn)
        return text if "tool_response" in self.tags or "tool_result" in self.tags else without_results(text)

    def _find_fault(self, text: str, think: Pair) -> str | None:
        pairs, any_mark = _marks_of(tuple(self.tags), think)
        places: dict[str, list[int]] = {}
        for mark in any_mark.finditer(text):  # one pass, since the text may be very long
            places.setdefault(mark[0], []).append(mark.start())
        position, outside = 0, ""
        for opener, closer in pairs:
            starts, ends = places.get(opener), places.get(closer, [-1])
            if not starts:
                return f"no {opener} block"
            if len(starts) > 1 or len(ends) > 1:
                return f"more than one {opener} block"
            start, end = starts[0], ends[0]
            if end < start:
                return f"the {opener} block is not closed"
            if start < position:
                return f"the {opener} block is out of order, or inside another"
            if not self.allow_empty and is_blank(text[start + len(opener) : end]):
                return f"the {opener} block is empty"
            position, outside = end + len(closer), outside + text[position:start]
        if not self.allow_outside and (outside + text[position:]).strip():
            return "text outside the blocks"
        return None
