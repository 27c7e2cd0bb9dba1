"""`released/` holds score lines and findings as earlier releases wrote them."""

import json
from pathlib import Path

import pytest

from rewardline import DataError
from rewardline.commands.score_file import read_scores
from rewardline.data.reader import Reader
from tests.shared.commands.sample_data import report

RELEASED = Path(__file__).parents[1] / "released"


def lines(text):
    return list(map(json.loads, text.splitlines()))


@pytest.mark.parametrize(
    ("data", "scores"),
    [
        ("tasks.jsonl", "task_scores.jsonl"),
        ("run", "run_scores.jsonl"),
        ("layouts.jsonl", "layout_scores.jsonl"),
    ],
)
def test_score_lines_are_still_matched_to_their_rows(data, scores):
    rows, saved = list(Reader(RELEASED / data)), list(read_scores(RELEASED / scores))
    for row, line in zip(rows, saved, strict=True):
        line.confirm(row)
    with pytest.raises(DataError, match="is not the result of"):
        saved[0].confirm(rows[-1])


def test_score_lines_keep_their_keys_and_hashes(command):
    new = lines(command("score", RELEASED / "tasks.jsonl").stdout)[0]
    old = lines((RELEASED / "task_scores.jsonl").read_text())[0]
    assert (list(new), new["sample_hash"]) == (list(old), old["sample_hash"])
    assert new["components"]["math"].keys() == old["components"]["math"].keys()


def test_findings_keep_all_that_they_had(command):
    Path("tasks.jsonl").write_text(
        "".join((RELEASED / "tasks.jsonl").read_text().splitlines(keepends=True)[:3])
    )
    new = report(command("check", "tasks.jsonl", "--json"))
    old = json.loads((RELEASED / "findings.json").read_text())
    assert new.pop("counts").items() >= old.pop("counts").items()
    for each in (new, old):
        del each["fingerprint"], each["findings"][0]["message"]  # the reward's own words
    assert new == old
