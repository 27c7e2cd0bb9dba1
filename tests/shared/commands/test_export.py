import json
from pathlib import Path

import pytest

from rewardline import Component, ConfigError, DataError, Result, Sample
from rewardline.commands.export.command import command
from rewardline.runs.format import RunFolder, RunInfo, SavedRollout
from tests.harness import run

TOOL = {"name": "add", "description": "Adds.", "input_schema": {"type": "object", "properties": {}}}


def rollout(prompt, completion, right, bonus=0, system=None, **fields):
    status = "error" if right is None else "ok"
    parts = {"math": Component(score=right, status=status), "format": Component(score=bonus, status="ok")}
    result = Result(score=None if right is None else right + bonus, status=status, components=parts)
    return SavedRollout(Sample(prompt=prompt, completion=completion, **fields), result, 1, system=system)


def write_run(path, *steps, held_out=()):
    folder = RunFolder(path)
    folder.begin(RunInfo(), "", None)
    for step, rollouts in enumerate(steps, 1):
        folder.write_rollouts("train", step, rollouts)
    folder.write_rollouts("eval", 0, held_out)
    return path


def said(role, content):
    return {"role": role, "content": content}


@pytest.fixture
def export(tmp_path):
    def call(folder, **options):
        command(folder, tmp_path / "out.jsonl", **options)
        return [json.loads(line) for line in (tmp_path / "out.jsonl").open()]

    return call


@pytest.fixture
def sums(tmp_path):
    first = [
        rollout("a", "right", 1),
        rollout("a", "cut off", 1, 5, finish_reason="length"),
        rollout("a", "unscored", None),
        rollout("b", "wrong but tidy", 0, 1),
        rollout("c", "right<|im_end|>", 1, system="Be brief."),
        rollout(None, "no prompt", 1),
    ]
    second = [rollout("a", "best", 1, 1), rollout("a", "wrong", 0), rollout("b", "wrong", 0)]
    return write_run(tmp_path / "run", first, second, held_out=[rollout("held out", "right", 1)])


def test_each_prompts_best_solution_over_all_steps(export, sums, capsys):
    assert export(sums) == [
        {"messages": [said("user", "a"), said("assistant", "best")]},
        {"messages": [said("system", "Be brief."), said("user", "c"), said("assistant", "right")]},
    ]
    assert "3 did not solve their prompt; 1 were cut off; 1 had no score; 1 had no" in capsys.readouterr().out


def test_pairs_need_a_worse_rollout_and_min_score_replaces_solved(export, sums):
    def texts(**options):
        pairs = export(sums, pairs=True, **options)
        return [[each[key][0]["content"] for key in ("prompt", "chosen", "rejected")] for each in pairs]

    assert texts() == [["a", "best", "wrong"]]
    assert texts(min_score=1) == [["a", "best", "wrong"], ["b", "wrong but tidy", "wrong"]]


@pytest.mark.parametrize(
    "episode",
    [
        [
            {
                "role": "assistant",
                "tool_calls": [{"id": "x", "function": {"name": "add", "arguments": '{"a": 1}'}}],
            },
            {"role": "tool", "tool_call_id": "x", "content": "2"},
        ],
        [
            said("assistant", [{"type": "tool_use", "id": "x", "name": "add", "input": {"a": 1}}]),
            said("user", [{"type": "tool_result", "tool_use_id": "x", "content": "2"}]),
        ],
        [
            {"type": "function_call", "call_id": "x", "name": "add", "arguments": '{"a": 1}'},
            {"type": "function_call_output", "call_id": "x", "output": "2"},
        ],
    ],
    ids=["chat", "anthropic", "responses"],
)
def test_tools_calls_and_reasoning_are_kept(export, tmp_path, episode):
    completion = [*episode, said("assistant", "so</think>2"), said("user", "Done.")]
    (row,) = export(write_run(tmp_path / "run", [rollout("a", completion, 1, info={"tools": [TOOL]})]))
    call = {"id": "x", "type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
    assert row["messages"][1:] == [
        said("assistant", "") | {"tool_calls": [call]},
        said("tool", "2") | {"tool_call_id": "x", "name": "add"},
        said("assistant", "<think>so</think>2"),
    ]
    assert row["tools"][0]["function"]["parameters"] == TOOL["input_schema"]


def test_nothing_to_export_names_the_cause_and_writes_nothing(export, sums, tmp_path):
    with pytest.raises(DataError, match="6 were below --min-score"):
        export(sums, min_score=9)
    with pytest.raises(ConfigError, match="not a run"):
        export(tmp_path)
    with pytest.raises(ConfigError, match="part of the run"):
        command(sums, sums / "metrics.jsonl")
    assert not (tmp_path / "out.jsonl").exists()


def test_the_command_reads_a_run_of_an_earlier_release(tmp_path):
    released = Path(__file__).parents[2] / "trainer/released/version-3"
    done = run("export", released, "--output", tmp_path / "sft.jsonl", "--min-score", "-1000")
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "sft.jsonl").open().readline())["messages"][-1]["role"] == "assistant"
