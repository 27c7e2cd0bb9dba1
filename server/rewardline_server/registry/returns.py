"""What a reward's return value means."""

import math
import numbers
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import pydantic_core

from rewardline import Component, RewardlineError, Sample, Score
from rewardline.client.schema import Status
from rewardline.internal import json_text
from rewardline.internal.credentials import hide_credentials
from rewardline.sample import count_turns

MAX_REASON = 2000
MAX_DETAILS_BYTES = 64 << 10
MAX_DETAILS_DEPTH = 64
TURNS_TOLERANCE = 1e-5
"""How far `turns` may be from summing to their score, as a share of their size. It allows for float32."""


class BadReturn(RewardlineError):
    """A reward returned something that is not a score."""


def unscored(status: Status, reason: str) -> Component:
    return Component(score=None, status=status, reason=reason)


def read_components(returned: Any, samples: Sequence[Sample], takes_many: bool) -> list[Component]:
    """One for each sample of a call. Raises `BadReturn` if there are more scores, or fewer."""
    returned = _plain(returned)
    if not (takes_many and isinstance(returned, Sequence) and not isinstance(returned, str | bytes)):
        returned = [returned] * len(samples)
    if len(returned) != len(samples):
        raise BadReturn(f"the reward returned {len(returned)} scores for {len(samples)} samples")
    return [read_component(_plain(each), sample) for each, sample in zip(returned, samples, strict=True)]


def read_component(returned: Any, sample: Sample) -> Component:
    if isinstance(returned, Mapping) and "score" in returned:  # as verl's rewards explain themselves
        returned = Score(returned["score"], details={k: v for k, v in returned.items() if k != "score"})
    score = returned if isinstance(returned, Score) else Score(returned)
    reason, details = clean_reason(score.reason), {}
    try:
        details = _read_details(score.details) if score.details else {}
        if score.value is None:
            return Component(
                score=None, status="skipped", reason=reason or "the reward returned None", details=details
            )
        value = _read_number(score.value)
        turns = None if score.turns is None else _read_turns(score.turns, value, count_turns(sample))
    except BadReturn as error:
        return Component(score=None, status="error", reason=clean_reason(error), details=details)
    reason = reason or f"the reward returned {value:g}"
    return Component(score=value, status="ok", reason=reason, details=details, turns=turns)


def clean_reason(reason: object) -> str:
    text = str(reason)[:MAX_REASON]
    return text if text.isascii() else text.encode(errors="replace").decode()


def clean_failure(reason: object) -> str:
    """An exception's message may quote a URL or a header."""
    return clean_reason(hide_credentials(str(reason)))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy and torch


def _read_number(value: Any) -> float:
    value = _plain(value)
    if not isinstance(value, float | int | numbers.Real | Decimal):
        raise BadReturn(f"the reward returned a {type(value).__name__}, not a number")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise BadReturn(f"the reward returned {number}")
    return number


def _read_turns(given: Any, value: float, count: int) -> list[float] | None:
    given = _plain(given)
    if not isinstance(given, Sequence) or isinstance(given, str | bytes):
        raise BadReturn(f"the reward's turns must be a list of numbers, not a {type(given).__name__}")
    if len(given) != count:
        raise BadReturn(f"the reward gave {len(given)} turns for a sample of {count} assistant turns")
    turns = [_read_number(each) for each in given]
    missing, size = value - sum(turns), max(1.0, sum(map(abs, turns)))
    if not (math.isfinite(missing) and abs(missing) <= TURNS_TOLERANCE * size):
        raise BadReturn(f"the reward's turns sum to {sum(turns):g}, and its score is {value:g}")
    if turns and abs(missing) > 1e-12 * size:
        turns[-1] += missing
    return turns or None


def _read_details(details: Any) -> dict[str, Any]:
    """The details as JSON values. One that is too large is left out, so that the sample keeps its score."""
    try:
        encoded = json_text.encode(details)
    except (ValueError, RecursionError) as error:
        raise BadReturn(f"the reward's details are not JSON: {error}") from None
    if not encoded.startswith(b"{"):
        raise BadReturn("the reward's details must be a dict")
    if len(encoded) <= MAX_DETAILS_BYTES and (whole := _parse_for_client(encoded)) is not None:
        return whole
    kept: dict[str, Any] = {}
    left_out, room = [], MAX_DETAILS_BYTES
    members = [(key, json_text.encode({key: value})) for key, value in dict(details).items()]
    for key, member in sorted(members, key=lambda pair: len(pair[1])):
        if len(member) <= room and (parsed := _parse_for_client(member)) is not None:
            kept |= parsed
            room -= len(member)
        else:
            left_out.append(str(key))
    return kept | {"left_out": clean_reason(f"too large: {', '.join(left_out)}")}


def _parse_for_client(encoded: bytes) -> dict[str, Any] | None:
    """`None` if, inside a response, it would be too deep for the client's parser or hold too long an integer."""
    may_be_deep = encoded.count(b"[") + encoded.count(b"{") > MAX_DETAILS_DEPTH
    padding = 200 - MAX_DETAILS_DEPTH  # that parser takes 200 levels
    try:
        if may_be_deep:
            pydantic_core.from_json(b"[" * padding + encoded + b"]" * padding)
        parsed: dict[str, Any] = pydantic_core.from_json(encoded)
    except ValueError:
        return None
    return parsed
