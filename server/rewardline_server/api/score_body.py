"""The body of `POST /score`, taken apart so that each field of each sample stays JSON."""

import json
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw
from pydantic import Field, SkipValidation

from rewardline import ConfigError, RewardSpec, Sample
from rewardline.client import schema
from rewardline.internal import json_text
from rewardline.internal.validation import validate
from rewardline_server.api.body import check_depth, invalid_json, parse_json, too_many_values
from rewardline_server.api.routing import JsonRoute
from rewardline_server.config import MAX_DEPTH, Limits
from rewardline_server.samples import raw_json
from rewardline_server.samples.raw_sample import FIELDS
from rewardline_server.scoring.service import check_count

SAMPLE_LEVEL = 3
"""A sample is an object, in an array, in the body."""


class ScoreRequest(schema.ScoreRequest):
    # The service validates these two: samples once there is room for them, and rewards once for a run.
    samples: SkipValidation[list[Sample]]
    rewards: SkipValidation[list[RewardSpec | str] | None] = None  # type: ignore[assignment]
    """Left out: the config's `default`."""
    shared: dict[str, Any] = Field(default_factory=dict)
    """Values by name. A sample with `"shared": {"answer": NAME}` has that value as its `answer`."""


class _Parts(msgspec.Struct, forbid_unknown_fields=True):
    samples: list[dict[str, Raw]]
    shared: dict[str, Raw] = {}
    rewards: Raw = Raw()
    context: Raw = Raw()
    fingerprint: Raw = Raw()
    partial_groups: Raw = Raw()


_split = msgspec.json.Decoder(_Parts).decode
_read_references = msgspec.json.Decoder(dict[str, str]).decode


class ScoreRoute(JsonRoute):
    def parse(self, body: bytes, limits: Limits) -> Any:
        if limits.depth < MAX_DEPTH:
            check_depth(body, limits.depth)
        most = max(raw_json.MOST_VALUES, (len(FIELDS) + 2) * limits.samples)
        if raw_json.may_have_more_members(body, most) and raw_json.has_more_values(body, most, SAMPLE_LEVEL):
            raise too_many_values()
        try:
            parts, to_bytes = _split_leniently(body)
        except msgspec.ValidationError as error:
            _check_shape(parse_json(body, limits))
            raise ConfigError(str(error)) from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise invalid_json(error) from None
        check_count(len(parts.samples), limits)
        shared = {name: to_bytes(value) for name, value in parts.shared.items()}
        samples = [{name: to_bytes(value) for name, value in sample.items()} for sample in parts.samples]
        for index, sample in enumerate(samples):
            if "shared" in sample:
                sample |= _look_up(sample.pop("shared"), sample, shared, f"samples[{index}].shared")
        fields: dict[str, Any] = {"samples": samples}
        for name in ("rewards", "context", "fingerprint", "partial_groups"):
            if value := getattr(parts, name):
                fields[name] = parse_json(to_bytes(value), limits)
        return fields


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
        raise too_many_values()
    body = raw_json.mask_nonstandard(body)
    try:
        parts = _split(body)
    except RecursionError:
        if sum(map(body.count, (b"[", b"]", b"{", b"}", b'"'))) > raw_json.MOST_VALUES:
            raise too_many_values() from None
        parts = _split(raw_json.cut_nesting(body, json_text.MOST_LEVELS))
    return parts, lambda part: raw_json.unmask(bytes(part))


def _check_shape(data: Any) -> None:
    """Say what is wrong with a body that could not be split, in the same words as for any other mistake."""
    samples = validate(ScoreRequest, data, "field").samples
    if not isinstance(samples, list):
        raise ConfigError("Input should be a valid list", "samples")
    for index, sample in enumerate(samples):
        if not isinstance(sample, dict):
            raise ConfigError("Input should be a valid dictionary", f"samples[{index}]")


def _look_up(
    references: bytes, sample: dict[str, bytes], shared: dict[str, bytes], field: str
) -> dict[str, bytes]:
    try:
        if raw_json.may_have_more_members(references):
            raise too_many_values()
        found = {name: shared[key] for name, key in _read_references(references).items()}
    except (KeyError, msgspec.DecodeError, UnicodeError):
        raise ConfigError("maps a sample's fields to names in the request's `shared`", field) from None
    if twice := found.keys() & sample.keys():
        raise ConfigError(f"{min(twice)!r:.100} is given both in the sample and as a shared value", field)
    return found
