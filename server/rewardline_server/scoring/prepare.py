"""What a specification does to a sample before its reward sees it: `when`, `answer_from` and `reasoning`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import msgspec

from rewardline import Component, InvalidTask, RewardSpec
from rewardline.completion.reasoning import Reasoning
from rewardline_server.registry.returns import unscored
from rewardline_server.samples import raw_json
from rewardline_server.samples.raw_sample import RawSample, parse_field

_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def changes_samples(spec: RewardSpec) -> bool:
    return bool(spec.when or spec.answer_from or "reasoning" in spec.options)


def fields_read(spec: RewardSpec) -> set[str]:
    fields = {"info"} if spec.when else set()
    return fields | {spec.answer_from.partition(".")[0]} if spec.answer_from else fields


class Preparer:
    """For one request, so that an answer that its samples share is looked up and held once."""

    def __init__(self, spec: RewardSpec) -> None:
        self._spec = spec
        self._answers: dict[int, bytes | None] = {}
        self._opened: Reasoning | None = None

    def prepare(self, sample: RawSample) -> RawSample | Component:
        """The sample to score, or its component if it is not to be scored."""
        try:
            for key, wanted in (self._spec.when or {}).items():
                if not _matches(sample.fields.get("info", b"{}"), key, wanted):
                    return unscored("skipped", f"`when` does not match {key[:100]}")
            if self._spec.answer_from:
                answer = self._find_answer(sample, self._spec.answer_from)
                sample = replace(sample, fields=sample.fields | {"answer": answer})
        except InvalidTask as error:
            return unscored("invalid", str(error))
        if "reasoning" in self._spec.options:
            self._opened = self._opened or replace(sample.reasoning, opened=True)
            sample = replace(sample, reasoning=self._opened)
        return sample

    def _find_answer(self, sample: RawSample, path: str) -> bytes:
        field, _, inner_path = path.partition(".")
        data = sample.fields.get(field, b"{}")
        if id(data) not in self._answers:
            self._answers[id(data)] = _look_up(data, inner_path)
        if (answer := self._answers[id(data)]) is None:
            raise InvalidTask(f"the sample has no {path[:200]}")
        return answer


def _matches(info: bytes, key: str, wanted: object) -> bool:
    found = _look_up(info, key.removeprefix("info."))
    if found is None or raw_json.has_more_values(found):
        return False
    return parse_field("info", found) in (wanted if isinstance(wanted, list) else [wanted])


def _look_up(data: bytes, path: str) -> bytes | None:
    """The JSON at a dotted path."""
    members = _members(data)
    if (found := _member(members, path)) is not None:  # a column's own name may hold a dot
        return found
    head, dot, rest = path.partition(".")
    inner = _member(members, head) if dot else None
    return None if inner is None else _look_up(inner, rest)


def _member(members: Mapping[str, msgspec.Raw | bytes], name: str) -> bytes | None:
    """A table's headers come in any letter case. One that matches exactly goes first."""
    if name in members:
        return bytes(members[name])
    folded = name.casefold()
    return next((bytes(value) for key, value in members.items() if key.casefold() == folded), None)


def _members(data: bytes) -> Mapping[str, msgspec.Raw | bytes]:
    if not data.startswith(b"{"):
        return {}
    if raw_json.may_have_more_members(data) and raw_json.has_more_values(data, levels=1):
        raise InvalidTask(f"the sample has an object of more than {raw_json.MOST_VALUES} members")
    try:
        with suppress(msgspec.DecodeError):  # it may hold NaN or a lone surrogate
            return _split_object(data)
        masked = _split_object(raw_json.mask_nonstandard(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidTask(f"the sample cannot be read: {error}") from None
    return {key: raw_json.unmask(bytes(value)) for key, value in masked.items()}
