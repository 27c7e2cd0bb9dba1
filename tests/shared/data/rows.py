"""The same three rows in several formats."""

import csv
import io
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from rewardline import Sample
from rewardline.data.reader import Reader

RELEASED = Path(__file__).parents[1] / "released"
ROWS = [
    {"id": "a", "question": "Café, 8*9?", "response": "72 €", "answer": "007", "level": 1, "zip": "01234"},
    {
        "id": "b",
        "question": "Half; of one",
        "response": '  say "1/2"\nnow',
        "answer": "1/2",
        "level": 2,
        "zip": "5",
    },
    {"id": "c", "question": "Sodium?", "response": "", "answer": "NA", "level": 3, "zip": "6"},
]
SAMPLES = [
    Sample(
        id=row["id"],
        prompt=row["question"],
        completion=row["response"],
        answer=row["answer"],
        info={"level": row["level"], "zip": row["zip"]},
    )
    for row in ROWS
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
ARRAY = json.dumps(ROWS, ensure_ascii=False, indent=1)
VERL = {
    "data_source": "gsm8k",
    "prompt": [{"role": "user", "content": "2+2?"}],
    "reward_model": {"style": "rule", "ground_truth": "4"},
    "extra_info": {"answer": "2+2=4\n#### 4", "index": 0},
}


def table(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(
        [list(rows[0]), *(row.values() for row in rows)]
    )
    return text.getvalue()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def read_samples(source, need="completion"):
    return (row.sample for row in Reader(source, need))
