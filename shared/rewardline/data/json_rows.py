"""Rows from JSON Lines, and from JSON documents of any size."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, TextIO

import ijson

from rewardline.data.part import Part, Records
from rewardline.errors import DataError
from rewardline.internal import json_text
from rewardline.internal.registry import unknown
from rewardline.internal.text import printable

_CONTENT = re.compile(r"[^\s\ufeff]")
_START = 1 << 16


def read_lines(part: Part) -> Records:
    with part.open_text() as file:
        for number, line in enumerate(_settled(file, part.settled_size), 1):
            if not (text := line.removeprefix("\ufeff")).strip():  # joined files keep their marks
                continue
            try:
                row = json_text.decode(part.encoded(text, number))
            except ValueError as error:
                if part.settled_size is not None and not line.endswith("\n"):
                    part.notes["unfinished"] = f"line {number} is not finished, and is not read"
                    return
                cause = (
                    f"not valid JSON ({getattr(error, 'msg', error)}); each line must hold one JSON object"
                )
                raise part.error(number, f"{cause}. It reads: {printable(text.strip(), 80)}") from None
            if not isinstance(row, dict):
                raise part.error(number, f"each line must hold one JSON object, not a {type(row).__name__}")
            yield f"line {number}", row


def _settled(lines: Iterable[str], size: int | None) -> Iterator[str]:
    """The first `size` bytes, so that every pass over a growing file sees the same rows."""
    for line in lines:
        if size is not None:
            data = line.encode(errors="surrogateescape")
            if len(data) > size:
                yield data[:size].decode(errors="ignore")
                return
            size -= len(data)
        yield line


def read_document(part: Part) -> Records:
    """An array of rows, an object with one under the key `split`, or indented rows one after another."""
    for number, row in enumerate(_rows(part), 1):
        if not isinstance(row, dict):
            raise DataError(f"{part.name}: row {number} must be one JSON object, not a {type(row).__name__}")
        yield f"row {number}", row


def _rows(part: Part) -> Iterator[Any]:
    count = 0
    try:
        for row in _stream(part):
            yield row
            count += 1
    except (ijson.JSONError, UnicodeError) as error:
        if "premature EOF" in str(error):
            raise DataError(f"{part.name}: not valid JSON (the file is cut short)") from None
        # Python writes NaN and integers of any size, which ijson refuses. Its own parser also names the line.
        yield from islice(_read_whole(part), count, None)


def _stream(part: Part) -> Iterator[Any]:
    split = part.source.split
    with part.open_text() as file:
        start = _CONTENT.search(file.read(_START))
        is_array = start is not None and start[0] == "["
    with part.open_text() as file:
        prefix = f"{split}.item" if split else "item" if is_array else ""
        rows = ijson.items(_as_utf8(file), prefix, multiple_values=True, use_float=True)
        first = list(islice(rows, 1))
        yield from chain(first, rows)
    if split and not first:
        with part.open_text() as file:
            events = ijson.parse(_as_utf8(file), multiple_values=True)
            _require_split(part, [key for at, event, key in events if (at, event) == ("", "map_key")])


def _as_utf8(file: TextIO) -> Any:
    return SimpleNamespace(read=lambda size: file.read(size).encode())


def _read_whole(part: Part) -> Iterator[Any]:
    try:
        with part.open_text() as file:
            text = file.read()
        part.encoded(text, 1)
        for document in _documents(text):
            if split := part.source.split:
                _require_split(part, list(document) if isinstance(document, dict) else [])
                document = document[split]
            for row in document if isinstance(document, list) else [document]:
                yield json_text.decode(json.dumps(row))  # which replaces lone surrogates
    except json.JSONDecodeError as error:
        near = printable(error.doc[error.pos : error.pos + 40].partition("\n")[0])
        raise part.error(error.lineno, f"not valid JSON ({error.msg}), at '{near}'") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{part.name}: not valid JSON ({error})") from None
    except MemoryError:
        cause = "is not strict JSON, and too large to read whole; save it as JSON Lines"
        raise DataError(f"{part.name} {cause}") from None


def _documents(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while start := _CONTENT.search(text, at):
        document, at = decoder.raw_decode(text, start.start())
        yield document


def _require_split(part: Part, keys: list[str]) -> None:
    if (split := part.source.split) and split not in keys:
        raise DataError(f"{part.name}: {unknown('split', split, keys)}")
