"""One file of a data set."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TextIO

from rewardline.data.source import Source, option
from rewardline.errors import DataError
from rewardline.internal.text import as_text, guess_encoding

Records = Iterator[tuple[str, dict[str, Any]]]
"""Each row's place, such as `line 7`, and its columns."""

SAMPLE_BYTES = 1 << 16
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass
class Part:
    name: str
    source: Source
    open_raw: Callable[[], Any]
    texts: tuple[str, ...] = ()
    """Columns, beside the usual ones, that hold completions."""
    settled_size: int | None = None
    """Of a run's file, which may still be growing: how much of it there was when reading began."""
    notes: dict[str, str] = field(default_factory=dict)
    """What the user should know about how it was read, one note for each topic."""

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        try:
            with self.open_raw() as raw:
                file = io.BufferedReader(raw)
                yield io.BufferedReader(gzip.open(file)) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name}: the gzip data is damaged or cut short ({error})") from None
        except OSError as error:
            raise DataError(f"{self.name} cannot be read: {error.strerror or error}") from None

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """Bytes that are not text come through as surrogates, so that `encoded` can name their line."""
        with self.open() as file:
            text = as_text(file, self._encoding, errors="surrogateescape")
            try:
                yield text
            except UnicodeError:
                raise DataError(f"{self.name} is not {text.encoding} text; save it as UTF-8") from None

    @cached_property
    def _encoding(self) -> str | None:
        """`None` for UTF-8, and for text that has a byte order mark or fits no guess."""
        if self.source.encoding:
            return self.source.encoding
        with self.open() as file:
            sample = _sample_if_not_utf8(file)
        if not sample or (encoding := guess_encoding(sample)) in (None, "utf_8"):
            return None
        name = "Windows-1252" if encoding == "cp1252" else "UTF-16"
        other = option("encoding", "NAME")
        self.notes["encoding"] = f"not UTF-8, so read as {name}; if its letters come out wrong, give {other}"
        return encoding

    def encoded(self, text: str, line: int) -> bytes:
        """`text`, which starts on `line`, as UTF-8."""
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line += text.count("\n", 0, error.start)
            fix = f"save the file as UTF-8, or name its encoding, such as {option('encoding', 'cp1251')}"
            raise self.error(line, f"not {self.source.encoding or 'UTF-8'} text; {fix}") from None

    def error(self, line: int, cause: str) -> DataError:
        return DataError(f"{self.name}, line {line}: {cause}")


def _sample_if_not_utf8(file: io.BufferedReader) -> bytes:
    """Lines that show the encoding, however late in the file they come."""
    start = file.peek(4)[:SAMPLE_BYTES]
    if start.startswith(_MARKS):
        return b""
    if b"\0" in start[:4]:
        return start[: len(start) // 2 * 2]
    blocks = iter(lambda: file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES), b"")
    block = next((block for block in blocks if not block.isascii()), b"")
    lines = [line for line in block.splitlines(keepends=True) if not line.isascii()]
    try:
        codecs.getincrementaldecoder("utf-8")().decode(b"".join(lines[:1]), final=len(block) < SAMPLE_BYTES)
    except UnicodeDecodeError:
        return b"".join(lines)
    return b""
