"""`rewardline eval`, and pass@k."""

import itertools
import json
import statistics
from types import SimpleNamespace

import pytest

from rewardline import ConfigError, DataError
from rewardline.commands.export.command import command as export
from rewardline_trainer import evaluate
from rewardline_trainer.rollout.evaluation import pass_at
from tests.harness import run
from tests.trainer import tiny

pytestmark = pytest.mark.slow


def test_pass_at_k_is_the_share_of_subsets_that_hold_a_solution():
    verdicts = [True, False, False, True, False, None, False]
    group = [SimpleNamespace(solved=each) for each in verdicts]
    for k in range(1, 7):
        subsets = list(itertools.combinations([each for each in verdicts if each is not None], k))
        assert pass_at(k, group) == pytest.approx(sum(map(any, subsets)) / len(subsets))
    assert pass_at(7, group) is None


@pytest.fixture
def evaluated(train, tmp_path, capsys):
    def call(*overrides, rows=None, between=None):
        capsys.readouterr()
        evaluate.run(tmp_path / "train.yaml", overrides, True, tmp_path / "rates.jsonl", rows, between)
        rates = [json.loads(line) for line in (tmp_path / "rates.jsonl").open()]
        return json.loads(capsys.readouterr().out)["sources"], rates

    return call


@pytest.mark.parametrize(
    ("lora", "model"), [("null", "final"), ("{rank: 2}", "final"), ("{rank: 2}", "checkpoints/step-000004")]
)
def test_it_reproduces_a_runs_last_evaluation(train, evaluated, tmp_path, lora, model):
    settings = ["steps=4", "eval.limit=5", "eval.temperature=0.8", "solved.score=0.3", f"lora={lora}"]
    train(*settings)
    first, *_, last = tiny.read_metrics(tmp_path / "run")
    sources, _ = evaluated(*settings, f"model={tmp_path / 'run' / model}")
    assert sources["data"]["reward"] == last["eval/reward"] != first["eval/reward"]
    assert sources["data"]["pass_at"] == {k: last[f"eval/pass@{k}"] for k in "124"}


def test_standard_errors_and_the_rows_between_two_pass_rates(evaluated, tmp_path):
    rows = [{"question": f"b {word}", "Extra": {"n": at}} for at, word in enumerate("bcdefg" * 4)]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sources, rates = evaluated("solved.score=0.1", rows=tmp_path / "kept.jsonl", between=(0.25, 0.5))
    shares = [sum(score >= 0.1 for score in line["scores"]) / 4 for line in rates]
    assert [line["pass_rate"] for line in rates] == pytest.approx(shares)
    assert sources["data"]["pass_at_standard_error"]["1"] == pytest.approx(statistics.stdev(shares) / 24**0.5)
    kept = [json.loads(line) for line in (tmp_path / "kept.jsonl").open()]
    assert kept == [row for row, share in zip(rows, shares, strict=True) if 0.25 <= share <= 0.5]
    assert 0 < len(kept) < 24


def test_a_limit_spreads_over_the_file(evaluated):
    assert [(line["row"] - 1) // 3 for line in evaluated("eval.limit=3")[1]] == [0, 1, 2]


def test_a_wrong_answer_in_the_right_format_is_not_solved(evaluated, tmp_path):
    (tmp_path / "data.jsonl").write_text('{"prompt": "b", "answer": "7"}')
    _, (line,) = evaluated("reward.rewards=[{type: math, name: right}, {type: constant, weight: 4}]")
    assert (line["reward"], line["pass_rate"]) == (1, 0)


def test_an_override_that_drops_the_columns_is_refused_before_the_model_loads(
    evaluated, tmp_path, monkeypatch
):
    monkeypatch.setattr(evaluate, "load_model", None)
    (tmp_path / "small.csv").write_text("question,Result\nb,1\nc,2\n")
    with pytest.raises(DataError, match=r"small.csv: 2 of the 2 rows.*data.eval.path=FILE keeps them"):
        evaluated("reward.rewards=[math]", f"data.eval={tmp_path / 'small.csv'}")


def test_it_never_writes_over_its_data(evaluated, tmp_path):
    with pytest.raises(ConfigError, match="would be overwritten"):
        evaluated(rows=tmp_path / "data.jsonl", between=(0, 1))


def test_the_command_needs_only_what_evaluation_reads(service, tiny_model, tmp_path):
    (tmp_path / "aime.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b"}\n')
    reward = {"url": service.url, "rewards": ["share_of_a"]}
    config = {
        "model": str(tiny_model),
        "data": {"eval": ["aime.jsonl"]},
        "reward": reward,
        "max_new_tokens": 4,
    }
    (tmp_path / "eval.yaml").write_text(json.dumps(config))
    done = run("eval", "eval.yaml", "eval.samples=2", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("aime", "pass@2", "±"))
    assert len((tmp_path / "pass-rates.jsonl").read_text().splitlines()) == 2


def test_saved_completions_can_be_exported(train, tmp_path):
    arguments = tmp_path / "train.yaml", ["solved.score=0.1", "data.system=c"], True, tmp_path / "rates.jsonl"
    evaluate.run(*arguments, None, None, tmp_path / "kept")
    export(tmp_path / "kept", tmp_path / "sft.jsonl")
    solved = [
        line["prompt"] for line in map(json.loads, (tmp_path / "rates.jsonl").open()) if line["pass_rate"]
    ]
    rows = [
        [each["content"] for each in json.loads(line)["messages"]] for line in (tmp_path / "sft.jsonl").open()
    ]
    assert rows
    assert all(
        system == "c" and prompt in solved and "a" in answer.split() for system, prompt, answer in rows
    )
    with pytest.raises(ConfigError, match="is not empty"):
        evaluate.run(*arguments, None, None, tmp_path / "kept")
