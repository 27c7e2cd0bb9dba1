"""Several sources in one run, and prompts that are set aside."""

import json
from collections import Counter

import pytest
import torch

from rewardline import ConfigError, RewardlineError, Sample
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.rollout.mixture import Cursor, Difficulty, Mixture
from rewardline_trainer.rollout.prompts import Prompt
from tests.trainer import agents, tiny


def mixture(sizes, weights, seed=0):
    sources = [
        {"path": f"{name}.jsonl", "weight": weight} for name, weight in zip(sizes, weights, strict=True)
    ]
    config = TrainConfig(model="", output="", data={"train": sources}, seed=seed)
    prompts = [
        [Prompt(Sample(completion=""), None, each, row) for row in range(sizes[each.name])]
        for each in config.train_sources
    ]
    return Mixture(prompts, config, Difficulty())


def names(prompts):
    return [(prompt.source.name, prompt.row) for prompt in prompts]


def test_shares_follow_the_weights_whatever_the_sizes():
    prompts, _ = mixture({"a": 5, "b": 1000, "c": 50}, [3, 1, 0.5]).take(Cursor(), 9000)
    assert Counter(name for name, _ in names(prompts)) == pytest.approx(
        {"a": 6000, "b": 2000, "c": 1000}, abs=5
    )
    assert set(Counter(row for name, row in names(prompts) if name == "c").values()) <= {19, 20, 21}


def test_the_draw_is_seeded_and_goes_on_from_any_cursor():
    arguments = {"a": 7, "b": 9}, [2, 1]
    whole, _ = mixture(*arguments).take(Cursor(), 50)
    first, cursor = mixture(*arguments).take(Cursor(), 21)
    assert names(first + mixture(*arguments).take(cursor, 29)[0]) == names(whole)
    assert names(mixture(*arguments, seed=1).take(Cursor(), 50)[0]) != names(whole)


@pytest.fixture
def sources(tmp_path, tiny_agent, monkeypatch):
    monkeypatch.setenv("EVENTS", str(tmp_path / "events"))
    path = str(tmp_path / "data.jsonl")
    environment = {"type": "text", "factory": f"{agents.HERE}:Counter"}
    listed = [
        {"path": path, "name": "plain", "weight": 2},
        {"path": path, "name": "easy", "rewards": ["constant"], "system": "b"},
        {"path": path, "name": "game", "rewards": ["environment"], "environment": environment},
    ]
    return [f"model={tiny_agent}", f"data={json.dumps({'train': listed, 'eval': listed})}", "eval.limit=2"]


@pytest.mark.slow
def test_a_mixed_run_reports_each_source_and_resumes_exactly(train, tmp_path, sources):
    settings = [*sources, "set_aside={steps: 2}", "solved.score=0.25", "algorithm.advantage=gdpo"]
    train(*settings, "steps=5", f"output={tmp_path / 'whole'}")
    train(*settings, "steps=2")
    train(*settings, "steps=5", resume=True)
    torch.testing.assert_close(
        tiny.weights(tmp_path / "run"), tiny.weights(tmp_path / "whole"), atol=1e-5, rtol=0
    )
    lines = tiny.read_metrics(tmp_path / "run")
    assert {
        "eval/source/plain/reward/share_of_a",
        "eval/source/easy/pass@4",
        "eval/source/game/turns",
    } < lines[-1].keys()
    assert "eval/source/plain/turns" not in lines[-1]
    assert any("source/game/reward/environment" in line for line in lines)
    assert {each.source for each in tiny.read_rollouts(tmp_path / "run", 5, "eval")} == {
        "plain",
        "easy",
        "game",
    }
    aside = [
        [line["prompts_set_aside"] for line in tiny.read_metrics(tmp_path / name) if "loss" in line]
        for name in ("run", "whole")
    ]
    assert aside[0] == aside[1]
    assert any(aside[0])


@pytest.mark.slow
def test_a_list_of_one_source_gives_the_run_of_that_source(train, tmp_path):
    train("steps=2", f"output={tmp_path / 'bare'}")
    train("steps=2", f"data.train=[{tmp_path / 'data.jsonl'}]")
    torch.testing.assert_close(
        tiny.weights(tmp_path / "run"), tiny.weights(tmp_path / "bare"), atol=0, rtol=0
    )


def test_solved_prompts_are_set_aside_and_tried_again(train, tmp_path):
    rows = [{"prompt": f"b {word}", "answer": word, "easy": word < "c"} for word in "abcd"]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    rewards = "[{type: constant, when: {easy: true}}, {type: constant, name: zero, weight: 0}]"
    train(
        f"reward.rewards={rewards}",
        "solved={score: 0.25, reward: total}",
        "set_aside.steps=3",
        "steps=5",
        "data.eval=null",
    )
    drawn = [
        {each.sample.answer for each in tiny.read_rollouts(tmp_path / "run", step)} for step in range(1, 6)
    ]
    assert drawn == [set("abcd"), set("cd"), set("cd"), set("cd"), set("abcd")]
    assert [line["prompts_set_aside"] for line in tiny.read_metrics(tmp_path / "run")] == [2, 2, 2, 0, 2]


def test_a_small_source_that_is_never_scored_stops_the_run(train, tmp_path):
    path = tmp_path / "data.jsonl"
    listed = (
        f"[{{path: {path}, name: good, weight: 3}}, {{path: {path}, name: broken, rewards: [short_list]}}]"
    )
    with pytest.raises(RewardlineError, match="scores of broken are null"):
        train(f"data.train={listed}", "data.eval=null", "steps=20", "max_new_tokens=1")


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("[a/x.jsonl, b/x.jsonl]", "two sources are named 'x'"),
        (
            "[{path: x.jsonl, wieght: 1}]",
            r"data.train\[0\].wieght: unknown key 'wieght'; did you mean 'weight'",
        ),
        ("{path: x.jsonl, splt: a}", "data.train.splt: unknown key 'splt'; did you mean 'split'"),
        ("[{path: x.jsonl, rewards: [maths]}]", r"x.rewards\[0\].type: unknown reward"),
    ],
)
def test_mistakes(train, listed, message):
    with pytest.raises(ConfigError, match=message):
        train(f"data.train={listed}")
