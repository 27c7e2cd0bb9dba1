"""Rows from CSV and TSV files, as spreadsheets and people write them."""

import ast
import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rewardline.data.part import Part, Records
from rewardline.data.records import plain_name
from rewardline.data.source import COLUMNS, TEXT_FIELDS, option
from rewardline.errors import DataError
from rewardline.internal import json_text
from rewardline.internal.text import printable

HEADER_WITHIN = 50
_USUAL = {name: field for field, names in COLUMNS.items() for name in names}
_STRUCTURED = re.compile(r"""\[\s*\{\s*["'](?:role|content)["']\s*:|\{\s*["']any_of["']\s*:""")
_LIKE_A_NUMBER = re.compile(r"\s*-?\d[\d.,\s]*(?:[eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"-?\d[\d.\s]*,\d+")


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    cells: list[str]
    padded: bool
    """A space follows each delimiter. Elsewhere a cell's leading spaces are its own, as in code."""


def read_table(part: Part) -> Records:
    csv.field_size_limit(2**31 - 1)
    fields = _USUAL | {plain_name(name): field for field, name in part.source.columns.items() if name}
    rivals = {plain_name(name) for name in part.texts}
    fields |= dict.fromkeys(rivals, "completion")
    header = _find_header(part, fields)
    names = [
        plain_name(cell) if plain_name(cell) in _USUAL else cell or f"column {at}"
        for at, cell in enumerate(header.cells, 1)
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise part.error(header.line, f"two columns are named {twice[0]!r}; rename one")
    texts = {
        at: field for at, name in enumerate(names) if (field := fields.get(plain_name(name))) in TEXT_FIELDS
    }
    typed = _typed_columns(part, header, set(range(len(names))) - texts.keys())
    lists = _columns_of_lists(part, header, {at for at in texts if plain_name(names[at]) in rivals})

    for line, cells in _cells(part, header):
        if len(set(texts.values())) > 1 and not any(cells[at].strip() for at in texts):
            empty = ", ".join(names[at] for at in texts)
            raise part.error(line, f"{empty} are empty; if this row is a total or a remark, remove it")
        row = {}
        for at, (name, cell) in enumerate(zip(names, cells, strict=True)):
            if at in lists:
                row[name] = _value(cell)
            elif at in texts:
                row[name] = _text(cell) if cell or texts[at] == "completion" else None
            else:
                row[name] = _value(cell) if at in typed else cell.strip() or None
            if texts.get(at) == "answer" and header.delimiter == ";" and _DECIMAL_COMMA.fullmatch(cell):
                note = f"line {line}: the answer {cell!r} stays as written; a decimal needs a point"
                part.notes.setdefault("decimal comma", note)
        yield f"line {line}", row


def _find_header(part: Part, fields: dict[str, str]) -> _Header:
    """The line, and the delimiter, that give the most known column names."""
    with part.open_text() as file:
        lines = list(islice(file, HEADER_WITHIN))
    usual = "\t,;|" if ".tsv" in part.name.lower() else ",;\t|"
    candidates = []
    for number, line in enumerate(lines, 1):
        for delimiter in part.source.delimiter or usual:
            cells = [
                cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            while cells and not cells[-1]:
                cells.pop()
            padded = 0 < line.count(delimiter) == line.count(f"{delimiter} ")
            candidates.append(_Header(number, delimiter, cells, padded))

    def merit(header: _Header) -> tuple[int, int]:
        known = {fields.get(plain_name(cell.partition(".")[0])) for cell in header.cells} - {None}
        return len(known) if known & set(TEXT_FIELDS) else 0, len(header.cells)

    fields = fields | {name.partition(".")[0]: field for name, field in fields.items()}
    header = max(candidates, key=merit)
    if not merit(header)[0]:
        part.encoded("".join(lines), 1)
        if "\0" in lines[0]:
            raise DataError(
                f"{part.name} is not UTF-8 text; if it is UTF-16, give {option('encoding', 'utf-16-le')}"
            )
        start = printable("".join(lines[:2]).strip(), 120)
        raise DataError(
            f"{part.name}: no header names a prompt, completion or answer column. "
            f"The file starts with '{start}'; name its columns, as with {option('column', 'prompt=NAME')}"
        )
    part.encoded(lines[header.line - 1], header.line)
    if above := "".join(lines[: header.line - 1]).strip():
        part.notes["title"] = f"the header is on line {header.line}; not read: {printable(above, 80)}"
    return header


def _cells(part: Part, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, and the line that it starts on."""
    with part.open_text() as file:
        reader = csv.reader(
            islice(file, header.line, None),
            delimiter=header.delimiter,
            skipinitialspace=header.padded,
            quoting=csv.QUOTE_MINIMAL if part.source.quoted else csv.QUOTE_NONE,
            strict=True,
        )
        width = len(header.cells)
        while True:
            line = header.line + reader.line_num + 1
            try:
                cells = next(reader, None)
            except csv.Error as error:
                fix = "if quotation marks are plain text in this file, give --unquoted (in a config, `quoted: false`)"
                raise part.error(line, f"a quoted cell does not end properly ({error}); {fix}") from None
            if cells is None:
                return
            if not part.encoded("".join(cells), line).strip():
                continue
            if len(cells) < width or "".join(cells[width:]).strip():
                fix = f"a cell that holds {header.delimiter!r} or a line break needs quotation marks"
                raise part.error(line, f"the header has {width} cells, and this row {len(cells)}; {fix}")
            if [cell.strip(" \ufeff") for cell in cells[:width]] == header.cells:  # joined files
                part.notes.setdefault("header", f"line {line} repeats the header, and is not read as a row")
            else:
                yield line, cells[:width]


def _typed_columns(part: Part, header: _Header, candidates: set[int]) -> set[int]:
    """The columns in which no cell is text. One `007` keeps its whole column as text, with a note."""
    first_text: dict[int, tuple[int, str]] = {}
    with_numbers = set()
    for line, cells in _cells(part, header) if candidates else ():
        for at in candidates:
            if at not in first_text and isinstance(_value(cells[at]), str):
                first_text[at] = line, cells[at]
            if at not in with_numbers and _LIKE_A_NUMBER.fullmatch(cells[at]):
                with_numbers.add(at)
    for at in sorted(with_numbers & first_text.keys()):
        if plain_name(name := header.cells[at]) not in _USUAL:
            line, cell = first_text[at]
            note = f"the column {name!r} stays text, since line {line} has {cell!r}"
            part.notes[f"column {at}"] = printable(note)
    return candidates - first_text.keys()


def _columns_of_lists(part: Part, header: _Header, candidates: set[int]) -> set[int]:
    """The columns in which every cell is a list of texts, as RewardBench's are."""
    for _, cells in _cells(part, header):
        candidates = {at for at in candidates if _is_list_of_texts(_value(cells[at]))}
        if not candidates:
            break
    return candidates


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _text(cell: str) -> Any:
    return _value(cell) if _STRUCTURED.match(cell) else cell


def _value(cell: str) -> Any:
    """The number, truth value, list or object that a cell spells, if nothing is lost by it; else the cell."""
    if not (text := cell.strip()):
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text[0] in "[{":
        with suppress(ValueError):
            return json_text.decode(text)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json_text.decode(json.dumps(ast.literal_eval(text)))  # pandas writes Python's notation
    elif text[-1].isdigit():
        with suppress(ValueError):
            number = int(text) if text.lstrip("-").isdigit() else float(text)
            return number if repr(number) == text else cell
    return cell
