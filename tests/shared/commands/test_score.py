import json
from pathlib import Path

import pytest

from rewardline import DataError
from rewardline.commands import stream
from rewardline.commands.job import Connection
from rewardline.commands.score_file import read_scores
from tests.harness import CONFIG, run
from tests.shared.data.rows import read_samples

ROWS = [
    {"id": "a", "Question": "8*9?", "response": "It is 72 €", "answer": "x\n#### 72", "source": "s"},
    {"id": "b", "Question": "8*9?", "response": "It is 71", "answer": 72},
    {"id": "c", "Question": "8*9?", "response": "It is 72"},
]
TEXT = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.mark.slow
def test_it_starts_its_own_service(tmp_path):
    (tmp_path / "in.jsonl").write_text(TEXT)
    (tmp_path / "service.yaml").write_text(CONFIG)
    rewards = ["--reward", "math", "--reward", "{type: brevity, weight: 0.5}"]
    done = run(
        "score", "in.jsonl", "--config", "service.yaml", *rewards, "--output", "out.jsonl", cwd=tmp_path
    )
    results = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(each["id"], each["score"], each["format_version"]) for each in results] == [
        ("a", 1.5, 1),
        ("b", 0.5, 1),
        ("c", None, 1),
    ]
    assert "0.5000" in done.stderr
    assert "First invalid of math, row 3: the sample has no answer" in done.stderr


def test_it_fails_when_no_row_got_a_score(command):
    done = command("score", ROWS[2:])
    assert (done.exit_code, len(done.stdout.splitlines()), "no row got a score" in done.stderr) == (
        1,
        1,
        True,
    )
    assert command("score", ROWS).exit_code == 0


def test_the_option_that_an_error_about_decimal_commas_names_reads_the_file(command):
    Path("in.csv").write_text("completion;answer\nIt is 2.5.;2,5\n")
    with pytest.raises(DataError, match="--decimal comma"):
        command("score", "in.csv")
    assert json.loads(command("score", "in.csv", "--decimal", "comma").stdout)["score"] == 1


def test_a_line_has_turns_only_if_a_reward_gave_them(command):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": "{}"}}]}
    episode = [call, {"role": "tool", "content": "4"}, {"role": "assistant", "content": "4"}]
    rows = [{"messages": [{"role": "user", "content": "2+2?"}, *episode], "answer": 4}]
    assert "turns" not in command("score", rows).stdout
    command("score", rows, "--output", "out.jsonl", rewards=["math", "{type: tool_use, weight: 0.25}"])
    (saved,) = read_scores(Path("out.jsonl"))
    assert (saved.result.turns, saved.result.components["tool_use"].turns) == ([-0.25, 1], [-1, 0])


@pytest.mark.parametrize("group", [lambda at: at // 4, lambda at: at % 15], ids=["together", "scattered"])
def test_a_window_is_bounded_in_bytes(command, monkeypatch, group):
    sizes, score = [], Connection.score

    def noting_size(self, samples, context):
        sizes.append(len(samples))
        return score(self, samples, context)

    monkeypatch.setattr(stream, "WINDOW_BYTES", 70_000)
    monkeypatch.setattr(Connection, "score", noting_size)
    rows = [{"completion": "x" * 10_000, "group": group(at)} for at in range(60)]
    done = command("score", rows, rewards=["group_size"])
    assert ([json.loads(line)["score"] for line in done.stdout.splitlines()], max(sizes)) == ([4] * 60, 8)


@pytest.mark.slow
def test_a_group_spread_over_a_piped_file_stays_whole(service):
    rows = "".join(json.dumps({"completion": "1", "group": at % 2}) + "\n" for at in range(200))
    done = run("score", "/dev/stdin", "--url", service.url, "--reward", "share_of_group", input=rows)
    assert [json.loads(line)["score"] for line in done.stdout.splitlines()] == [0.01] * 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", "in.jsonl"], "is the file being scored"),
        (["--output", "old", "--reward", "mth"], "did you mean"),
    ],
)
def test_a_mistake_overwrites_nothing(service, tmp_path, arguments, message):
    for name in ("in.jsonl", "old"):
        (tmp_path / name).write_text(TEXT)
    done = run("score", "in.jsonl", "--url", service.url, *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == [TEXT, TEXT]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("}\n", "}\r\n\r\n").encode(),
    ],
    ids=["plain", "bom", "utf-16", "crlf and blank lines"],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "in.jsonl").write_bytes(content)
    first, *rest = read_samples(tmp_path / "in.jsonl")
    assert (first.prompt, first.completion, first.info, len(rest)) == (
        "8*9?",
        "It is 72 €",
        {"source": "s"},
        2,
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"completion": "x"', "not valid JSON"),
        (b"[1]", "one JSON object"),
        (b'{"text": "x"}', "no column is named completion or response"),
        (b'{"completion": "x", "num_tokens": "many"}', "num_tokens"),
        ('{"completion": "Сколько"}'.encode("cp1251"), "not UTF-8"),
    ],
)
def test_a_broken_row_is_named(tmp_path, line, message):
    (tmp_path / "in.jsonl").write_bytes(TEXT.encode() + line)
    with pytest.raises(DataError, match=f"in.jsonl, line 4: .*{message}"):
        list(read_samples(tmp_path / "in.jsonl"))
