"""A call's samples as request bodies. They are encoded as they are sent, so that a call of any size fits in memory."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

from rewardline.internal.json_text import encode
from rewardline.sample import Sample

SampleLike = Sample | Mapping[str, Any]

CHUNK_BYTES = 3 << 20
GROUP_BYTES = 64 << 20
"""A larger group is sent in parts, unless a reward needs it whole."""
SHARED_BYTES = 16 << 10
"""A value of this size travels once, however many of a chunk's samples have it."""

_KEYS = {name: encode(name) for name in Sample.model_fields}


class EncodedSample(NamedTuple):
    place: int
    """The sample's index among the caller's samples."""
    group: object
    fields: dict[str, bytes]
    token_count: int | None


class Chunk:
    def __init__(self) -> None:
        self.rows: list[EncodedSample] = []
        self.size = 0
        self._uses: Counter[int] = Counter()
        """How often each large value occurs, by its `id`. `Chunker` makes equal values one object."""

    def add(self, row: EncodedSample) -> None:
        self.rows.append(row)
        for data in row.fields.values():
            if len(data) >= SHARED_BYTES:
                self._uses[id(data)] += 1
                if self._uses[id(data)] > 1:
                    continue
            self.size += len(data)

    def body(self, head: Mapping[str, Any]) -> bytes:
        names = {key: b'"%d"' % number for number, key in enumerate(self._uses) if self._uses[key] > 1}
        shared: dict[bytes, bytes] = {}
        parts = [encode(head)[:-1], b',"samples":[']
        for row in self.rows:
            own, references = {}, {}
            for name, data in row.fields.items():
                key = _KEYS.get(name) or encode(str(name))
                if reference := names.get(id(data)):
                    references[key], shared[reference] = reference, data
                else:
                    own[key] = data
            if references:
                own[b'"shared"'] = b"".join(_object(references))
            if row is not self.rows[0]:
                parts.append(b",")
            parts += _object(own)
        parts += [b'],"shared":', *_object(shared), b"}"] if shared else [b"]}"]
        return b"".join(parts)


def _object(members: Mapping[bytes, bytes]) -> list[bytes]:
    """The pieces of a JSON object. They are joined once for the whole body, since a value may be large."""
    pieces = [piece for key, data in members.items() for piece in (b",", key, b":", data)]
    return [b"{", *pieces[1:], b"}"]


class Chunker:
    """Reads ahead as far as one chunk, which tells a large call from a small one."""

    def __init__(self, samples: Iterable[SampleLike], batch_size: int) -> None:
        self._batch_size = batch_size
        self.unread: Collection[str] = ()
        """Fields that are left out, because no reward reads them."""
        self.needs_whole_groups = True
        self._last: dict[str, tuple[object, bytes]] = {}
        """Each field's latest large value, and its JSON."""
        self._is_sequence = isinstance(samples, Sequence)
        self._rows = itertools.starmap(
            self._encode, _in_groups(samples) if isinstance(samples, Sequence) else enumerate(samples)
        )
        self._ahead: list[EncodedSample] = []
        size = 0
        for row in self._rows:
            self._ahead.append(row)
            if (size := size + sum(map(len, row.fields.values()))) > CHUNK_BYTES:
                break
        self.is_large = size > CHUNK_BYTES

    def __iter__(self) -> Iterator[Chunk]:
        """At least one chunk, even of no samples."""
        chunk = Chunk()
        for group in self._groups():
            too_many = len(chunk.rows) + len(group.rows) > self._batch_size
            if chunk.rows and (too_many or chunk.size + group.size > CHUNK_BYTES):
                yield chunk
                chunk = Chunk()
            for row in group.rows:
                chunk.add(row)
        yield chunk

    def _groups(self) -> Iterator[Chunk]:
        rows: Iterable[EncodedSample] = map(self._without_unread, itertools.chain(self._ahead, self._rows))
        if self.needs_whole_groups and not self._is_sequence:  # only at the end is a group known to be whole
            groups: dict[object, list[EncodedSample]] = {}
            for row in rows:
                groups.setdefault(row.group, []).append(row)
            rows = itertools.chain.from_iterable(groups.values())
        for _, members in itertools.groupby(rows, key=lambda row: row.group):
            group = Chunk()
            for row in members:
                if group.size > GROUP_BYTES and not self.needs_whole_groups:
                    yield group
                    group = Chunk()
                group.add(row)
            yield group

    def _encode(self, place: int, sample: SampleLike) -> EncodedSample:
        values = _values(sample)
        ids = values.get("token_ids")
        count = len(ids) if isinstance(ids, Sized) and values.get("num_tokens") is None else None
        fields = {name: self._json(name, value) for name, value in values.items() if name not in self.unread}
        return EncodedSample(place, _group_key(place, values.get("group")), fields, count)

    def _json(self, name: str, value: object) -> bytes:
        last = self._last.get(name)
        if last and last[0] is value and self._is_sequence:  # a generator may have changed it since
            return last[1]
        data = encode(value)
        if len(data) < SHARED_BYTES or name not in ("prompt", "answer", "info"):
            return data
        self._last[name] = value, last[1] if last and last[1] == data else data
        return self._last[name][1]

    def _without_unread(self, row: EncodedSample) -> EncodedSample:
        for name in self.unread:
            row.fields.pop(name, None)
        if row.token_count is not None and "token_ids" in self.unread:
            row.fields["num_tokens"] = b"%d" % row.token_count
        return row


def _values(sample: SampleLike) -> Mapping[str, Any]:
    if isinstance(sample, Sample):
        return {name: value for name, value in vars(sample).items() if value is not None and name in _KEYS}
    return sample if isinstance(sample, Mapping) else dict(sample)


def _group_key(place: int, group: object) -> object:
    return place if group is None else str(group)


def _in_groups(samples: Sequence[SampleLike]) -> Iterator[tuple[int, SampleLike]]:
    """Each sample and its index, with the members of a group one after another."""
    groups: dict[object, list[tuple[int, SampleLike]]] = {}
    for place, sample in enumerate(samples):
        group = sample.group if isinstance(sample, Sample) else _values(sample).get("group")
        groups.setdefault(_group_key(place, group), []).append((place, sample))
    return itertools.chain.from_iterable(groups.values())
