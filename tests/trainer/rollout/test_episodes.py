"""Episodes with tools and environments, played by a tiny agent against a real service."""

import asyncio
import json
import signal
from contextlib import aclosing

import pytest
import torch
from transformers import AutoTokenizer

from rewardline import ConfigError, RewardlineError
from rewardline_trainer import Outage
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.rollout.environments.python_tool import RemoteSandbox
from rewardline_trainer.rollout.environments.tools import Tool
from rewardline_trainer.rollout.template import ChatTemplate
from tests.harness import serve
from tests.trainer import agents, tiny
from tests.trainer.ranks import torchrun

pytestmark = pytest.mark.slow

TOOLS = {"type": "tools", "tools": [f"{agents.HERE}:add"], "max_turns": 3}


def of_class(name, kind="text", **limits):
    return {"type": kind, "factory": f"{agents.HERE}:{name}", **limits}


def results(rollouts):
    return [
        each["content"]
        for rollout in rollouts
        for each in rollout.sample.completion
        if each["role"] == "tool"
    ]


def test_a_schema_comes_from_the_signature_and_the_docstring():
    assert Tool.of("add", agents.add).schema["function"] == {
        "name": "add",
        "description": "Add two numbers.",
        "parameters": {
            "type": "object",
            "properties": {
                "a": {"type": "integer", "description": "The first."},
                "b": {"type": "integer", "default": 0},
            },
            "required": ["a"],
        },
    }


def test_the_policys_faults_go_back_to_it_and_are_counted(play, tmp_path):
    rollouts = play(TOOLS, "reward.rewards=[{type: tool_use, count: calls}]", "group_size=16")
    said = results(rollouts)
    for expected in (
        "3",
        "Error: a: ",
        "Error: ValueError: too small",
        "did you mean 'add'",
        "cannot be read",
    ):
        assert any(expected in text for text in said), expected
    assert all(rollout.result.status == "ok" for rollout in rollouts)
    (metrics,) = tiny.read_metrics(tmp_path / "run")
    assert metrics["tool_calls"] * 64 == len(said)
    assert metrics["failed_tool_calls"] * 64 == sum(text != "3" for text in said)
    assert metrics["turns"] * 64 == sum(len(rollout.sample.turns) for rollout in rollouts) > 64
    assert metrics["completion_tokens"] * 64 == sum(rollout.sample.num_tokens for rollout in rollouts)
    assert 0 < metrics["out_of_turns_share"] < 1
    assert metrics["logprob_gap"] < 1e-4


def test_only_sampled_tokens_are_trained_on(play, monkeypatch):
    batches, update = [], Learner.update
    monkeypatch.setattr(
        Learner, "update", lambda self, batch, step: batches.append(batch) or update(self, batch, step)
    )
    play(of_class("Counter"), "max_new_tokens=2")
    for row, rollout in enumerate(batches[0].rollouts):
        episode, turns = rollout.episode, [each["content"] for each in rollout.sample.completion[::2]]
        words = [agents.WORDS[token] for token in episode.sequences[0].token_ids]
        expected = f"assistant {turns[0]} </s> user b </s> assistant {turns[1]} </s> user b b </s> assistant {turns[2]}"
        assert words[words.index("assistant") :][: len(expected.split())] == expected.split()
        assert [
            word for word in map(agents.WORDS.__getitem__, episode.sampled_ids) if word != "</s>"
        ] == " ".join(turns).split()
        assert batches[0].mask[row].sum() == sum(episode.turn_lengths) <= 6
        assert rollout.result.turns == [float("a" in turn.split()) for turn in turns]


@pytest.mark.parametrize(
    ("environment", "settings", "gain"),
    [
        (of_class("Counter"), ["algorithm=turn_grpo", "overlap=true"], 1.0),
        (
            of_class("Warehouse", "trl", max_turns=2),
            ["lora.rank=8", "group_size=32", "learning_rate=3e-3"],
            0.15,
        ),
    ],
    ids=["text", "trl"],
)
def test_the_reward_rises(play, tmp_path, environment, settings, gain):
    play(environment, "steps=15", "max_new_tokens=3", "learning_rate=1e-2", "max_logprob_gap=null", *settings)
    rewards = [line["reward"] for line in tiny.read_metrics(tmp_path / "run")]
    assert max(rewards[-3:]) > rewards[0] + gain


@pytest.mark.long
def test_a_run_of_episodes_resumes_and_runs_on_two_ranks(play, tmp_path, tiny_agent):
    environment = of_class("Counter")
    play(environment, "steps=3", f"output={tmp_path / 'run'}")
    (tmp_path / "run").rename(tmp_path / "whole")
    play(environment)
    torchrun("rewardline", "train", tmp_path / "run/config.yaml", "steps=2", "--resume")
    play(environment, "steps=3", resume=True)
    torch.testing.assert_close(
        tiny.weights(tmp_path / "run"), tiny.weights(tmp_path / "whole"), atol=1e-4, rtol=0
    )


