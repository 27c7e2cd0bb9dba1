"""Hugging Face data sets, in local folders. `datasets` resolves a name on the Hub to files in the same way."""

import datasets
import huggingface_hub
import pytest

from rewardline import DataError
from rewardline.data.source import Source
from tests.shared.data.rows import LINES, ROWS, SAMPLES, VERL, parquet, read_samples, table

CARD = """---
configs:
- {config_name: main, data_files: [{split: train, path: main/a.parquet}, {split: test, path: main/b.parquet}]}
- {config_name: other, data_files: other/*.parquet}
---
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.mktemp("cache"))


def read(path, need="completion", **options):
    return list(read_samples(Source(path=path, **options), need))


def test_subsets_and_splits(tmp_path):
    (tmp_path / "README.md").write_text(CARD)
    for name, rows in {"main/a": ROWS[:1], "main/b": ROWS[1:], "other/c": [VERL]}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.parquet").write_bytes(parquet(rows))
    assert read(tmp_path, subset="main", split="test") == SAMPLES[1:]
    assert read(tmp_path, "prompt", subset="other")[0].answer == "4"
    with pytest.raises(DataError, match=r"main.*other.*--subset NAME"):
        read(tmp_path)
    with pytest.raises(DataError, match="has the splits train, test; choose one with --split"):
        read(tmp_path, subset="main")
    with pytest.raises(DataError, match="unknown split 'tset'; did you mean 'test'"):
        read(tmp_path, subset="main", split="tset")


@pytest.mark.parametrize(("name", "text"), [("train.csv", table()), ("train.jsonl", LINES)])
def test_text_files_keep_their_text(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read(tmp_path) == SAMPLES


def test_a_folder_from_save_to_disk(tmp_path):
    rows = datasets.Dataset.from_list(ROWS)
    datasets.DatasetDict(train=rows.select([0]), test=rows.select([2, 1])).save_to_disk(tmp_path)
    assert read(tmp_path, split="test") == read(tmp_path / "test") == [SAMPLES[2], SAMPLES[1]]


def test_a_name_is_looked_up_and_a_missing_file_is_not():
    with pytest.raises(DataError, match=r"someone/sums is no file or folder.*Hugging Face.*(?i:offline)"):
        read("someone/sums")
    with pytest.raises(DataError, match=r"someone/sums\.csv cannot be read: No such file"):
        read("someone/sums.csv")
