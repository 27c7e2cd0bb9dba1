"""Rows from JSON Lines, and from JSON documents."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rewardline.data.part import Part, Records
from rewardline.errors import DataError
from rewardline.internal import json_text
from rewardline.internal.registry import unknown
from rewardline.internal.text import printable

_CONTENT = re.compile(r"[^\s\ufeff]")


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
        yield f"row {number}", json_text.decode(json.dumps(row))  # which replaces lone surrogates


def _rows(part: Part) -> Iterator[Any]:
    for document in _documents(part):
        if split := part.source.split:
            keys = list(document) if isinstance(document, dict) else []
            if split not in keys:
                raise DataError(f"{part.name}: {unknown('split', split, keys)}")
            document = document[split]
        yield from document if isinstance(document, list) else [document]


def _documents(part: Part) -> Iterator[Any]:
    with part.open_text() as file:
        text = file.read()
    part.encoded(text, 1)
    decoder, end = json.JSONDecoder(), 0
    while start := _CONTENT.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            near = printable(text[error.pos : error.pos + 40].partition("\n")[0])
            cause = f"{error.msg}, at '{near}'" if near else "the file is cut short"
            raise part.error(error.lineno, f"not valid JSON ({cause})") from None
        except (ValueError, RecursionError) as error:
            raise DataError(f"{part.name}: not valid JSON ({error})") from None
        yield document
