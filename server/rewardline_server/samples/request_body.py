"""Parses request bodies within the limits. That of `/score` is split so that each sample's fields stay JSON."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from rewardline import ConfigError, RequestError
from rewardline.client.schema import ScoreRequest
from rewardline.internal import json_text
from rewardline.internal.validation import validate
from rewardline_server.config import MAX_DEPTH, Limits
from rewardline_server.samples import raw_json
from rewardline_server.samples.raw_sample import FIELDS, RawSample

SAMPLE_LEVEL = 3
"""A sample is an object, in an array, in the body."""


@dataclass(slots=True)
class ScoreBody:
    samples: list[RawSample]
    """Validated by the service, once it has room for them."""
    rewards: Any
    """Validated by the service, the first time that it sees them."""
    context: dict[str, Any]
    fingerprint: str | None
    partial_groups: bool


class _Parts(msgspec.Struct, forbid_unknown_fields=True):
    samples: list[dict[str, Raw]]
    shared: dict[str, Raw] = {}
    rewards: Raw = Raw()
    context: Raw = Raw()
    fingerprint: Raw = Raw()
    partial_groups: Raw = Raw()


_split = msgspec.json.Decoder(_Parts).decode
_read_references = msgspec.json.Decoder(dict[str, str]).decode


def parse_json(body: bytes, limits: Limits) -> Any:
    if limits.depth < MAX_DEPTH:
        _check_depth(body, limits.depth)
    if raw_json.has_more_values(body):
        raise _too_many_values()
    try:
        return json_text.decode(body, long_integers=False)  # an error message could not quote one
    except ValueError as error:
        _check_depth(body, limits.depth)
        raise _invalid_json(error) from None


def parse_score_body(body: bytes, limits: Limits) -> ScoreBody:
    if limits.depth < MAX_DEPTH:
        _check_depth(body, limits.depth)
    most = max(raw_json.MOST_VALUES, (len(FIELDS) + 2) * limits.samples)
    if raw_json.may_have_more_members(body, most) and raw_json.has_more_values(body, most, SAMPLE_LEVEL):
        raise _too_many_values()
    try:
        parts, to_bytes = _split_leniently(body)
    except msgspec.ValidationError as error:
        validate(ScoreRequest, parse_json(body, limits), "field")  # names the mistake in the usual words
        raise ConfigError(str(error)) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _invalid_json(error) from None
    check_count(len(parts.samples), limits)
    shared = {name: to_bytes(value) for name, value in parts.shared.items()}
    samples = []
    for index, sample in enumerate(parts.samples):
        fields = {name: to_bytes(value) for name, value in sample.items()}
        if "shared" in fields:
            fields |= _shared_fields(fields.pop("shared"), fields, shared, f"samples[{index}].shared")
        samples.append(RawSample(fields))
    others = {
        name: parse_json(to_bytes(value), limits)
        for name in ("rewards", "context", "fingerprint", "partial_groups")
        if (value := getattr(parts, name))
    }
    rewards = others.pop("rewards", None)
    head = validate(ScoreRequest, others | {"samples": []}, "field")
    return ScoreBody(samples, rewards, head.context or {}, head.fingerprint, head.partial_groups)


def check_count(samples: int, limits: Limits, field: str = "samples") -> None:
    if samples > limits.samples:
        message = f"a request may hold {limits.samples} samples; split it, as the client does"
        raise RequestError(message, 413, "too_large", field)


def _split_leniently(body: bytes) -> tuple[_Parts, Callable[[Raw], bytes]]:
    """The parts, and how to get a part's bytes. It takes all that Python's `json` reads, and any nesting."""
    try:
        return _split(body), bytes
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, RecursionError):
        pass
    if (encoding := json.detect_encoding(body)) != "utf-8":
        body = body.decode(encoding).encode()
    if raw_json.count_nonstandard(body) > raw_json.MOST_VALUES:
        raise _too_many_values()
    body = raw_json.mask_nonstandard(body)
    try:
        parts = _split(body)
    except RecursionError:
        if sum(map(body.count, (b"[", b"]", b"{", b"}", b'"'))) > raw_json.MOST_VALUES:
            raise _too_many_values() from None
        parts = _split(raw_json.cut_nesting(body, json_text.MOST_LEVELS))
    return parts, lambda part: raw_json.unmask(bytes(part))


def _shared_fields(
    references: bytes, own: dict[str, bytes], shared: dict[str, bytes], field: str
) -> dict[str, bytes]:
    try:
        if raw_json.may_have_more_members(references):
            raise _too_many_values()
        found = {name: shared[key] for name, key in _read_references(references).items()}
    except (KeyError, msgspec.DecodeError, UnicodeError):
        raise ConfigError("maps a sample's fields to names in the request's `shared`", field) from None
    if twice := found.keys() & own.keys():
        raise ConfigError(f"{min(twice)!r:.100} is given both in the sample and as a shared value", field)
    return found


def _check_depth(body: bytes, limit: int) -> None:
    if raw_json.is_deeper(body, limit):
        raise RequestError(f"the body is nested more than {limit} levels deep", 422, "too_deep")


def _too_many_values() -> RequestError:
    message = f"the body holds more than {raw_json.MOST_VALUES} JSON values; split the request"
    return RequestError(message, 413, "too_large")


def _invalid_json(error: Exception) -> RequestError:
    return RequestError(f"the body is not valid JSON: {error}", 400, "invalid_json")
