"""Write records to a file that the reader, and the data set's own tools, read as they read the original."""

import gzip
from collections.abc import Iterable
from pathlib import Path

from rewardline.data.records import Record
from rewardline.errors import ConfigError, DataError
from rewardline.internal.extras import require
from rewardline.internal.json_text import encode


def check_destination(path: Path) -> None:
    """Raise now, and not after the work that makes the records, if they cannot be written under this name."""
    name = path.name.lower()
    if name.endswith(".parquet"):
        require("data")
    elif not name.endswith((".jsonl", ".jsonl.gz")):
        raise ConfigError(f"{path} must end in .jsonl, .jsonl.gz or .parquet")


def write_records(records: Iterable[Record], path: Path) -> None:
    """Write in the format that the name ends with. The file appears whole or not at all."""
    check_destination(path)
    draft = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if path.suffix.lower() == ".parquet":
                _write_parquet(list(records), draft, path)
            else:
                with gzip.open(draft, "wb") if path.suffix.lower() == ".gz" else draft.open("wb") as file:
                    file.writelines(encode(record) + b"\n" for record in records)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror or error}") from None


def _write_parquet(records: list[Record], draft: Path, path: Path) -> None:
    import pyarrow.parquet

    # `Table.from_pylist` would keep only the first record's columns.
    names = dict.fromkeys(name for record in records for name in record)
    try:
        table = pyarrow.table({name: [record.get(name) for record in records] for name in names})
        pyarrow.parquet.write_table(table, draft)
    except (pyarrow.ArrowException, OverflowError) as error:
        raise DataError(f"{path}: Parquet cannot hold these rows ({error}); write them as .jsonl") from None
