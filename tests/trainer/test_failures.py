"""A failure of the machine names its cause and its remedy, and the run saves if it can."""

import errno
import json
import os
import warnings

import pytest
import torch

from rewardline import ConfigError, RewardlineError
from rewardline_torch.devices import pick_device
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.run import checkpoint
from tests.trainer import tiny

pytestmark = pytest.mark.slow


def test_running_out_of_memory_saves_and_names_the_remedy(train, tmp_path, monkeypatch):
    backward = Learner.backward

    def too_large(self, *arguments):
        if (tmp_path / "run/rollouts/train-000002.jsonl").exists():
            torch.empty(2**60, dtype=torch.uint8)
        return backward(self, *arguments)

    monkeypatch.setattr(Learner, "backward", too_large)
    with pytest.raises(
        RewardlineError, match=r"after step 1: out of memory.*micro_batch_tokens.*\nSaved .*000001"
    ):
        train("steps=3")


def test_a_full_disk_names_the_last_whole_checkpoint(train, tmp_path, monkeypatch):
    train("steps=1")

    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(checkpoint, "save_shards", full)
    with pytest.raises(
        RewardlineError, match=r"is full.*\nIt could not be saved.*step-000001, the last whole"
    ):
        train("steps=2", resume=True)
    assert [each.name for each in (tmp_path / "run/checkpoints").iterdir()] == ["step-000001"]


def test_a_truncated_checkpoint_names_the_last_whole_one(train, tmp_path):
    train("steps=2", "checkpoint.every=1")
    last = tmp_path / "run/checkpoints/step-000002"
    for file in (last / "model.safetensors", last / "state.json", *(last / "learner").iterdir()):
        content = file.read_bytes()
        file.write_bytes(content[: len(content) // 2])
        with pytest.raises(ConfigError, match=rf"{file} is cut short.*step-000001, the last whole one"):
            train("steps=3", resume=True)
        file.write_bytes(content)


def test_a_driver_that_is_too_old_does_not_mean_the_cpu(monkeypatch):
    def is_available():
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    with pytest.raises(ConfigError, match=r"device: cpu.*too old"):
        pick_device("auto")
    assert pick_device("cpu").type == "cpu"
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_template_gets_its_variables_and_a_rows_tools(train, tmp_path, monkeypatch):
    (tmp_path / "template.jinja").write_text("<s> {{ tools[0].name }} {{ word }} {{ messages[0].content }}")
    (tmp_path / "data.jsonl").write_text(json.dumps({"prompt": "b", "tools": [{"name": "c"}]}))
    seen, update = [], Learner.update

    def noting(self, batch, step):
        (sequence,) = batch.rollouts[0].episode.sequences
        seen.append(sequence.token_ids[: sequence.mask.index(True)])
        return update(self, batch, step)

    monkeypatch.setattr(Learner, "update", noting)
    train("steps=1", f"chat_template={tmp_path / 'template.jinja'}", "chat_template_kwargs.word=d")
    assert seen == [[1, 4, 5, 3]]


@pytest.mark.parametrize(("fails_at", "saved"), [(4, 1), (6, 2)])
def test_weights_are_saved_under_the_step_that_last_changed_them(
    train, tmp_path, monkeypatch, fails_at, saved
):
    step = Learner._step

    def spoilt(self):
        if self.optimizer_steps == fails_at:
            next(iter(self.weights.values())).grad.fill_(torch.nan)
        return step(self)

    monkeypatch.setattr(Learner, "_step", spoilt)
    with pytest.raises(RewardlineError, match=f"after step {saved}: the gradient is not finite") as error:
        train("algorithm=ppo", "data.eval=null")
    assert ("the 2 of its updates" in str(error.value)) == (saved == 2)
    assert tiny.read_metrics(tmp_path / "run")[-1]["step"] == saved
    monkeypatch.undo()
    train("algorithm=ppo", "data.eval=null", "steps=3", resume=True)
    assert [line["step"] for line in tiny.read_metrics(tmp_path / "run")] == [1, 2, 3]
