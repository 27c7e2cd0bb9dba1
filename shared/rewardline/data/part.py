"""One file of a data set."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TextIO

from rewardline.data.source import Source, option
from rewardline.errors import DataError
from rewardline.internal.text import as_text

Records = Iterator[tuple[str, dict[str, Any]]]
"""Each row's place, such as `line 7`, and its columns."""


@dataclass
class Part:
    name: str
    source: Source
    open_raw: Callable[[], Any]
    texts: tuple[str, ...] = ()
    """Columns, beside the usual ones, that hold completions."""
    settled_size: int | None = None
    """The size of a run's file when reading began. The file may still be growing."""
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
            text = as_text(file, self.source.encoding, errors="surrogateescape")
            try:
                yield text
            except UnicodeError:
                raise DataError(f"{self.name} is not {text.encoding} text; save it as UTF-8") from None

    def encoded(self, text: str, line: int) -> bytes:
        """`text`, which starts on `line`, as UTF-8."""
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line += text.count("\n", 0, error.start)
            named = option("encoding", "NAME")
            fix = f"save the file as UTF-8, or give {named}: cp1252 for Western Europe, cp1250 for Central Europe"
            raise self.error(line, f"not {self.source.encoding or 'UTF-8'} text; {fix}") from None

    def error(self, line: int, cause: str) -> DataError:
        return DataError(f"{self.name}, line {line}: {cause}")