def test_the_environments_faults_give_null_and_every_environment_is_closed(play, tmp_path):
    causes = {
        "reset": "no route",
        "hang": "took more than 3 s",
        "reward": "not a finite number",
        "none": "from info.total_reward",
    }
    (tmp_path / "data.jsonl").write_text(
        "\n".join(json.dumps({"prompt": "a", "answer": each}) for each in causes)
    )
    for rollout in play(of_class("Unreliable", timeout=3), "reward.max_null_share=1", "group_size=2"):
        cause = causes[rollout.sample.answer]
        assert (rollout.result.score is None) == (rollout.sample.answer != "none")
        assert cause in rollout.result.components["environment"].reason
    events = (tmp_path / "events").read_text().split()
    assert events.count("reset") == events.count("close") == 8


def test_environments_are_closed_when_the_run_fails(play, tmp_path, monkeypatch):
    from rewardline_trainer.generation.transformers.batch import DecodeBatch

    monkeypatch.setattr(DecodeBatch, "step", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        play(of_class("Counter"))
    events = (tmp_path / "events").read_text().split()
    assert events.count("close") >= events.count("reset") > 0


def test_an_outage_saves_and_stops(play):
    with pytest.raises(RewardlineError, match=r"are null.*'add' failed: the warehouse is shut\nSaved"):
        play(of_class("Closed", "trl"), "reward.max_null_share=0")


def test_a_slow_episode_stalls_only_itself(play):
    assert {rollout.result.score for rollout in play(of_class("Relay"), "generator.batch_size=8")} == {3}


def test_running_out_of_tokens_is_scored(play):
    rollouts = play(of_class("Counter", max_tokens=8))
    assert all(rollout.result.status == "ok" and len(rollout.sample.turns) < 3 for rollout in rollouts)
    assert {rollout.sample.finish_reason for rollout in rollouts} == {"length"}


def test_episodes_in_flight_are_bounded(play, tmp_path):
    play(of_class("Counter", concurrency=3))
    events = (tmp_path / "events").read_text().split()
    assert max(events[:at].count("reset") - events[:at].count("close") for at in range(len(events))) == 3


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (TOOLS | {"tools": ["python"]}, r"tools\[0\].*run_code: true"),
        (TOOLS | {"tools": TOOLS["tools"] * 2}, "two tools are named 'add'"),
        (of_class("Countr"), "did you mean 'Counter'"),
    ],
)
def test_mistakes_are_refused_at_the_start(play, tmp_path, environment, message):
    with pytest.raises(ConfigError, match=message):
        play(environment)
    assert not (tmp_path / "run").exists()


def test_a_template_that_drops_tools_is_refused(play, tiny_model):
    with pytest.raises(ConfigError, match=r"does not show `tools`.*set `chat_template`"):
        play(TOOLS, f"model={tiny_model}")


def test_a_result_made_of_special_tokens_keeps_to_its_limit(tiny_agent):
    tokenizer = AutoTokenizer.from_pretrained(tiny_agent)
    shown = ChatTemplate(tokenizer, frozenset(), {}).as_plain_text("</s> " * 32, 32)
    assert ("</s>" in shown, len(tokenizer.encode(shown, add_special_tokens=False)) <= 32) == (False, True)


def call_python(play, service, tmp_path, programs, *settings, **limits):
    """The results that a policy gets whose words include a call for each of the programs."""
    calls = [
        f'<tool_call>{{"name":"python","arguments":{{"code":"{code}"}}}}</tool_call>' for code in programs
    ]
    model = tiny.save(
        tmp_path / "m", tiny.build(vocab_size=8), ["</s>", "<s>", "a", "b", "c", "h", *calls], agents.TEMPLATE
    )
    environment = {"type": "tools", "tools": ["python"], "max_turns": 1, **limits}
    reward = [f"reward.url={service.url}", "reward.rewards=[tool_use]", "reward.max_null_share=0"]
    return results(
        play(environment, f"model={model}", *reward, "max_new_tokens=2", "temperature=9", *settings)
    )


def test_the_python_tool_runs_in_the_services_sandbox(play, tmp_path):
    with serve(tmp_path, "run_code: true") as service:
        said = call_python(play, service, tmp_path, ["print(6*7)", "1/0"], "group_size=64")
    assert "42\n" in said
    assert any("ZeroDivisionError" in text for text in said)


@pytest.mark.long
def test_only_a_silent_service_makes_a_wait_for_the_sandbox_an_outage(play, tmp_path):
    async def run_python(url):
        async with aclosing(RemoteSandbox(url, timeout=1)) as sandbox:
            await sandbox.python("")

    endless = ["any(iter(int,1))", "all(iter(object,1))"]
    with serve(tmp_path, "{run_code: true, workers: 1}") as service:
        said = call_python(play, service, tmp_path, endless, "group_size=48", timeout=8)
        service.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(Outage, match="has run nothing for 1 s"):
                asyncio.run(run_python(service.url))
        finally:
            service.process.send_signal(signal.SIGCONT)
    assert set(said) == {"Error: the program was stopped after 2 s"}
    assert len(said) > 4  # together they outlast the timeout
