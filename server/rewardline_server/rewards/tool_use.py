from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from jsonschema.protocols import Validator

from rewardline import InvalidTask, Sample, Score, reward
from rewardline.completion.calls import ToolCall
from rewardline.completion.tools import read_tools
from rewardline_server.rewards.built_in import BuiltIn, ignores
from rewardline_server.rewards.parsing.answers import shorten
from rewardline_server.rewards.parsing.expected_calls import value_key
from rewardline_server.rewards.parsing.schemas import find_fault, schema_validator

VERSION = 1

SHOWN_CALLS = 20


@reward(deterministic=True)
@ignores("answer")
@dataclass
class ToolUse(BuiltIn):
    """Minus the number of the episode's calls, or of its invalid or repeated ones, by turn. `weight` is the price."""

    count: Literal["calls", "invalid", "repeated"] = "calls"

    def score_range(self, size: int) -> tuple[float, float]:
        return -float(size // len("{}")), 0.0  # no call is shorter

    def reads_earlier_turns(self, answer: bytes) -> bool:
        return True

    def __call__(self, sample: Sample) -> Score:
        turns = sample.turns
        if not turns:
            raise InvalidTask("the completion has no assistant turn")
        calls = [call for turn in turns for call in turn.calls]
        turn_of_call = [index for index, turn in enumerate(turns) for _ in turn.calls]

        costs, counted = [0] * len(turns), []
        for index, call, why in zip(turn_of_call, calls, self._findings(calls, sample), strict=True):
            if why:
                costs[index] -= 1
                counted.append({"turn": index, "name": shorten(call.name), "why": shorten(why)})

        reason = (
            f"calls made: {len(calls)}"
            if self.count == "calls"
            else f"{len(counted)} of {len(calls)} calls are {self.count}"
        )
        if self.count == "invalid" and sample.info.get("tools") is None:
            reason += "; without info.tools only malformed ones count"
        details: dict[str, Any] = {} if self.count == "calls" else {self.count: counted[:SHOWN_CALLS]}
        return Score(float(sum(costs)), reason, details, turns=[float(cost) for cost in costs])

    def _findings(self, calls: list[ToolCall], sample: Sample) -> list[str | None]:
        """For each call, why it counts, or `None`."""
        if self.count == "invalid":
            validators = _validators(sample)
            return [_why_invalid(call, validators) for call in calls]
        if self.count == "repeated":
            return list(_why_repeated(calls))
        return ["it is a call" for _ in calls]


def _validators(sample: Sample) -> dict[str, Validator] | None:
    """Every schema is checked, so that calling a broken tool is no way to void a score."""
    if (tools := sample.info.get("tools")) is None:
        return None
    try:
        schemas = {tool.name: tool.json_schema for tool in read_tools(tools)}
    except ValueError as error:
        raise InvalidTask(f"info.tools cannot be read: {error}") from None
    validators = {}
    for name, schema in schemas.items():
        try:
            validators[name] = schema_validator(schema)
        except ValueError as error:
            raise InvalidTask(f"in info.tools, the schema of {shorten(name)!r} is {error}") from None
    return validators


def _why_invalid(call: ToolCall, validators: dict[str, Validator] | None) -> str | None:
    if call.error or validators is None:
        return call.error
    if call.name not in validators:
        return "there is no such tool"
    return find_fault(validators[call.name], call.arguments)


def _why_repeated(calls: list[ToolCall]) -> Iterator[str | None]:
    seen: set[Hashable] = set()
    for call in calls:
        key = (call.name, value_key(call.arguments), call.source)
        yield "the same call was made before" if key in seen else None
        seen.add(key)
