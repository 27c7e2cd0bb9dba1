import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.harness import run, serve, wait_until
from tests.rewards.test_models import alone, conversations, save_decoder
from tests.trainer import tiny

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_vllm_follows_the_trainers_weights(service, tmp_path):
    # The one prompt is longer than a cache block, so a stale prefix cache would show in the gap.
    question = "Tom has 3 apples. " * 30 + "How many apples does Tom have?"
    (tmp_path / "rows.jsonl").write_text(json.dumps({"question": question, "answer": "He has 3.\n#### 3"}))
    config = tiny.write_run(
        tmp_path,
        MODEL,
        data={"train": str(tmp_path / "rows.jsonl")},
        reward={"url": service.url, "rewards": ["math", "length_penalty"]},
        generator="vllm",
        checkpoint={"every": 1, "keep": 1},
        steps=3,
        prompts_per_step=2,
        group_size=4,
        max_new_tokens=12,
        temperature=0.7,
        learning_rate=3e-6,
    )
    for arguments in ([], ["steps=4", "--resume"]):
        done = run("train", config, *arguments)
        assert done.returncode == 0, done.stderr

    gaps = [line["logprob_gap"] for line in tiny.read_metrics(tmp_path / "run")]
    assert len(gaps) == 4
    assert max(gaps) < 1e-3
    rollouts = [
        json.loads(line) for line in (tmp_path / "run/rollouts/train-000001.jsonl").read_text().splitlines()
    ]
    assert len({each["completion"] for each in rollouts}) > 5  # the two groups share no seed


@contextmanager
def vllm_serve(model, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    flags = [
        "--host=127.0.0.1",
        f"--port={port}",
        "--enforce-eager",
        "--dtype=float32",
        "--max-model-len=512",
    ]

    def is_up():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    command = [Path(sys.executable).with_name("vllm"), "serve", model, *flags, *arguments]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            wait_until(is_up, 300)
            yield url
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_a_reward_model_on_vllm(tmp_path):
    model = save_decoder(tmp_path / "model")
    with vllm_serve(model, "--runner=pooling") as url:
        config = f"rewards: {{helpful: {{type: reward_model, model: {model}, backend: vllm, url: '{url}'}}}}"
        with serve(tmp_path, config) as service:
            scores = service.scores("helpful", *conversations())
    assert scores == pytest.approx(alone(model, conversations()), abs=1e-4)


def test_a_judge_on_vllm(tmp_path):
    samples = [
        {"prompt": "What is 7+5?", "completion": text, "group": 0} for text in ("It is 12.", "Bananas.")
    ]
    with vllm_serve(MODEL) as url:
        config = f"rewards: {{judge: {{url: '{url}/v1', model: {MODEL}, structured: true, max_tokens: 40}}}}"
        with serve(tmp_path, config) as service:
            rated = service.components("judge", *samples)
            compared = service.scores({"type": "judge", "pairwise": True}, *samples)
            (cut_off,) = service.components(
                {"type": "judge", "structured": False, "max_tokens": 2}, samples[0]
            )
    assert [each["status"] for each in rated] == ["ok", "ok"], rated
    assert all(0 <= each["score"] <= 10 and each["details"]["tokens"]["prompt"] > 50 for each in rated)
    assert sum(compared) == 1
    assert (cut_off["status"], "cut off" in cut_off["reason"]) == ("error", True)
