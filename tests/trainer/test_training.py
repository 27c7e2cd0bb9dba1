import json
import signal
import subprocess
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from rewardline import ConfigError, DataError, RewardlineError
from rewardline._config import load_config
from rewardline._files import read_samples
from rewardline_trainer._config import DataConfig, TrainConfig
from rewardline_trainer._launch import launch
from rewardline_trainer._prompts import read_prompts
from tests.conftest import CONFIG
from tests.harness import COMMAND, run, serve, wait_until
from tests.trainer import tiny


@pytest.fixture
def train(service, tiny_model, tmp_path):
    config = tiny.write_run(tmp_path, tiny_model, reward={"url": service.url, "rewards": ["share_of_a"]})
    return lambda *overrides, resume=False, allow=False: launch(config, overrides, resume, allow)


def weights(run_folder):
    return load_file(run_folder / "final/model.safetensors")


def test_reward_rises_through_a_child_service(tiny_model, tmp_path):
    (tmp_path / "service.yaml").write_text(CONFIG)
    reward = {"config": str(tmp_path / "service.yaml"), "rewards": ["share_of_a"]}
    done = run("train", tiny.write_run(tmp_path, tiny_model, reward=reward), "steps=25", "eval.greedy=true")
    assert done.returncode == 0, done.stderr

    first, *steps, last = tiny.read_metrics(tmp_path / "run")
    assert (first["step"], last["step"], [line["step"] for line in steps]) == (0, 25, list(range(1, 26)))
    assert first["eval/reward"] < 0.2 < 0.8 < last["eval/reward"] <= last["eval/greedy_reward"]
    assert all(
        {"reward", "loss", "seconds"} <= line.keys() and (line["logprob_gap"] or 0) < 1e-4 for line in steps
    )
    assert load_config(TrainConfig, tmp_path / "run/config.yaml").steps == 25
    rollouts = list(read_samples(tmp_path / "run/rollouts/train-000001.jsonl"))
    assert (len(rollouts), rollouts[0].info["result"]["status"]) == (32, "ok")
    final = transformers.pipeline("text-generation", str(tmp_path / "run/final"), device="cpu")
    assert final([{"role": "user", "content": "b e"}], max_new_tokens=2, do_sample=False)[0][
        "generated_text"
    ][-1]["content"].split() == ["a", "a"]


def test_a_resumed_run_equals_an_unbroken_one(train, tmp_path):
    train(f"output={tmp_path / 'whole'}")
    train("steps=3")
    with pytest.raises(ConfigError, match="--resume"):
        train()
    train(resume=True)
    torch.testing.assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), rtol=0, atol=0)
    assert [line["step"] for line in tiny.read_metrics(tmp_path / "run")] == [0, 1, 2, 3, 4, 5, 6, 6]


def test_resuming_under_a_changed_reward_must_be_asked_for(train, tmp_path):
    train("steps=1")
    with pytest.raises(ConfigError, match="--allow-changed-reward"):
        train("reward.rewards=[brevity]", resume=True)
    train("reward.rewards=[brevity]", resume=True, allow=True)
    assert tiny.read_metrics(tmp_path / "run")[-1]["eval/reward/brevity"] == 1


def test_groups_without_spread_train_nothing(train, tmp_path, tiny_model):
    train("reward.rewards=[constant]", "steps=2", "data.eval=null")
    assert [(line["loss"], line["logprob_gap"]) for line in tiny.read_metrics(tmp_path / "run")] == [
        (0, None)
    ] * 2
    torch.testing.assert_close(weights(tmp_path / "run"), load_file(tiny_model / "model.safetensors"))


def test_mostly_null_scores_save_and_stop(train, tmp_path):
    with pytest.raises(RewardlineError, match=r"32 of the last 32 scores are null.*the sample has no answer"):
        train("reward.rewards=[math]", "data.eval=null")
    assert (tmp_path / "run/checkpoints/step-000000/model.safetensors").exists()
    assert not (tmp_path / "run/final").exists()


@pytest.mark.parametrize(
    ("victim", "cause"), [("service", "is not answering"), ("trainer", "received SIGTERM")]
)
def test_an_interruption_saves_and_stops(tiny_model, tmp_path, victim, cause):
    metrics = tmp_path / "run/metrics.jsonl"
    with serve(tmp_path, CONFIG) as service:
        reward = {"url": service.url, "rewards": ["share_of_a"], "retry_seconds": 1}
        config = tiny.write_run(tmp_path, tiny_model, reward=reward, steps=100_000)
        with subprocess.Popen([*COMMAND, "train", config], stderr=subprocess.PIPE, text=True) as trainer:
            wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") > 2)
            (service.process.kill if victim == "service" else lambda: trainer.send_signal(signal.SIGTERM))()
            assert cause in trainer.communicate()[1]
    assert trainer.returncode == 1
    saved = max((tmp_path / "run/checkpoints").glob("step-*"))
    assert (
        json.loads((saved / "state.json").read_text())["step"]
        == tiny.read_metrics(tmp_path / "run")[-1]["step"]
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("learning_rat=1e-5", "did you mean 'learning_rate'"),
        ("data.evel=x", "data.evel: unknown key 'evel'; did you mean 'eval'"),
        ("group_size=1", "at least 2"),
        ("algorithm.loss=pp0", "algorithm.loss: unknown loss"),
        ("reward.rewards=[maths]", r"reward.rewards\[0\].type: unknown reward"),
        ("data.train=nowhere.jsonl", "nowhere.jsonl cannot be read"),
        ("max_new_tokens=600", "18 prompts leave no room"),
    ],
)
def test_mistakes_stop_a_run_before_it_writes(train, tmp_path, override, message):
    with pytest.raises((ConfigError, DataError), match=message):
        train(override)
    assert not (tmp_path / "run").exists()


def test_prompts_get_one_start_token_and_long_ones_are_counted(tiny_model, tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_text(
        '{"question": "a b"}\n{"messages": [{"role": "user", "content": "a b"}]}\n{"prompt": "a b c"}\n'
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    prompts, too_long = read_prompts(path, tokenizer, DataConfig(train=path, max_prompt_tokens=5))
    assert ([prompt.token_ids for prompt in prompts], too_long) == ([[1, 10, 2, 3, 11]] * 2, 1)


@pytest.mark.parametrize("name", ["arithmetic.yaml", "gsm8k.yaml", "sentiment.yaml"])
def test_the_shipped_configs_load(name):
    assert 0 < load_config(TrainConfig, Path(__file__).parents[2] / "examples" / name).learning_rate < 1e-4
