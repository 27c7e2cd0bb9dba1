"""The real engine loads what we send for each family, and then samples from the trained policy."""

import json
import subprocess
import sys

import pytest

from tests.harness import run
from tests.trainer import families, tiny

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]


@pytest.mark.parametrize(("family", "lora"), [("qwen3", "null"), ("phi3", "{rank: 4}")])
@pytest.mark.long
def test_the_engine_follows_the_weights(service, tmp_path, family, lora):
    """The other tests of this folder train a Llama. An adapter is sent under the same names as full weights."""
    model = families.save(tmp_path / "model", family)
    config = tiny.write_run(tmp_path, model, reward={"url": service.url, "rewards": ["share_of_a"]})
    done = run(
        "train", config, "generator=vllm", f"lora={lora}", "steps=3", "group_size=32", "data.eval=null"
    )
    assert done.returncode == 0, done.stderr
    assert "were not loaded" not in done.stdout + done.stderr
    assert max(line["logprob_gap"] for line in tiny.read_metrics(tmp_path / "run")) < 1e-3


@pytest.mark.long
def test_its_loader_takes_every_name_and_is_left_with_no_weight_unset(tmp_path):
    names = ["mixtral", "qwen3_moe", "glm4_moe", "gemma3", "qwen3_5"]
    folders = [str(families.save(tmp_path / name, name)) for name in names]
    command = [sys.executable, "-m", "tests.real_vllm.load_weights", *folders]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout.splitlines()[-1])
    for folder in folders:
        full, lora = outcomes[folder]
        assert full["weights"] > 10, folder
        assert full["unset"] == lora["unset"] == [], folder
