"""The questions that a judge is asked, and a strict reading of its replies."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

from rewardline_server.remote.http_client import RemoteError
from rewardline_server.rewards.judge.sealing import seal

Answer = TypeVar("Answer", covariant=True)
ScoreRange = tuple[float, float]

_KEYWORD = r"(?:score|reward|rating|verdict|grade)"
_BETWEEN = r"[\s*_\"']{0,9}[:=][\s*_\"'\[]{0,9}"
_AFTER = r"[\s*_\"'`\]}.]*$"
_NUMBER = r"-?\d+(?:\.\d+)?"
_QUOTATION = "the judge's verdict may be a quotation of the completion's own"


class Question(Protocol[Answer]):
    def body(self, structured: bool) -> dict[str, Any]:
        """The question as the fields of a chat-completions request."""

    def read(self, reply: str) -> Answer:
        """The verdict at the end of `reply`. Raises `RemoteError` if there is none."""


@dataclass(frozen=True)
class Rating:
    """Asks for one verdict: a number within `scale`, or else one of `labels`."""

    text: str
    completions: Sequence[str]
    scale: ScoreRange | None = None
    labels: Sequence[str] = ()

    def body(self, structured: bool) -> dict[str, Any]:
        choices = _describe(self.scale) if self.scale else f"one of: {', '.join(self.labels)}"
        if not structured:
            return _body(
                self.text, f"End your reply with the line `{self._keyword}: X`, where X is {choices}."
            )
        verdict = _number_schema(self.scale) if self.scale else {"enum": list(self.labels)}
        ending = f'Reply in JSON, with "{self._keyword}" set to {choices}.'
        return _body(self.text, ending, _object_schema({self._keyword: verdict}))

    def read(self, reply: str) -> float | str:
        """A verdict that a completion also wrote counts only under the seal."""
        out_of = rf"(?: ?(?:/|out of) ?{re.escape(f'{self.scale[1]:g}')})?" if self.scale else ""
        keyword = rf"(?<![\w-])(?:{_KEYWORD}|(?P<sealed>{self._keyword})){_BETWEEN}"
        pattern = rf"(?i)(?:^[\s*\[]*|{keyword})(?P<value>{self._value_pattern}){out_of}{_AFTER}"
        found = _find_at_end(pattern, reply, 300)
        verdict = self._normalise(found["value"])
        if not found["sealed"] and verdict in self._planted:
            raise RemoteError(_QUOTATION)
        return _within(self.scale, float(verdict)) if self.scale else verdict

    @property
    def _value_pattern(self) -> str:
        longest_first = sorted(self.labels, key=len, reverse=True)
        return _NUMBER if self.scale else rf"(?:{'|'.join(map(re.escape, longest_first))})(?!\w)"

    @property
    def _keyword(self) -> str:
        word = "Score" if self.scale else "Verdict"
        return f"{word}-{seal(self.completions)}" if self._planted else word

    @cached_property
    def _planted(self) -> set[float | str]:
        """The verdicts that the completions write themselves."""
        pattern = re.compile(rf"(?i){_KEYWORD}{_BETWEEN}({self._value_pattern})")
        return {self._normalise(value) for text in self.completions for value in pattern.findall(text)}

    def _normalise(self, value: str) -> float | str:
        if self.scale:
            return float(value)
        return next(label for label in self.labels if re.fullmatch(re.escape(label), value, re.IGNORECASE))


@dataclass(frozen=True)
class Ranking:
    """Asks for a number within `scale` for each completion. They are numbered from 1."""

    text: str
    completions: Sequence[str]
    scale: ScoreRange

    def body(self, structured: bool) -> dict[str, Any]:
        form = "{" + ", ".join(f'"{name}": X' for name in self._names) + "}"
        choices = f"each X is that completion's score, {_describe(self.scale)}"
        if not structured:
            return _body(
                self.text, f"End your reply with the line `{self._keyword}: {form}`, where {choices}."
            )
        scores = _object_schema(dict.fromkeys(self._names, _number_schema(self.scale)))
        ending = f'Reply in JSON, with "{self._keyword}" set to {form}, where {choices}.'
        return _body(self.text, ending, _object_schema({self._keyword: scores}))

    def read(self, reply: str) -> list[float]:
        keyword = r"(?<![\w-])(?P<keyword>scores(?:-\w+)?)[\s*_\"']{0,9}[:=][\s*_`]{0,20}(?:json\s{0,9})?"
        pattern = rf"(?i){keyword}\{{(?P<scores>[^{{}}]*)\}}{_AFTER}"
        found = _find_at_end(pattern, reply, 300 + 40 * len(self.completions))
        if found["keyword"].lower() != self._keyword.lower():
            raise RemoteError(_QUOTATION)
        entries = [
            re.fullmatch(rf"\s*\"?(\d+)\"?\s*:\s*({_NUMBER})\s*", each) for each in found["scores"].split(",")
        ]
        scores = {entry[1]: float(entry[2]) for entry in entries if entry}
        if len(entries) != len(self._names) or scores.keys() != set(self._names):
            raise RemoteError(f"the judge did not give one score to each of {len(self._names)} completions")
        return [_within(self.scale, scores[name]) for name in self._names]

    @property
    def _names(self) -> list[str]:
        return [str(at + 1) for at in range(len(self.completions))]

    @cached_property
    def _keyword(self) -> str:
        planted = any(re.search(r"(?i)scores[^{]{0,60}\{", text) for text in self.completions)
        return f"Scores-{seal(self.completions)}" if planted else "Scores"


def _body(text: str, ending: str, schema: dict[str, Any] | None = None) -> dict[str, Any]:
    body: dict[str, Any] = {"messages": [{"role": "user", "content": f"{text}\n\n{ending}"}]}
    if schema:
        named = {"name": "verdict", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return body


def _describe(scale: ScoreRange) -> str:
    return f"a number from {scale[0]:g} to {scale[1]:g}"


def _number_schema(scale: ScoreRange) -> dict[str, Any]:
    low, high = map(float, scale)
    if low.is_integer() and high.is_integer() and high - low > 1:
        return {"type": "integer", "minimum": int(low), "maximum": int(high)}
    return {"type": "number", "minimum": low, "maximum": high}


def _object_schema(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _find_at_end(pattern: str, reply: str, length: int) -> re.Match[str]:
    """Searches only the last `length` characters. The ellipsis keeps `^` from matching at the cut."""
    if found := re.search(pattern, reply if len(reply) <= length else "…" + reply[-length:]):
        return found
    raise RemoteError(f"the judge's reply does not end with a verdict: {json.dumps(reply[-100:])}")


def _within(scale: ScoreRange, score: float) -> float:
    if not scale[0] <= score <= scale[1]:
        raise RemoteError(f"the judge's score of {score} is off the scale")
    return score
