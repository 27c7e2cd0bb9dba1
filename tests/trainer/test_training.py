import json
import signal
import subprocess
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file

from rewardline import ConfigError, DataError, RewardlineError
from rewardline.internal.config import load_config
from rewardline_trainer.algorithm.presets import PRESETS
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.rollout.prompts import read_prompts
from rewardline_trainer.rollout.template import ChatTemplate
from tests.harness import COMMAND, CONFIG, run, serve, wait_until
from tests.trainer import tiny
from tests.trainer.tiny import weights

pytestmark = pytest.mark.slow


def test_reward_rises_through_a_child_service(tiny_model, tmp_path):
    (tmp_path / "service.yaml").write_text(CONFIG)
    reward = {"config": str(tmp_path / "service.yaml"), "rewards": ["share_of_a"]}
    done = run("train", tiny.write_run(tmp_path, tiny_model, reward=reward), "steps=25", "eval.greedy=true")
    assert done.returncode == 0, done.stderr

    first, *steps, last = tiny.read_metrics(tmp_path / "run")
    assert (first["step"], last["step"], [line["step"] for line in steps]) == (0, 25, list(range(1, 26)))
    assert first["eval/reward"] < 0.2 < 0.8 < last["eval/reward"] <= last["eval/greedy_reward"]
    assert all({"reward", "loss", "seconds"} <= line.keys() for line in steps)
    gaps = [line["logprob_gap"] for line in steps if line["no_spread_share"] < 1]
    assert len(gaps) >= 5
    assert max(gaps) < 1e-4
    assert load_config(TrainConfig, tmp_path / "run/config.yaml").steps == 25
    rollouts = tiny.read_rollouts(tmp_path / "run", 1)
    assert (len(rollouts), rollouts[0].result.status, rollouts[0].context["max_steps"]) == (32, "ok", 25)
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
    assert [line["step"] for line in tiny.read_metrics(tmp_path / "run")] == [0, 1, 2, 3, 3, 4, 5, 6, 6]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_raises_the_reward(train, tmp_path, preset):
    train(f"algorithm={preset}", "steps=30", "checkpoint.every=0")
    first, *steps, last = tiny.read_metrics(tmp_path / "run")
    assert last["eval/reward"] > first["eval/reward"] + 0.4
    if preset == "ppo":
        assert {"policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "kl_coefficient"} <= steps[
            0
        ].keys()


def test_dynamic_sampling_draws_until_groups_have_spread(train, tmp_path):
    train("algorithm=dapo", "steps=1", "group_size=6", "max_new_tokens=4")
    train("algorithm=dapo", "steps=1", "reward.rewards=[constant]", f"output={tmp_path / 'flat'}")
    groups = {}
    for rollout in tiny.read_rollouts(tmp_path / "run", 1):
        groups.setdefault(rollout.sample.group, set()).add(rollout.result.score)
    spread = [len(scores) > 1 for scores in groups.values()]
    assert sum(spread[:-4]) < 4 <= sum(spread) < len(spread)
    assert len(tiny.read_rollouts(tmp_path / "flat", 1)) == 4 * 32  # its bound


def test_a_users_own_loss_and_estimator(train, tmp_path):
    (tmp_path / "my_neighbour.py").write_text("PULL = 0.25")
    (tmp_path / "mine.py").write_text("""
from my_neighbour import PULL
from rewardline_trainer.advantages import advantage
from rewardline_trainer.losses import loss

@advantage
def above(scores, bar: float = 0.5):
    return scores - bar

@loss
def anchored(logprob, ref_logprob, entropy, advantages, pull: float = PULL):
    return -advantages * logprob + pull * (logprob - ref_logprob) ** 2, {"drift": (logprob - ref_logprob).abs()}
""")
    train(
        f"plugins=[{tmp_path / 'mine.py'}]",
        "algorithm={loss: anchored, advantage: {type: above, bar: 0.1}}",
        "steps=2",
    )
    _, first, second, _ = tiny.read_metrics(tmp_path / "run")
    assert first["drift"] < 1e-6 < second["drift"]
    listing = run("list", tmp_path / "mine.py").stdout
    assert all(text in listing for text in ("anchored", "pull: 0.25", "bar: 0.5", "clip_high: 0.28"))


