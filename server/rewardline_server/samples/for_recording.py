"""What the recorder needs from samples, with as little parsing as can be."""

from collections.abc import Sequence

import msgspec
import xxhash

from rewardline import Sample
from rewardline.internal.json_text import encode
from rewardline_server.config import MAX_DEPTH
from rewardline_server.samples.raw_sample import LARGEST_CHECKED, RawSample

_MESSAGES = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])


def request_key(samples: Sequence[RawSample], scope: object, request_id: str) -> str:
    """The same for a request and its retry. `scope` is whatever else must be equal.

    A policy often writes one completion twice, so a lone sample is a retry only if the request's id recurs.
    """
    content = xxhash.xxh3_128(encode(scope))
    if len(samples) == 1:
        content.update(request_id.encode())
    for sample in samples:
        for name, data in sample.fields.items():
            if name != "token_ids":  # a client leaves them out once it learns that nothing reads them
                content.update(data)
    return content.hexdigest()[:16]


def group_fraction(sample: RawSample, step: int) -> float:
    """A hash between 0 and 1 that is the same for a group's members in every request and on every replica."""
    names = ("prompt", "answer") if sample.group is None else ("prompt",)
    task = [data for name in names if (data := sample.fields.get(name, b"null")) != b"null"]
    if sample.group is None and not task:
        task = [sample.fields["completion"]]
    return xxhash.xxh3_64_intdigest(b",".join([encode([step, str(sample.group)]), *task])) / 2**64


def decode_for_line(raw: RawSample) -> tuple[Sample, bytes | None]:
    """Where it can, the completion stays JSON: parsing and writing it again would double recording's cost."""
    completion = raw.fields["completion"]
    if not (raw.is_text or _is_plain_conversation(completion)):
        return raw.decode(), None
    if not completion.isascii():
        completion.decode()  # raises ValueError unless it is UTF-8
    return raw.with_fields(completion="").decode(), completion


def _is_plain_conversation(data: bytes) -> bool:
    """Whether it is on one line, was validated on arrival, and has nothing too deep or long for a reader."""
    if len(data) > LARGEST_CHECKED or b"\n" in data or b"\r" in data:
        return False
    try:
        values = [memoryview(value) for message in _MESSAGES.decode(data) for value in message.values()]
    except (ValueError, RecursionError):
        return False
    return all(value[0] == ord('"') or len(value) < MAX_DEPTH for value in values)
