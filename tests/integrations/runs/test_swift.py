"""`swift rlhf` trains a tiny model against the service, in one turn and in several."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from tests.integrations import policy

pytestmark = pytest.mark.integrations

STEPS, GROUP, LIMIT = 2, 4, 8
PLUGIN = """
from swift.rollout.multi_turn import MultiTurnScheduler, multi_turns

from rewardline.integrations.swift import register

register("checked", ["math", {{"type": "record", "weight": 0.1}}], url={url!r})


class AskAgain(MultiTurnScheduler):
    def check_finished(self, request, choice, turn):
        return turn >= self.max_turns

    def step(self, request, choice, turn):
        request.messages.append({{"role": "user", "content": "Try again."}})
        return {{"infer_request": request}}


multi_turns["ask_again"] = AskAgain
"""


@pytest.mark.parametrize("turns", [1, 3])
def test_grpo_trains_on_the_services_reward(url, recorded, tmp_path, turns):
    model = policy.save_model(tmp_path / "model", policy.PLAIN_TEMPLATE)
    (tmp_path / "plugin.py").write_text(PLUGIN.format(url=url))
    question = {"role": "user", "content": "What is 6*7?"}
    (tmp_path / "rows.jsonl").write_text((json.dumps({"messages": [question], "solution": "42"}) + "\n") * 4)
    arguments = f"""
        --rlhf_type grpo --model {model} --model_type qwen2 --template qwen --response_prefix <think>
        --dataset rows.jsonl --external_plugins plugin.py --reward_funcs checked
        --use_vllm false --use_cpu true --torch_dtype float32 --tuner_type full --beta 0 --learning_rate 1e-3
        --max_steps {STEPS} --num_generations {GROUP} --per_device_train_batch_size {GROUP}
        --gradient_accumulation_steps 1 --max_completion_length {LIMIT} --dataloader_num_workers 0
        --logging_steps 1 --report_to none --check_model false --output_dir run --add_version false
    """.split()
    if turns > 1:
        arguments += ["--multi_turn_scheduler", "ask_again", "--max_turns", str(turns)]
    subprocess.run([sys.executable, "-m", "swift.cli.rlhf", *arguments], cwd=tmp_path, check=True)

    name = "model.layers.0.mlp.up_proj.weight"
    checkpoint = tmp_path / f"run/checkpoint-{STEPS}"
    assert not torch.equal(*(load_file(each / "model.safetensors")[name] for each in (model, checkpoint)))
    samples, logs = recorded(), json.loads((checkpoint / "trainer_state.json").read_text())["log_history"]
    for step in range(STEPS):
        batch = [each for each in samples if each["context"]["step"] == step]
        texts = [each["completion"] if turns == 1 else each["completion"][-1]["content"] for each in batch]
        assert len(batch) == GROUP
        assert logs[step]["rewards/checked/mean"] == pytest.approx(0.1 * sum(map(len, texts)) / GROUP)
    for each in samples:
        assert (each["prompt"][-1], each["reasoning_opened"]) == (question, False)
        replies = (
            [each["completion"]] if turns == 1 else [turn["content"] for turn in each["completion"][::2]]
        )
        assert [reply.count("<think>") for reply in replies] == [1] * turns
    assert "length" in {each["finish_reason"] for each in samples}
