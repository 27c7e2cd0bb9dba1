"""Agents on the real clients and frameworks train a tiny model, unchanged."""

import json
import sys

import pytest

from tests.harness import run
from tests.trainer import tiny
from tests.trainer.ranks import torchrun
from tests.trainer.rollout.agent import real_agents

pytestmark = pytest.mark.slow


def function(name):
    return {"type": "agent", "run": f"{real_agents.__file__}:{name}", "max_turns": 6}


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


@pytest.mark.parametrize("name", ["streaming", "openai_agents", "pydantic_ai"])
def test_an_agent_with_tools_trains_as_one_sequence(play, tmp_path, name):
    settings = ["reward.rewards=[length_penalty]", "max_new_tokens=16", "prompts_per_step=1", "group_size=16"]
    rollouts = play(function(name), *settings)
    assert any(call.result for each in rollouts for turn in each.sample.turns for call in turn.calls)
    # pydantic-ai leaves an empty reply out of its history, which is a real change to it.
    split = [other["completion"][-1]["content"] for each in rollouts for other in each.other_sequences]
    assert not any(split)
    (line,) = tiny.read_metrics(tmp_path / "run")
    assert (line["null_share"], line["turns"] > 1, line["crashed_share"] < 1) == (0, True, True)
    assert line["logprob_gap"] < 1e-4


def test_a_command_on_anthropics_client_trains(play, tmp_path):
    environment = {"type": "agent", "command": [sys.executable, real_agents.__file__]}
    play(environment, "reward.rewards=[length_penalty]", "prompts_per_step=1", "group_size=2")
    (line,) = tiny.read_metrics(tmp_path / "run")
    assert (line["turns"], line["sequences"], line["crashed_share"]) == (3, 1, 0)
    assert line["logprob_gap"] < 1e-4


def test_an_agent_that_compacts_learns_from_all_its_sequences(play, tmp_path):
    settings = ["steps=3", "prompts_per_step=1", "group_size=8", "max_new_tokens=3", "learning_rate=1e-2"]
    rollouts = play(function("compacting"), *settings)
    assert {len(rollout.other_sequences) for rollout in rollouts} == {2}
    lines = tiny.read_metrics(tmp_path / "run")
    assert {(line["sequences"], line["turns"], line["crashed_share"]) for line in lines} == {(3, 6, 0)}
    assert max(line["logprob_gap"] or 0 for line in lines) < 1e-4
    assert lines[-1]["reward"] > lines[0]["reward"] + 1


@pytest.mark.long
def test_an_agent_runs_in_a_mixture_on_two_ranks_and_in_an_evaluation(service, tiny_agent, tmp_path):
    rows = str(tmp_path / "data.jsonl")
    sources = [
        {"name": "agent", "path": rows, "environment": function("compacting"), "rewards": ["environment"]},
        {"name": "plain", "path": rows, "rewards": ["share_of_a"]},
    ]
    settings = {"data": {"train": sources}, "reward": {"url": service.url}, "steps": 1, "group_size": 4}
    config = tiny.write_run(tmp_path, tiny_agent, **settings)
    torchrun("rewardline", "train", config)
    (line,) = tiny.read_metrics(tmp_path / "run")
    assert (line["source/agent/sequences"], line["null_share"], line["logprob_gap"] < 1e-4) == (3, 0, True)

    done = run("eval", config, f"data.eval={json.dumps(sources[:1])}", "eval.limit=1", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["sources"]["agent"]["metrics"]["sequences"] == 3