KILLED_WHILE_SAVING = """
import os, signal
from rewardline.commands.main import main
from rewardline_trainer.run import checkpoint

saves, save = [], checkpoint.save_shards
checkpoint.save_shards = lambda *given, **options: (
    os.kill(os.getpid(), signal.SIGKILL) if len(saves) == 2 else saves.append(save(*given, **options))
)
main()
"""


def test_a_run_killed_at_any_moment_resumes_to_the_same_weights(train, tmp_path):
    settings = [
        "algorithm=ppo",
        "algorithm.entropy={coefficient: 0.01, schedule: linear}",
        "schedule=cosine",
        "steps=24",
    ]
    train(*settings, f"output={tmp_path / 'whole'}")
    arguments = ["train", tmp_path / "train.yaml", *settings, "checkpoint.every=1", "--resume"]
    checkpoints = tmp_path / "run/checkpoints"
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, *arguments], stdout=subprocess.DEVNULL
    )
    assert killed.returncode == -signal.SIGKILL
    assert {path.name for path in checkpoints.iterdir()} == {".draft", "step-000001", "step-000002"}
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL) as trainer:
        wait_until((tmp_path / "run/rollouts/train-000007.jsonl").exists)
        trainer.kill()
    assert not (tmp_path / "run/final").exists()
    train(*settings, resume=True)
    torch.testing.assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), rtol=0, atol=0)
    logged = [
        [(line["step"], line.get("kl_coefficient")) for line in tiny.read_metrics(tmp_path / name)]
        for name in ("run", "whole")
    ]
    assert logged[0] == logged[1]
    assert len(list(checkpoints.glob("step-*"))) == 2


def test_resuming_under_a_changed_reward_must_be_asked_for(train, tmp_path):
    train("steps=1")
    with pytest.raises(
        ConfigError,
        match=r"'brevity' has changed.*of the 32 scores of step 1 would differ.*--allow-changed-reward",
    ):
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
    with pytest.raises(RewardlineError, match=r"32 of the last 32 scores are null.*short_list is error"):
        train("reward.rewards=[short_list]", "data.eval=null")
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
        ("top_p=0.9", "unknown key 'top_p'"),  # truncated sampling would bias the ratio
        ("algorithm=dap0", "did you mean 'dapo'"),
        ("algorithm.kl=k1", "no expected gradient"),
        ("algorithm.kl.against=sampling", "one update a step"),
        ("algorithm.value.cap=1", "grpo uses no critic"),
        ("algorithm.minibatches=5", "whole groups"),
        ("algorithm={advantage: gdpo, kl: {place: reward}}", "would not see"),
        ("group_size=1", "at least 2"),
        ("algorithm.loss=pp0", "algorithm.loss: unknown loss"),
        ("reward.rewards=[maths]", r"reward.rewards\[0\].type: unknown reward"),
        ("data.train=nowhere.jsonl", "nowhere.jsonl cannot be read"),
        ("lora.targets=[q_proj, qproj]", "no layer named 'qproj'"),
        ("lora.targets=[embed_tokens]", "not a linear layer"),
        ("generator.url=localhost:8000", "must be like"),
        ("generator={type: transformers, url: 'http://127.0.0.1:1'}", "that of a vLLM server"),
        ("reward.rewards=[math]", "9 of the 9 rows that were tried cannot be scored.*no answer.*columns"),
        ("reward.rewards=[share_of_a, brevity]", "solved.reward: is needed.*share_of_a, brevity"),
        ("solved.reward=share_of_b", "solved.reward: is none of the run's rewards: share_of_a"),
        ("eval.order=first", "unknown key 'order'"),
        ("overlap=-1", "overlap"),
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
    config, said = (
        TrainConfig(model=str(tiny_model), data={"train": path, "max_prompt_tokens": 5}, output=""),
        [],
    )
    prompts = read_prompts(config.train_sources[0], ChatTemplate.load(config), config, said.append)
    assert [prompt.rendered.token_ids for prompt in prompts] == [[1, 10, 2, 3, 11]] * 2
    assert "1 more are longer" in said[0]
