"""Rows from Parquet files and other Arrow tables."""

import base64
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from typing import Any

from rewardline.data.part import Part, Records
from rewardline.data.records import ArrowRecord
from rewardline.errors import DataError
from rewardline.internal.extras import require

BATCH_ROWS = 256


def read_parquet(part: Part) -> Records:
    require("data")
    import pyarrow.parquet

    with part.open() as file:
        try:
            # Without a buffer size, a whole row group is read at once.
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            yield from read_batches(table.iter_batches(BATCH_ROWS, use_threads=False))
        except (pyarrow.ArrowException, ValueError) as error:
            raise DataError(f"{part.name}: the Parquet data is damaged or cut short ({error})") from None


def read_batches(batches: Iterable[Any]) -> Records:
    rows = chain.from_iterable(batch.to_pylist(maps_as_pydicts="strict") for batch in batches)
    for number, row in enumerate(rows, 1):
        yield f"row {number}", ArrowRecord(_plain(row))


def _plain(value: Any) -> Any:
    """Arrow has types that JSON lacks, and a sample travels as JSON."""
    match value:
        case None | str() | int() | float():
            return value
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case Decimal():
            return format(value, "f")
        case bytes():
            try:
                return value.decode()
            except UnicodeError:
                return base64.b64encode(value).decode()
    return str(value)
