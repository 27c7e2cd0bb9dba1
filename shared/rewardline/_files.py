"""Read samples and prompts from JSON Lines files."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TextIO

from rewardline import _json
from rewardline._errors import ConfigError, DataError
from rewardline._schema import Sample
from rewardline._validation import validate

# Where a row has several names for one field, the earlier wins and the others go to `info`.
COLUMNS = {
    "prompt": ("prompt", "question", "problem", "messages"),
    "completion": ("completion", "response"),
    "answer": ("answer", "ground_truth", "solution", "label"),
    **{field: (field,) for field in ("id", "group", "finish_reason", "num_tokens", "token_ids", "info")},
}


def open_text(path: Path, errors: str = "strict") -> TextIO:
    """Open UTF-8 text, or UTF-16 with a byte order mark."""
    file = path.open("rb")
    utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return io.TextIOWrapper(file, encoding="utf-16" if utf16 else "utf-8-sig", errors=errors)


def read_samples(path: Path, need: Literal["completion", "prompt"] = "completion") -> Iterator[Sample]:
    """Stream a file's rows as samples. With `need="prompt"`, a row may lack its completion."""
    for number, row in _read_rows(path):
        try:
            yield _to_sample(row, need)
        except ConfigError as error:
            raise DataError(f"{path}, line {number}: {error}") from None


def _read_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        with open_text(path, errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield number, _parse_row(line, f"{path}, line {number}")
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise DataError(f"{path} begins as UTF-16 but is not; save it as UTF-8") from None


def _parse_row(line: str, where: str) -> dict[str, Any]:
    try:
        row = _json.decode(line.removeprefix("\ufeff").encode())  # joined files keep their marks
    except UnicodeError:
        raise DataError(f"{where}: not UTF-8 text; save the file as UTF-8 JSON Lines") from None
    except ValueError as error:
        cause = getattr(error, "msg", error)
        raise DataError(f"{where}: not valid JSON ({cause}); each line must hold one JSON object") from None
    if not isinstance(row, dict):
        raise DataError(f"{where}: each line must hold one JSON object, not a {type(row).__name__}")
    return row


def _to_sample(row: dict[str, Any], need: str) -> Sample:
    spelling = {key.strip().lower(): key for key in reversed(row)}
    fields = {}
    for field, names in COLUMNS.items():
        for name in names:
            if (key := name if name in row else spelling.get(name)) is not None:
                fields[field] = row.pop(key)
                break
    if fields.get(need) is None:
        found = "it is null" if need in fields else f"no column is named {' or '.join(COLUMNS[need])}"
        raise ConfigError(f"no {need}: {found}")
    if need == "prompt":
        fields["completion"] = ""
    info = fields.get("info")
    if not isinstance(info, dict):
        info = {} if info is None else {"info": info}
    if twice := info.keys() & row.keys():
        raise ConfigError(f"{min(twice)!r} is both a column and a key of 'info'")
    return validate(Sample, fields | {"info": info | row})
