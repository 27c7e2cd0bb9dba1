"""LoRA, overlap, trackers, the bound on `logprob_gap`, and checkpoints of earlier releases."""

import json
import os
import re
import shutil
import threading
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rewardline import AsyncClient, ConfigError, RewardlineError
from rewardline.internal.config import load_config
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import ALONE
from rewardline_trainer.generation.transformers.generator import TransformersGenerator
from rewardline_trainer.launch import build_learner, launch
from rewardline_trainer.learner.recipe import build_recipe
from rewardline_trainer.run.checkpoint import Checkpoint
from rewardline_trainer.run.folder import OutputFolder
from rewardline_trainer.run.guards import Guards
from rewardline_trainer.run.resume import changed_settings
from tests.harness import CONFIG, serve
from tests.trainer import tiny
from tests.trainer.learning import CUDA

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "released"


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(
    ("settings", "is_stale"),
    [(["overlap=8", "learning_rate=1e-3", "steps=50"], True), (["lora.rank=8", "algorithm.kl=k3"], False)],
    ids=["overlap", "lora"],
)
def test_the_reward_rises(train, tmp_path, settings, is_stale, device):
    train("steps=30", *settings, f"device={device}", f"dtype={'float32' if device == 'cpu' else 'auto'}")
    first, *steps, last = tiny.read_metrics(tmp_path / "run")
    assert last["eval/reward"] > first["eval/reward"] + 0.4
    largest_gap = max(line["logprob_gap"] or 0 for line in steps)
    assert (largest_gap > (1e-4 if device == "cpu" else 0.05)) == is_stale


def test_lora_gives_a_merged_model_and_an_adapter_that_peft_loads(train, tmp_path, tiny_model):
    train("lora.rank=2", f"output={tmp_path / 'whole'}")
    train("lora.rank=2", "steps=3")
    for change in ("lora.rank=4", "lora={rank: 2, alpha: 1}", "lora=null"):
        with pytest.raises(ConfigError, match=r"lora: cannot .* on resuming"):
            train(change, resume=True)
    train("lora.rank=2", resume=True)
    torch.testing.assert_close(
        tiny.weights(tmp_path / "run"), tiny.weights(tmp_path / "whole"), rtol=0, atol=0
    )

    load = transformers.AutoModelForCausalLM.from_pretrained
    adapted = peft.PeftModel.from_pretrained(load(tiny_model), tmp_path / "run/final/adapter")
    base, merged, unmerged = (
        tiny.plain_logprobs(model, [1, 4], [2, 3])
        for model in (load(tiny_model), load(tmp_path / "run/final"), adapted)
    )
    torch.testing.assert_close(merged, unmerged)
    assert (merged - base).abs().max() > 0.01


def test_a_group_is_scored_while_later_ones_are_generated(train, monkeypatch):
    scored, step, score, waits = threading.Event(), TransformersGenerator._step, AsyncClient.score, []

    async def noting(self, samples, *given, **options):
        response = await score(self, samples, *given, **options)
        if samples:
            scored.set()
        return response

    def waiting(self):
        if len(self._waiting) == 8 and not self._busy:  # the last group is about to start
            waits.append(scored.wait(60))
        return step(self)

    monkeypatch.setattr(AsyncClient, "score", noting)
    monkeypatch.setattr(TransformersGenerator, "_step", waiting)
    train("steps=1", "data.eval=null", "generator.batch_size=8")
    assert waits == [True]


def test_overlap_corrects_unless_that_is_explicitly_off(train, tmp_path):
    train("steps=0", "data.eval=null")
    assert load_config(TrainConfig, tmp_path / "run/config.yaml", ["overlap=4"]).algorithm.correction
    assert (
        load_config(
            TrainConfig, tmp_path / "train.yaml", ["overlap=true", "algorithm.correction=null"]
        ).algorithm.correction
        is None
    )


