import json
import subprocess
import sys

import pytest

from tests.harness import run
from tests.trainer import tiny

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]

# On a CPU vLLM refuses `enable_sleep_mode`. Its scheduler still sleeps and wakes, though no memory is freed.
SLEEPING = """
from rewardline.commands.main import main
from rewardline_trainer.generation.vllm.in_process import VllmGenerator as Generator

sleep = Generator.sleep

def really_sleep(self):
    self._sleeps = True
    sleep(self)
    assert self._llm.llm_engine.is_sleeping()

Generator.sleep = really_sleep
main()
"""


def test_vllm_follows_the_weights_through_sleep_and_a_resume(config, tmp_path):
    command = [sys.executable, "-c", SLEEPING, "train", config, "checkpoint.every=9"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    done = run("train", config, "steps=4", "--resume")
    assert done.returncode == 0, done.stderr

    gaps = [line["logprob_gap"] for line in tiny.read_metrics(tmp_path / "run")]
    assert len(gaps) == 4
    assert max(gaps) < 1e-3
    rollouts = (tmp_path / "run/rollouts/train-000001.jsonl").read_text().splitlines()
    assert len({json.loads(line)["completion"] for line in rollouts}) > 5  # the two groups share no seed


@pytest.mark.long
def test_episodes_are_trained_on_and_evaluated(config, episodes, tmp_path):
    settings = [config, *episodes, "generator.engine_args.max_model_len=1024"]
    done = run("train", *settings)
    assert done.returncode == 0, done.stderr
    lines = tiny.read_metrics(tmp_path / "run")
    assert [line["turns"] for line in lines] == [3, 3, 3]
    assert max(line["logprob_gap"] for line in lines) < 1e-3

    trained = [f"model={tmp_path / 'run/final'}", f"data.eval={tmp_path / 'rows.jsonl'}"]
    done = run("eval", *settings, *trained, "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["sources"]["rows"]["metrics"]["turns"] == 3


@pytest.mark.gpu
@pytest.mark.parametrize("lora", ["null", "{}"])
def test_vllm_sleeps_on_a_gpu(tiny_config, tmp_path, lora):
    done = run("train", tiny_config, f"lora={lora}")
    assert done.returncode == 0, done.stderr
    assert max(line["logprob_gap"] for line in tiny.read_metrics(tmp_path / "run")) < 0.1
