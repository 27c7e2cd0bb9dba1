import json

import pytest

from tests.harness import run
from tests.trainer import tiny

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]


def test_vllm_follows_the_trainers_weights(service, tmp_path):
    # The one prompt is longer than a cache block, so a stale prefix cache would show in the gap.
    question = "Tom has 3 apples. " * 30 + "How many apples does Tom have?"
    (tmp_path / "rows.jsonl").write_text(json.dumps({"question": question, "answer": "He has 3.\n#### 3"}))
    config = tiny.write_run(
        tmp_path,
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        data={"train": str(tmp_path / "rows.jsonl")},
        reward={"url": service.url, "rewards": ["math", "length_penalty"]},
        generator="vllm",
        checkpoint={"every": 1, "keep": 1},
        steps=3,
        prompts_per_step=2,
        group_size=4,
        max_new_tokens=12,
        temperature=0.7,
        learning_rate=3e-5,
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
