"""The rollout process of TRL's `AsyncGRPOTrainer`. The trainer around it needs a GPU."""

from contextlib import contextmanager

import pytest
from datasets import Dataset
from trl import AsyncGRPOConfig
from trl.trainer.async_grpo_trainer import AsyncRolloutWorker

from rewardline.integrations.trl import Reward
from tests.harness import wait_until
from tests.integrations import policy

pytestmark = pytest.mark.integrations


@contextmanager
def rollout_process(reward, folder):
    tokenizer = policy.build_tokenizer(policy.OPENING_TEMPLATE)
    rows = [
        {"prompt": [{"role": "user", "content": question}], "answer": "42"} for question in policy.REPLIES
    ]
    with policy.serve_replies(tokenizer) as endpoint:
        config = AsyncGRPOConfig(
            folder,
            use_cpu=True,
            bf16=False,
            max_steps=9,
            weight_sync_steps=2,
            score_centering=False,
            num_generations=2,
            max_concurrent_rollouts=2,
            max_completion_length=len(policy.CUT_OFF),
            vllm_server_base_url=endpoint,
        )
        worker = AsyncRolloutWorker(
            config,
            model_name="policy",
            dataset=Dataset.from_list(rows),
            reward_funcs=[reward],
            processing_class=tokenizer,
            eos_token_ids=[tokenizer.eos_token_id],
        )
        worker.update_model_version(3)
        worker.start()
        try:
            yield worker
        finally:
            worker.stop()


def test_the_service_is_told_of_truncation_the_template_and_the_step(url, recorded, tmp_path):
    with rollout_process(Reward("record", url=url), tmp_path) as worker:
        wait_until(lambda: worker.check_health(600) or len(recorded()) >= 8)
    samples = recorded()[:8]
    assert {(each["prompt"][0]["content"], each["finish_reason"]) for each in samples} == {
        ("Finish.", "stop"),
        ("Ramble.", "length"),
    }
    assert all(
        each["reasoning_opened"] and each["context"] == {"step": 4, "max_steps": 9} for each in samples
    )


def test_an_outage_reaches_the_trainer(outage, tmp_path):
    with rollout_process(Reward("math", **outage), tmp_path) as worker, pytest.raises(RuntimeError) as raised:
        wait_until(lambda: worker.check_health(600))
    assert "not answering" in str(raised.value.__cause__)
