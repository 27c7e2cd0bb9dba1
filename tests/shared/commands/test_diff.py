import json
import re
import shutil
from pathlib import Path

import pytest

from tests.shared.commands.sample_data import report, write
from tests.shared.data.rows import RELEASED

TABLE = """Prompt;Response;Answer;Score
half;0.5;1/2;0
half;1/2;1/2;1
two;2;2;1
two;3;2;0
odd;1;;0
late;4;4;
"""


def test_against_a_column(command):
    Path("in.csv").write_text(TABLE)
    content = report(command("diff", "in.csv", "--json"))
    assert [
        (each["kind"], each["where"], each["details"]["old"], each["details"]["new"])
        for each in content["findings"]
    ] == [
        ("higher", "in.csv, line 2", 0, 1),
        ("now null", "in.csv, line 6", 0, None),
        ("no longer null", "in.csv, line 7", None, 1),
        ("ranking changed", "in.csv, line 2", [0, 1], [1, 1]),
    ]
    assert (content["groups"], content["counts"]["unchanged"], content["old_mean"]) == (2, 3, 0.4)
    assert "0 -> 1 (math 1: equal)" in command("diff", "in.csv").stdout


def test_a_new_scale_changes_no_ranking(command):
    rows = [{"group": 1, "completion": text, "answer": "2", "was": text == "2"} for text in "232"]
    counts = report(command("diff", rows, "--old", "was", "--json", rewards=["{type: math, weight: 2}"]))[
        "counts"
    ]
    assert (counts["higher"], counts["ranking changed"]) == (2, 0)


def test_a_released_run_is_scored_with_its_own_steps_and_groups(command):
    content = report(command("diff", RELEASED / "run", "--json", "--tolerance", 0.5, rewards=["steps_done"]))
    assert (content["rows"], content["groups"], content["findings"]) == (14, 6, [])


def test_each_source_of_a_mixture_is_scored_with_its_own_rewards(command):
    run = shutil.copytree(RELEASED / "run", Path("run"), ignore=shutil.ignore_patterns("eval-*"))
    file = run / "rollouts/train-000001.jsonl"
    line = json.loads(file.read_text().splitlines()[0])
    line["result"]["score"], line["finish_reason"] = 1, "stop"
    sums = line | {"source": "sums", "completion": "1/2", "answer": "0.5"}
    cities = line | {"source": "cities", "completion": "The Hague", "answer": {"target": ["hague"]}}
    write(file, [sums, cities, sums])
    assert "--source NAME" in command("diff", run).stderr

    sources = "[sums.jsonl, {path: data/cities.csv, rewards: [exact_match]}]"
    (run / "config.yaml").write_text(f"data: {{train: {sources}}}\nreward: {{rewards: [math]}}")
    assert report(command("diff", run, "--json", rewards=[]))["counts"]["unchanged"] == 3
    doubled = ["{type: math, weight: 2}"]
    counts = report(command("diff", run, "--json", rewards=doubled))["counts"]
    assert (counts["higher"], counts["unchanged"]) == (2, 1)
    one = report(command("diff", file, "--json", "--source", "cities", rewards=["{type: f1, weight: 2}"]))
    assert (one["rows"], one["counts"]["higher"]) == (1, 1)


def test_a_released_score_file(command):
    scores = ["--old-scores", RELEASED / "scores.jsonl", "--json"]
    counts = report(command("diff", RELEASED / "rows.jsonl", *scores))["counts"]
    # Two answers were not read then, and a gold answer of NA gave 0.
    assert (counts["unchanged"], counts["no longer null"], counts["now null"]) == (3, 2, 1)
    assert (
        report(command("diff", RELEASED / "rows.jsonl", *scores, rewards=["exact_match"]))["counts"]["lower"]
        == 2
    )


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ({"scor": 1}, [], "no old score.*The other columns are scor"),
        ({"score": "0,5"}, [], "line 1: score is '0,5', which is no score"),
        ({}, ["--old-scores", RELEASED / "scores.jsonl"], "is not the result of in.jsonl, line 1"),
    ],
)
def test_old_scores_that_do_not_fit(command, extra, options, message):
    done = command("diff", write(Path("in.jsonl"), [{"completion": "1", "answer": "1", **extra}]), *options)
    assert done.exit_code == 2
    assert re.search(message, done.stderr)
