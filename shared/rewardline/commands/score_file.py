"""What `rewardline score` writes: one result per line, in the rows' order."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from pydantic import FiniteFloat, ValidationError

from rewardline.client.schema import Result
from rewardline.data.columns import Columns
from rewardline.data.layouts import CONVERSATIONS
from rewardline.data.reader import Row
from rewardline.data.source import COLUMNS
from rewardline.errors import ConfigError, DataError
from rewardline.internal.dotted_path import key_of, look_up
from rewardline.internal.json_text import encode
from rewardline.internal.text import printable
from rewardline.sample import Sample

FORMAT_VERSION = 1
_EARLIER_COLUMNS = {"prompt": COLUMNS["prompt"], "answer": ("answer", "ground_truth", "solution", "label")}


class _Line(Result):
    score: FiniteFloat | None
    fingerprint: str
    format_version: int
    sample_hash: str | None = None


class Saved(NamedTuple):
    result: _Line
    where: str
    end: int
    """The offset at which its line ends."""

    def confirm(self, row: Row) -> None:
        """Raise unless this is `row`'s result, as far as the line can tell."""
        if self.result.id != row.sample.id or not self._has_hash_of(row):
            raise DataError(
                f"{self.where} is not the result of {row.where}: the data, or how it is read, differs"
            )

    def _has_hash_of(self, row: Row) -> bool:
        if self.result.sample_hash in (None, _hash(row.sample)):
            return True
        return self.result.sample_hash in map(_hash, _as_earlier_releases_read(row))


def _as_earlier_releases_read(row: Row) -> Iterator[Sample]:
    """A line holds the hash of its sample, and the releases up to 0.2.0 made other samples of some rows."""
    named = {}
    for field, names in _EARLIER_COLUMNS.items():
        named[field] = next((key for name in names if (key := key_of(row.record, name))), None)
    with suppress(ConfigError):
        yield Columns(named | dict(row.named), "task").to_sample(row.record, ())
    if conversation := [layout for layout in row.layouts if layout in CONVERSATIONS]:
        with suppress(ConfigError):
            yield Columns({"answer": named["answer"], **row.named}, "task").to_sample(
                row.record, conversation
            )
    if accepted := look_up(row.sample.answer, "target"):
        yield row.sample.model_copy(update={"answer": {"any_of": accepted}})


def to_line(sample: Sample, result: Result, fingerprint: str) -> bytes:
    stamp = {"fingerprint": fingerprint, "format_version": FORMAT_VERSION, "sample_hash": _hash(sample)}
    return encode(result.model_dump() | stamp) + b"\n"


def read_scores(path: Path) -> Iterator[Saved]:
    """Every whole result. An interruption may have left part of a last one."""
    end = 0
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                end, where = end + len(text), f"{path}, line {number}"
                try:
                    line = _Line.model_validate_json(text.removeprefix(BOM_UTF8))
                except ValidationError as failure:
                    is_cut = not text.endswith(b"\n") and b"\r" not in text
                    if not text.strip() or (is_cut and text.startswith(b'{"id":'[: len(text)])):
                        continue
                    error = failure.errors()[0]
                    cause = printable(": ".join([*map(str, error["loc"]), error["msg"]]))
                    raise DataError(
                        f"{where} is not a result that `rewardline score` wrote ({cause})"
                    ) from None
                if line.format_version != FORMAT_VERSION:
                    raise DataError(
                        f"{where} has format version {line.format_version}; upgrade Rewardline to open it"
                    )
                yield Saved(line, where, end)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None


def _hash(sample: Sample) -> str:
    fields = {name: value for name in Sample.model_fields if (value := getattr(sample, name)) is not None}
    return blake2b(encode(fields), digest_size=8).hexdigest()
