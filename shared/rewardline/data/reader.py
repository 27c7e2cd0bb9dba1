"""The one reader of data, for the trainer and every command."""

import glob
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rewardline.data.arrow import read_parquet
from rewardline.data.columns import Columns
from rewardline.data.delimited import read_delimited
from rewardline.data.hub import DataSet
from rewardline.data.json_rows import read_document, read_lines
from rewardline.data.layouts import Layout, recognise
from rewardline.data.part import Part, Records
from rewardline.data.records import Record
from rewardline.data.source import Need, Source
from rewardline.data.workbook import read_workbook
from rewardline.errors import ConfigError, DataError
from rewardline.internal.registry import unknown
from rewardline.internal.text import printable
from rewardline.runs.format import RunFolder, SavedRollout, is_rollout
from rewardline.sample import Sample

_HUB_NAME = re.compile(r"(?i)\w[\w.-]*/(?!.*\.(jsonl?|ndjson|[ct]sv|txt|parquet|xlsx|gz)$)\w[\w.-]*")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNSUPPORTED = {
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"BZh9": "compressed with bzip2; unpack it, or use gzip",
}


class Row(NamedTuple):
    sample: Sample
    file: str
    place: str
    """`line 7`, or `row 7` where the format has no lines."""
    record: Record
    """The row as the file has it."""
    layouts: Sequence[Layout]
    named: Mapping[str, str | None]
    """The columns that the user chose for fields."""
    rollout: SavedRollout | None = None
    """How it was scored, if it is a line of a run."""

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}"


class Reader:
    """Streams a data set's rows, as many times as it is iterated."""

    def __init__(
        self, source: Source | Path | str, need: Need = "completion", texts: tuple[str, ...] = ()
    ) -> None:
        """`texts` names further columns that hold completions, which a table must leave as they are written."""
        self.source = Source.model_validate(source)
        self._columns = Columns(self.source.columns, need)
        self._layouts: dict[str, None] = {}
        self._data_set: DataSet | None = None
        self._parts = [replace(part, texts=texts) for part in self._find_parts()]

    def __iter__(self) -> Iterator[Row]:
        for name, records in self._streams():
            for place, record in records:
                layouts = recognise(record)
                self._layouts |= dict.fromkeys(layout.name for layout in layouts)
                try:
                    rollout = SavedRollout.from_record(record) if is_rollout(record) else None
                    sample = self._columns.to_sample(record, layouts)
                except (ConfigError, DataError) as error:
                    raise DataError(f"{name}, {place}: {error}") from None
                yield Row(sample, name, place, record, layouts, self.source.columns, rollout)
        seen = [key for keys in (*self._columns.taken.values(), self._columns.others) for key in keys]
        for field, column in self.source.columns.items():
            if column and seen and not self._columns.taken[field]:
                raise DataError(f"{self.source}: no {field}: {unknown('column', column, seen)}")

    @property
    def files(self) -> list[Path]:
        return [Path(part.name) for part in self._parts]

    @property
    def columns(self) -> dict[str, list[str]]:
        """Each field's columns in the rows read so far."""
        taken = {field: list(keys) for field, keys in self._columns.taken.items()}
        taken["info"] += self._columns.others
        return {field: keys for field, keys in taken.items() if keys}

    @property
    def notes(self) -> list[str]:
        notes = [f"{printable(part.name)}: {note}" for part in self._parts for note in part.notes.values()]
        if self._layouts:
            notes.append(f"Recognised the layout of {', '.join(self._layouts)}")
        return notes

    def describe(self) -> str:
        """Which columns were taken, and what was passed over, in the rows read so far. Safe to print."""
        taken = [f"{field} = {', '.join(keys)}" for field, keys in self.columns.items()]
        taken += [f"no {field}" for field in ("prompt", "answer") if field not in self.columns]
        return "\n".join([printable(f"Columns of {self.source}: {'; '.join(taken)}", 1000), *self.notes])

    def _find_parts(self) -> list[Part]:
        path = self.source.path
        if run := RunFolder.find(path):
            files = sorted(file.path for file in run.rollout_files())
            return [replace(self._part(file), settled_size=file.stat().st_size) for file in files]
        if path.is_dir() or (_HUB_NAME.fullmatch(str(path)) and not path.parent.exists()):
            self._data_set = DataSet(self.source)
            return self._data_set.parts
        if subset := self.source.subset:
            raise DataError(f"{path} is not a Hugging Face data set, so it has no subset {subset!r}")
        if path.exists() and not path.is_file():
            return [replace(self._part(self._copy_of_pipe()), name=str(path))]
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        return [self._part(Path(file)) for file in matches or [str(path)]]

    def _part(self, file: Path) -> Part:
        return Part(str(file), self.source, partial(file.open, "rb"))

    def _copy_of_pipe(self) -> Path:
        self._copy = tempfile.NamedTemporaryFile()  # noqa: SIM115  (it lasts as long as the reader)
        with self._part(self.source.path).open() as pipe:
            shutil.copyfileobj(pipe, self._copy)
            self._copy.flush()
        return Path(self._copy.name)

    def _streams(self) -> Iterator[tuple[str, Records]]:
        if self._data_set and not self._parts:
            yield str(self.source), self._data_set.records()
        for part in self._parts:
            read = _format_of(part)
            if part.source.split and read not in (read_document, read_workbook):
                raise DataError(f"{part.name} is one table, so it has no split {part.source.split!r}")
            yield part.name, read(part)


def _format_of(part: Part) -> Callable[[Part], Records]:
    """Content decides first, since names mislead: `.json` often holds lines, and a pipe has no name."""
    with part.open() as file:
        magic = file.read(8)
    if magic.startswith(b"PAR1"):
        return read_parquet
    if magic.startswith(_WORKBOOKS):
        return read_workbook
    for signature, what in _UNSUPPORTED.items():
        if magic.startswith(signature):
            raise DataError(f"{part.name} is {what}")
    with part.open_text() as text:
        start = ""
        while len(start) < 100 and (more := text.read(4096)):
            start = (start + more).lstrip().lstrip("\ufeff")
    name = part.name.lower().removesuffix(".gz")
    if not start or re.match(r'\{[ \t]*["}]', start):
        return read_document if part.source.split and not name.endswith(".jsonl") else read_lines
    if re.match(r'\{\s*"|\[\s*[{\]]', start) or name.endswith(".json"):
        return read_document
    return read_lines if name.endswith((".jsonl", ".ndjson")) else read_delimited
