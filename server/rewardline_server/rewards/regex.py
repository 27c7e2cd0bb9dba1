import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rewardline import InvalidTask, Sample, Score, reward
from rewardline_server.rewards.parsing.answers import gold_answers, shorten

VERSION = 1

_ABOUT_CALLS = re.compile(r'tool.?call|function|python_tag|"(?:name|arguments|parameters)"', re.IGNORECASE)


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _patterns(answer: Any) -> list[str]:
    if isinstance(answer, str):
        answer = [answer]  # so that the pattern ["'"] is not taken for a list in JSON
    return [_compiles(pattern) for pattern in gold_answers(answer)]


@reward(deterministic=True)
@dataclass
class Regex:
    """1 if the text matches `pattern`, or without one the pattern in `answer`. A dot matches line breaks too."""

    pattern: Annotated[str, Field(min_length=1, max_length=10_000), AfterValidator(_compiles)] | None = None
    full_match: bool = False
    ignore_case: bool = False
    scope: Annotated[
        Literal["final", "whole"], Field(description="After the reasoning, or the whole turn.")
    ] = "final"

    def __call__(self, sample: Sample) -> Score:
        try:
            patterns = [self.pattern] if self.pattern else _patterns(sample.answer)
        except ValueError as error:
            raise InvalidTask(f"the answer is {error}") from None
        find = re.fullmatch if self.full_match else re.search
        flags = re.DOTALL | re.IGNORECASE if self.ignore_case else re.DOTALL
        for pattern in patterns:
            if match := find(pattern, self._searched_text(sample, pattern).strip(), flags):
                return Score(1.0, "matches", {"extracted": shorten(match[0])})
        return Score(0.0, "does not match")

    def _searched_text(self, sample: Sample, pattern: str) -> str:
        """Calls in the text are left out, as those that came as structure are, unless the pattern is about them."""
        turn = sample.last_turn
        if turn.calls and not _ABOUT_CALLS.search(pattern):
            return turn.final_text if self.scope == "final" else turn.text
        return sample.final_text if self.scope == "final" else sample.text