def test_a_generator_that_falls_behind_saves_and_stops(train, tmp_path, monkeypatch):
    update = TransformersGenerator.update_weights

    def only_once(self):
        update(self)
        for weight in self._model.parameters():
            weight.data = weight.data.clone()
        self.update_weights = self.sleep = lambda: None

    monkeypatch.setattr(TransformersGenerator, "update_weights", only_once)
    with pytest.raises(
        RewardlineError, match=r"above max_logprob_gap \(0.5\). The generator is not following"
    ):
        train("steps=30")
    *earlier, last = tiny.read_metrics(tmp_path / "run")[1:]
    assert max(line["logprob_gap"] for line in earlier) <= 0.5 < last["logprob_gap"]
    assert (tmp_path / f"run/checkpoints/step-{last['step']:06}").exists()


def test_trackers_get_each_phase(train, tmp_path, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    train("steps=2", "log={tensorboard: true, wandb: tests}", "chat_template_kwargs={api_key: SECRET}")
    lines = tiny.read_metrics(tmp_path / "run")[1:3]
    board = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    (journal,) = (tmp_path / "run/wandb").glob("offline-run-*/*.wandb")
    assert (b"api_key" in journal.read_bytes(), b"SECRET" in journal.read_bytes()) == (True, False)
    phases = [f"seconds/{phase}" for phase in ("generate", "score", "wait", "train", "sync")]
    for name in ("reward", *phases, "tokens_per_second/generate", "tokens_per_second/train"):
        assert {each.step: each.value for each in board.Scalars(name)} == pytest.approx(
            {line["step"]: line[name] for line in lines}
        )
        assert name.encode() in journal.read_bytes()


def test_a_run_of_format_version_1_resumes_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(RELEASED / "version-1", Path("run"))
    tiny.write_run(tmp_path, shutil.copytree(run / "final", "model"))
    config, path = load_config(TrainConfig, run / "config.yaml"), run / "checkpoints/step-000002"
    learner = build_learner(config, build_recipe(config), torch.float32, ALONE, Checkpoint.read(path))

    saved = torch.load(path / "learner.pt")
    ours = learner._optimizer.state_dict()["state"], learner.policy.value_head.state_dict()
    flat = [
        torch.utils._pytree.tree_map(torch.flatten, each)
        for each in (ours, (saved["optimizer"], saved["value_head"]))
    ]
    torch.testing.assert_close(*flat, rtol=0, atol=0)
    assert learner.adapted_kl_coefficient == saved["kl_coefficient"] != 0.2

    before = tiny.read_metrics(run)
    launch(run / "config.yaml", ["steps=3"], resume=True, allow_changed_reward=True)
    assert tiny.read_metrics(run)[:3] == before[:3]
    assert Checkpoint.read(run / "checkpoints/step-000003").position.cursor.seen == 6


def test_a_run_with_checkpoints_of_version_2_resumes_as_its_release_did(tmp_path, monkeypatch, capsys):
    """`continued.safetensors` is what that release reached two steps later."""
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(RELEASED / "version-2", Path("run"))
    tiny.write_run(tmp_path, shutil.copytree(run / "checkpoints/step-000002", "model"))
    before = tiny.read_metrics(run)
    launch(run / "config.yaml", ["steps=4"], resume=True, allow_changed_reward=True)
    torch.testing.assert_close(tiny.weights(run), load_file(run / "continued.safetensors"), atol=1e-5, rtol=0)
    assert tiny.read_metrics(run)[: len(before)] == before
    assert "0 of the 8 scores of step 2 would differ" in capsys.readouterr().out
    evaluated = [
        [json.loads(line)["prompt"] for line in (run / f"rollouts/eval-00000{step}.jsonl").open()]
        for step in (2, 4)
    ]
    assert evaluated == [["b e", "b f"]] * 2
    launch(run / "config.yaml", ["steps=5"], resume=True, allow_changed_reward=False)
    assert [each.sample.prompt for each in tiny.read_rollouts(run, 5, "eval")] == ["b e", "b f"]


def test_a_run_with_checkpoints_of_version_3_resumes_as_its_release_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(RELEASED / "version-3", Path("run"))
    tiny.write_run(tmp_path, shutil.copytree(run / "checkpoints/step-000002", "model"))
    launch(run / "config.yaml", ["steps=4"], resume=True, allow_changed_reward=True)
    torch.testing.assert_close(tiny.weights(run), load_file(run / "continued.safetensors"), atol=1e-5, rtol=0)


def test_resuming_lists_what_changed_and_keeps_the_earlier_config(train, tmp_path, capsys):
    train("steps=1")
    first = (tmp_path / "run/config.yaml").read_text()
    train("steps=2", "algorithm=dr_grpo", "algorithm.loss.clip_high=0.3", resume=True)
    changes = [
        line.partition(": ")[2] for line in capsys.readouterr().out.splitlines() if line.startswith("Changed")
    ]
    assert {
        "steps: 1 -> 2",
        "algorithm.type: grpo -> dr_grpo",
        "algorithm.loss.clip_high: None -> 0.3",
    } < set(changes)
    assert (tmp_path / "run/config-1.yaml").read_text() == first


def test_the_list_of_changes_shows_no_secret():
    def settings(weight, token):
        source = {"weight": weight, "environment": {"url": "ws://me:SECRET@127.0.0.1/ws?k=SECRET"}}
        return {"data": {"train": [source]}, "generator": {"engine_args": {"hf_token": token}}}

    sources, token = changed_settings(settings(1, "SECRET"), settings(2, "NEW SECRET"))
    assert ("'weight': 2" in sources, "SECRET" in sources) == (True, False)
    assert token == "generator.engine_args.hf_token has changed"


def test_a_saved_config_holds_no_key_and_still_resumes(tiny_model, tmp_path, monkeypatch, capsys):
    with serve(tmp_path, CONFIG, env=os.environ | {"REWARDLINE_API_KEY": "SECRET"}) as service:
        reward = {"url": service.url.replace("//", "//me:SECRET@"), "rewards": ["share_of_a"]}
        config, saved = tiny.write_run(tmp_path, tiny_model, reward=reward), tmp_path / "run/config.yaml"
        launch(config, ["steps=1", "chat_template_kwargs.api_key=SECRET"], False, False)
        launch(config, ["steps=2", "chat_template_kwargs.api_key=SECRET"], True, False)
        assert re.findall("Changed.*: (.*):", capsys.readouterr().out) == ["steps"]
        with pytest.raises(ConfigError, match=r"chat_template_kwargs.api_key: has \*\*\*"):
            launch(saved, ["steps=3"], True, False)
        monkeypatch.setenv("REWARDLINE_API_KEY", "SECRET")
        launch(saved, ["steps=3", "chat_template_kwargs={}"], True, False)
    assert tiny.read_metrics(tmp_path / "run")[-1]["step"] == 3
    assert not [path for path in (tmp_path / "run").rglob("*.*") if b"SECRET" in path.read_bytes()]


def test_the_gap_may_grow_with_staleness(train, tmp_path):
    guards = Guards(load_config(TrainConfig, tmp_path / "train.yaml", ["overlap=4"]), ALONE)
    for gap in (1.9, 1.9, 1.9, 2.1, 2.1):
        guards.check_gap(gap, staleness=4)
    with pytest.raises(RewardlineError, match="times a staleness of 4"):
        guards.check_gap(2.1, staleness=4)


def test_a_gap_that_is_not_a_number_stops_the_run(train, tmp_path):
    guards = Guards(load_config(TrainConfig, tmp_path / "train.yaml"), ALONE)
    guards.check_gap(0.01)
    with pytest.raises(RewardlineError, match="differ by nan"):
        guards.check_gap(float("nan"))


def test_a_second_trainer_cannot_write_to_the_same_folder(train, tmp_path):
    with OutputFolder(tmp_path / "run").locked(), pytest.raises(ConfigError, match="another trainer"):
        train(resume=True)
