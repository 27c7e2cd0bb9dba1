"""The lines of a CSV or TSV file, as cells."""

import csv
from collections.abc import Iterator
from itertools import islice

from rewardline.data.part import Part, Records
from rewardline.data.tables import HEADER_WITHIN, Line, Table


def read_delimited(part: Part) -> Records:
    csv.field_size_limit(2**31 - 1)
    with part.open_text() as file:
        top = list(islice(file, HEADER_WITHIN))
    part.encoded("".join(top), 1)
    usual = "\t,;|" if ".tsv" in part.name.lower() else ",;\t|"
    # Each line is split by itself, since a title above the header may leave a quotation mark open.
    candidates = [
        Line(number, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)), delimiter)
        for number, text in enumerate(top, 1)
        for delimiter in part.source.delimiter or usual
    ]
    table = Table(part, candidates)
    return table.records(lambda: _lines_below(part, table.header, top[table.header.number - 1]))


def _lines_below(part: Part, header: Line, header_text: str) -> Iterator[Line]:
    delimiter = header.delimiter
    # Unless a space follows each of the header's delimiters, a cell's leading spaces are its own, as in code.
    is_padded = 0 < header_text.count(delimiter) == header_text.count(f"{delimiter} ")
    with part.open_text() as file:
        reader = csv.reader(
            islice(file, header.number, None),
            delimiter=delimiter,
            skipinitialspace=is_padded,
            quoting=csv.QUOTE_MINIMAL if part.source.quoted else csv.QUOTE_NONE,
            strict=True,
        )
        number = header.number + 1
        try:
            for cells in reader:
                part.encoded("".join(cells), number)
                yield Line(number, cells, delimiter)
                number = header.number + reader.line_num + 1
        except csv.Error as error:
            fix = "if quotation marks are plain text in this file, give --unquoted (in a config, `quoted: false`)"
            raise part.error(number, f"a quoted cell does not end properly ({error}); {fix}") from None
