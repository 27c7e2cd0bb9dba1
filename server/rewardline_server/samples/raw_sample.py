"""A sample as the service holds it: the JSON of each field, which only a worker parses."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import pydantic_core
import xxhash

from rewardline import ConfigError, InvalidTask, Sample
from rewardline.completion.reasoning import DEFAULT_REASONING, Reasoning
from rewardline.internal import json_text
from rewardline.internal.dotted_path import look_up
from rewardline.internal.validation import validate
from rewardline.sample import cut_after_turn, with_reasoning
from rewardline_server.config import MAX_DEPTH
from rewardline_server.samples import raw_json

FIELDS = tuple(Sample.model_fields)
LARGEST_CHECKED = 2 * raw_json.MOST_VALUES
"""Bytes of messages that are validated on arrival. Larger ones are left to a worker, whose memory is limited."""
LONGEST_NUMBER = 4000
"""Digits of an `id`, a `group` or a count. A response or a record with a longer one could not be parsed."""

_SEED = secrets.randbits(64)  # so that nobody can prepare two samples with one hash


def hash_bytes(data: bytes) -> bytes:
    return xxhash.xxh3_128_digest(data, _SEED)


@dataclass(slots=True)
class RawSample:
    fields: dict[str, bytes]
    id: str | int | None = None
    group: str | int | None = None
    token_count: int | None = None
    reasoning: Reasoning = DEFAULT_REASONING
    last_turn: int | None = None
    """The index of the assistant turn after which the episode is cut off, for `options.turns`."""
    _hashes: dict[str, bytes] | None = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "RawSample":
        """A sample from fields that are already parsed."""
        return cls({name: json_text.encode_exactly(value) for name, value in row.items()})

    def validate(self, reasoning: Reasoning = DEFAULT_REASONING, keep_token_ids: bool = True) -> None:
        """Check the fields without parsing the long ones, and fill in the attributes. Raises `ConfigError`."""
        fields, self.reasoning = self.fields, reasoning
        self.token_count = _count_integers(fields["token_ids"]) if "token_ids" in fields else None
        unchecked = {
            name: _parse_to_check(name, data)
            for name, data in fields.items()
            if not (_needs_no_check(name, data) or (name == "token_ids" and self.token_count is not None))
        }
        if unchecked or "completion" not in fields:
            checked = validate(
                Sample, {"completion": ""} | unchecked if "completion" in fields else unchecked, "field"
            )
            self.id, self.group = checked.id, checked.group
            if checked.num_tokens is not None:
                self.token_count = checked.num_tokens
            elif checked.token_ids is not None:
                self.token_count = len(checked.token_ids)
        if not keep_token_ids:
            fields.pop("token_ids", None)

    @property
    def is_text(self) -> bool:
        """Whether the completion is text, and not an episode."""
        return self.fields["completion"].startswith(b'"')

    @property
    def completion_size(self) -> int:
        return len(self.fields["completion"])

    @property
    def is_too_large_to_decode(self) -> bool:
        """Whether only a worker may parse the completion."""
        return raw_json.has_more_values(self.fields["completion"])

    @property
    def max_turns(self) -> int:
        """An upper bound on an episode's turns, found without parsing it."""
        return self.fields["completion"].count(b"{")

    def with_fields(self, **values: Any) -> "RawSample":
        return replace(self, fields=self.fields | RawSample.of(values).fields)

    @property
    def size(self) -> int:
        return sum(map(len, self.fields.values()))

    def select(self, names: Collection[str]) -> dict[str, bytes]:
        """The named fields. Without `token_ids`, `num_tokens` gives their count."""
        selected = {name: data for name, data in self.fields.items() if name in names}
        if "completion" not in selected:  # a sample must have one, and a cut needs its turns
            selected["completion"] = b'""' if self.last_turn is None else self.fields["completion"]
        if self.token_count is not None and "token_ids" not in selected:
            selected["num_tokens"] = json_text.encode(self.token_count)
        return selected

    def key(self, names: Collection[str]) -> bytes:
        """Equal for two samples only if they are the same to a reward that reads the named fields."""
        if self._hashes is None:
            self._hashes = {name: hash_bytes(_without_spaces(data)) for name, data in self.fields.items()}
        hashes = b",".join([self._hashes.get(name, b"") for name in names])
        return hashes + json_text.encode((self.token_count, self.reasoning.opened, self.last_turn))

    def decode(self, names: Collection[str] = FIELDS) -> Sample:
        """Parse it in a process whose memory has no limit. Raises `InvalidTask`."""
        fields = self.select(names)
        if any(map(raw_json.has_more_values, fields.values())):
            raise InvalidTask(f"a field of the sample holds more than {raw_json.MOST_VALUES} JSON values")
        return parse_sample(fields, self.reasoning, self.last_turn)


