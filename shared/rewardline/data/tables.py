"""Rows from a table as spreadsheets and people write it: with a title, blank lines or a total."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rewardline.data.cells import decimal_marks, text_of, value_of, with_decimal_point
from rewardline.data.layouts import MARKING_COLUMNS
from rewardline.data.part import Part, Records
from rewardline.data.source import COLUMNS, TEXT_FIELDS, option
from rewardline.errors import DataError
from rewardline.internal.dotted_path import plain_name
from rewardline.internal.text import printable

HEADER_WITHIN = 50
_USUAL = {name: field for field, names in COLUMNS.items() for name in names}
_LIKE_A_NUMBER = re.compile(r"\s*-?\d[\d.,\s]*(?:[eE][-+]?\d+)?")
_TOTAL = re.compile(
    r"(?i)(grand |sub-?)?(totals?|totale|sum|summe|gesamt|average|mean|合计|总计|合計|итого)\s*:?"
)


class Line(NamedTuple):
    number: int
    cells: list[str]
    delimiter: str = ""


class Table:
    """Finds the header among `candidates`: the line with the most known column names."""

    def __init__(self, part: Part, candidates: Sequence[Line]) -> None:
        self._part = part
        named = {plain_name(name): field for field, name in part.source.columns.items() if name}
        self._fields = _USUAL | named | {plain_name(name): "completion" for name in part.texts}
        self.header = self._find_header([_trimmed(line) for line in candidates])
        self._names = [
            plain_name(cell) if plain_name(cell) in _USUAL else cell or f"column {at}"
            for at, cell in enumerate(self.header.cells, 1)
        ]
        if twice := [name for name, count in Counter(self._names).items() if count > 1]:
            raise part.error(self.header.number, f"two columns are named {twice[0]!r}; rename one")
        fields = (self._fields.get(plain_name(name)) for name in self._names)
        self._texts = {at: field for at, field in enumerate(fields) if field in TEXT_FIELDS}
        self.answer_columns = [at for at, field in self._texts.items() if field == "answer"]

    def records(self, lines_below: Callable[[], Iterable[Line]]) -> Records:
        """Reads the lines twice, since a whole column decides what its cells mean."""
        typed = self._find_typed_columns(self._rows(lines_below()))
        for number, cells, _ in self._rows(lines_below()):
            row = {name: self._read(at, cells[at], at in typed) for at, name in enumerate(self._names)}
            yield f"line {number}", row

    def _find_header(self, candidates: Sequence[Line]) -> Line:
        fields = self._fields | {name.partition(".")[0]: field for name, field in self._fields.items()}
        fields = dict.fromkeys(MARKING_COLUMNS, "answer") | fields

        def rank(line: Line) -> tuple[int, int]:
            known = {fields.get(plain_name(cell.partition(".")[0])) for cell in line.cells} - {None}
            return len(known) if known & set(TEXT_FIELDS) else 0, len(line.cells)

        header = max(candidates, key=rank)
        texts = {
            line.number: line.delimiter.join(line.cells)[:500] for line in reversed(candidates) if line.cells
        }
        if not rank(header)[0]:
            start = printable(texts[min(texts)] if texts else "", 120)
            raise DataError(
                f"{self._part.name}: no header names a prompt, completion or answer column. "
                f"The file starts with '{start}'; name its columns, as with {option('column', 'prompt=NAME')}"
            )
        if above := " ".join(texts[number] for number in sorted(texts) if number < header.number):
            self._part.notes["title"] = (
                f"the header is on line {header.number}; not read: {printable(above, 80)}"
            )
        return header

    def _rows(self, lines: Iterable[Line]) -> Iterator[Line]:
        """The lines that hold a row, each with as many cells as the header."""
        width = len(self._names)
        for number, cells, delimiter in lines:
            if not "".join(cells).strip():
                continue
            if len(cells) < width or "".join(cells[width:]).strip():
                fix = f"a cell that holds {delimiter!r} or a line break needs quotation marks"
                cause = f"the header has {width} cells, and this row {len(cells)}"
                raise self._part.error(number, f"{cause}; {fix if delimiter else 'name every column'}")
            if [cell.strip(" \ufeff") for cell in cells[:width]] == self.header.cells:  # joined files
                self._part.notes.setdefault(
                    "header", f"line {number} repeats the header, and is not read as a row"
                )
            elif reason := self._why_not_a_sample(cells):
                raise self._part.error(number, f"{reason}; if this row is a total or a remark, remove it")
            else:
                yield Line(number, cells[:width])

    def _why_not_a_sample(self, cells: Sequence[str]) -> str | None:
        asked = [at for at, field in self._texts.items() if field != "answer"]
        if (
            len(self._texts) > 1
            and "prompt" in self._texts.values()
            and not any(cells[at].strip() for at in asked)
        ):
            return f"{', '.join(self._names[at] for at in asked)} {'are' if len(asked) > 1 else 'is'} empty"
        first, *others = (cell.strip() for cell in cells if cell.strip())
        if _TOTAL.fullmatch(first) and others and not any(map(str.isalpha, "".join(others))):
            return f"it has only {first!r} and numbers"
        return None

    def _find_typed_columns(self, rows: Iterable[Line]) -> set[int]:
        """The columns in which no cell is text. One `007` keeps its whole column as text, with a note."""
        others = set(range(len(self._names))) - self._texts.keys()
        # A column of several completions, as RewardBench's are, has a list in every cell.
        lists = {at for at in self._texts if plain_name(self._names[at]) in map(plain_name, self._part.texts)}
        first_text: dict[int, tuple[int, str]] = {}
        with_numbers = set()
        first_with_marks: dict[str, tuple[int, str]] = {}
        for number, cells, _ in rows:
            lists = {at for at in lists if _is_list_of_texts(value_of(cells[at]))}
            for at in others:
                if at not in first_text and isinstance(self._read(at, cells[at], is_typed=True), str):
                    first_text[at] = number, cells[at]
                if _LIKE_A_NUMBER.fullmatch(cells[at]):
                    with_numbers.add(at)
            for at in self.answer_columns:
                first_with_marks.setdefault(decimal_marks(cells[at]), (number, cells[at]))
        self._require_known_decimal_mark(first_with_marks)
        for at in sorted(with_numbers & first_text.keys()):
            if self._names[at] not in _USUAL:
                number, cell = first_text[at]
                note = f"the column {self._names[at]!r} stays text, since line {number} has {cell!r}"
                self._part.notes[f"column {at}"] = printable(note)
        return (others - first_text.keys()) | lists

    def _require_known_decimal_mark(self, first_with_marks: dict[str, tuple[int, str]]) -> None:
        """`2,5` may be a decimal or two roots. Between semicolons, `1.500` may be 1.5 or 1500."""
        if self._part.source.decimal or ("." in first_with_marks and self.header.delimiter != ";"):
            return
        doubtful = first_with_marks.get(",")
        if self.header.delimiter == ";" and "." not in first_with_marks:
            doubtful = doubtful or first_with_marks.get(".,")
        if doubtful:
            number, cell = doubtful
            fix = (
                f"give {option('decimal', 'comma')} if so, and --decimal point to keep the answers as written"
            )
            raise self._part.error(number, f"the answer {cell!r} may be written with a decimal comma; {fix}")

    def _read(self, at: int, cell: str, is_typed: bool) -> Any:
        field = self._texts.get(at)
        if self._part.source.decimal == "comma" and (is_typed or field == "answer"):
            cell = with_decimal_point(cell)
        if is_typed:
            return value_of(cell)
        if field is None:
            return cell.strip() or None
        return text_of(cell) if cell or field == "completion" else None


def _trimmed(line: Line) -> Line:
    cells = [cell.strip() for cell in line.cells]
    while cells and not cells[-1]:
        cells.pop()
    return line._replace(cells=cells)


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
