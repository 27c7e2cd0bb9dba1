"""The rows of a workbook's sheet, as cells."""

import datetime
from decimal import Decimal

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from rewardline.data.part import Part, Records
from rewardline.data.source import option
from rewardline.data.tables import HEADER_WITHIN, Line, Table
from rewardline.errors import DataError
from rewardline.internal.registry import unknown


def read_workbook(part: Part) -> Records:
    with part.open() as file:
        try:
            rows = _choose_sheet(part, CalamineWorkbook.from_filelike(file)).to_python(skip_empty_area=False)
        except CalamineError as error:
            fix = "if it is a ZIP archive, unpack it"
            raise DataError(f"{part.name} cannot be read as a workbook ({error}); {fix}") from None
    lines = [Line(number, list(map(_as_text, row))) for number, row in enumerate(rows, 1)]
    table = Table(part, lines[:HEADER_WITHIN])
    start = table.header.number
    for number, row in enumerate(rows[start:], start + 1):
        # A spreadsheet turns 1/2 into 2 January, and what was typed is then lost.
        if any(isinstance(row[at], datetime.date) for at in table.answer_columns):
            raise part.error(
                number, "the answer is stored as a date; format its column as text, and type it again"
            )
    return table.records(lambda: lines[start:])


def _choose_sheet(part: Part, book: CalamineWorkbook) -> CalamineSheet:
    if name := part.source.split:
        if name not in book.sheet_names:
            raise DataError(f"{part.name}: {unknown('sheet', name, book.sheet_names)}")
        return book.get_sheet_by_name(name)
    filled = [sheet for sheet in map(book.get_sheet_by_name, book.sheet_names) if sheet.height]
    if not filled:
        raise DataError(f"{part.name} has no rows")
    if len(filled) > 1:
        names = ", ".join(repr(sheet.name) for sheet in filled)
        raise DataError(f"{part.name} has the sheets {names}; choose one with {option('split', 'NAME')}")
    return filled[0]


def _as_text(cell: object) -> str:
    """A workbook stores every number as a float, and shows 15 digits of it."""
    return format(Decimal(f"{cell:.15g}"), "f") if isinstance(cell, float) else str(cell)