Groups = Sequence[Sequence[RawSample]]


class PathFinder:
    """Looks up dotted paths such as `info.tests`. A value that samples share is searched and held once."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, str], bytes | None] = {}

    def with_answer_from(self, sample: RawSample, path: str) -> RawSample:
        """Raises `InvalidTask` if nothing is there."""
        if (answer := self._find(sample, path)) is None:
            raise InvalidTask(f"the sample has no {path[:200]}")
        return replace(sample, fields=sample.fields | {"answer": answer})

    def has_value(self, sample: RawSample, path: str, values: list[Any]) -> bool:
        """Whether one of `values` is at `path`. Raises `InvalidTask`."""
        found = self._find(sample, path)
        return (
            found is not None and not raw_json.has_more_values(found) and parse_field("info", found) in values
        )

    def _find(self, sample: RawSample, path: str) -> bytes | None:
        name, _, inner_path = path.partition(".")
        data = sample.fields.get(name, b"{}")
        if (id(data), inner_path) not in self._found:
            self._found[id(data), inner_path] = look_up(data, inner_path, parse=raw_json.split_container)
        return self._found[id(data), inner_path]


def parse_sample(fields: Mapping[str, bytes], reasoning: Reasoning, last_turn: int | None) -> Sample:
    """Raises `InvalidTask`."""
    values = {name: parse_field(name, data) for name, data in fields.items()}
    try:
        sample = validate(Sample, values, "field")
    except ConfigError as error:
        raise InvalidTask(str(error)) from None
    sample = with_reasoning(sample, reasoning)
    if last_turn is not None:
        sample = cut_after_turn(sample, last_turn)
    return sample


def parse_field(name: str, data: bytes) -> Any:
    """Raises `InvalidTask`."""
    try:
        return pydantic_core.from_json(data)
    except ValueError:
        pass
    if raw_json.is_deeper(data, MAX_DEPTH):
        if name != "completion":
            raise InvalidTask(f"the sample's {name} is nested more than {MAX_DEPTH} levels deep")
        data = raw_json.cut_nesting(data, MAX_DEPTH)  # the policy wrote it, so it must get a score
    try:
        return json_text.decode(data)
    except ValueError as error:
        if name == "completion" and not isinstance(error, UnicodeError):
            return json_text.decode(raw_json.quote_long_integers(data))
        raise InvalidTask(f"the sample's {name} cannot be read: {error}") from None


def _without_spaces(data: bytes) -> bytes:
    """So that callers whose JSON differs only in layout share scores. For long values it is not worth the time."""
    if len(data) < 4096 and data.startswith((b"{", b"[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.format(data, indent=-1)
    return data


def _needs_no_check(name: str, data: bytes) -> bool:
    if name in ("completion", "prompt"):
        return (
            data.startswith(b'"')
            or (name == "prompt" and data == b"null")
            or (data.startswith(b"[") and len(data) > LARGEST_CHECKED)
        )
    return name == "answer" or (name == "info" and data.startswith(b"{"))


def _parse_to_check(name: str, data: bytes) -> Any:
    if name not in FIELDS:
        return None
    if len(data) > LONGEST_NUMBER and data.lstrip(b"-")[:1].isdigit():
        raise ConfigError(f"is a number of more than {LONGEST_NUMBER} digits", name)
    if raw_json.has_more_values(data):
        raise ConfigError(f"holds more than {raw_json.MOST_VALUES} JSON values", name)
    try:
        return parse_field(name, data)
    except InvalidTask as error:
        if name in ("completion", "prompt"):
            return ""  # it is the result of this sample alone that will say so
        raise ConfigError(str(error), name) from None


def _count_integers(data: bytes) -> int | None:
    """The length of a JSON array of whole numbers, or `None` for any other value."""
    marks = data.translate(None, b"0123456789 \t\r\n")
    commas = len(marks) - 2
    if marks != b"[%s]" % (b"," * commas):
        return None
    return commas + 1 if commas or data[1:-1].strip() else 0
