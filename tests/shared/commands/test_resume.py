import json
import subprocess
from pathlib import Path

import pytest

from rewardline import DataError
from tests.harness import COMMAND, wait_until
from tests.shared.commands.sample_data import problems, write

OUTPUT = ("--output", "out.jsonl")


def scores():
    return [json.loads(line)["score"] for line in Path("out.jsonl").read_text().splitlines()]


@pytest.mark.slow
def test_an_interrupted_score_continues_where_it_stopped(command, weak_service, tmp_path):
    log, hold = tmp_path / "log", tmp_path / "hold"
    rows = [{"id": at, "completion": "", "log": str(log)} for at in range(100)]
    rows[99]["hold"] = str(hold)
    write(Path("in.jsonl"), rows)
    hold.touch()
    arguments = ["score", "in.jsonl", "--url", weak_service.url, "--reward", "logged", *OUTPUT]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: log.exists() and len(log.read_text().split()) == 100)
        process.terminate()
        assert "continue with --resume" in process.communicate()[1]
    assert (process.returncode != 0, scores()) == (True, list(range(64)))

    hold.unlink()
    log.write_text("")
    done = command("score", "in.jsonl", *OUTPUT, "--resume", rewards=["logged"])
    assert (scores(), "49.5000" in done.stderr) == (list(range(100)), True)
    assert sorted(map(int, log.read_text().split())) == list(range(64, 100))


@pytest.mark.slow
@pytest.mark.parametrize("group", [lambda at: at // 7, lambda at: at % 43, lambda at: at % 5 or None])
def test_groups_stay_whole_wherever_the_output_was_cut(command, group):
    groups = [group(at) for at in range(300)]
    rows = [{"completion": "", "group": each} for each in groups]
    command("score", rows, *OUTPUT, rewards=["group_size"])
    assert scores() == [None if each is None else groups.count(each) for each in groups]
    whole = Path("out.jsonl").read_bytes()
    for cut in (3, whole.index(b"\n"), len(whole) // 2, len(whole) - 9, len(whole)):
        Path("out.jsonl").write_bytes(whole[:cut])
        command("score", rows, *OUTPUT, "--resume", rewards=["group_size"])
        assert Path("out.jsonl").read_bytes() == whole


ROWS = [row | {"completion": "34"} for row in problems(3)]


@pytest.mark.parametrize(
    ("rows", "reward", "message"),
    [
        (ROWS, "format", "line 1 was scored with other rewards"),
        (ROWS[::-1], "math", "line 1 is not the result of in.jsonl, line 1"),
        (ROWS[:2], "math", "line 3 is the result of no row"),
    ],
)
def test_it_continues_only_the_same_work(command, rows, reward, message):
    command("score", ROWS, *OUTPUT)
    with pytest.raises(DataError, match=message):
        command("score", rows, *OUTPUT, "--resume", rewards=[reward])
    assert scores() == [1, 0, 0]


@pytest.mark.parametrize("content", [b"my notes", b'{"id":1}\r{"id":2}\r'])
def test_it_continues_no_other_file(command, content):
    Path("out.jsonl").write_bytes(content)
    with pytest.raises(DataError, match="is not a result"):
        command("score", ROWS, *OUTPUT, "--resume")
    assert Path("out.jsonl").read_bytes() == content
