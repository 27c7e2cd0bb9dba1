import pytest
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from rewardline.integrations.trl import AsyncReward, Reward

pytestmark = pytest.mark.integrations

STEPS, GROUP, LIMIT = 3, 3, 10
SYSTEM = {"role": "system", "content": "Be brief."}  # the default one would double the tokens


def test_grpo_trains_smollm2_on_the_services_reward(url, recorded, tokenizer, tmp_path):
    questions = {"What is 2+2?": "4", "Tell a story.": None}
    trainer = GRPOTrainer(
        model=tokenizer.name_or_path,
        processing_class=tokenizer,
        reward_funcs=[
            Reward(["math", {"type": "record", "weight": -0.01}], url=url),
            AsyncReward("math", url=url),
        ],
        train_dataset=Dataset.from_list(
            [
                {"prompt": [SYSTEM, {"role": "user", "content": text}], "answer": gold}
                for text, gold in questions.items()
            ]
        ),
        args=GRPOConfig(
            output_dir=tmp_path,
            max_steps=STEPS,
            num_generations=GROUP,
            per_device_train_batch_size=2 * GROUP,
            max_completion_length=LIMIT,
            learning_rate=1e-5,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            model_init_kwargs={"dtype": torch.float32},
        ),
    )
    weight = trainer.model.model.layers[0].mlp.up_proj.weight
    before = weight.detach().clone()
    trainer.train()
    assert not torch.equal(weight, before)

    samples, logs = recorded(), trainer.state.log_history[:STEPS]
    for step, log in enumerate(logs):
        batch = [each for each in samples if each["context"]["step"] == step]
        lengths = [len(each["completion"][0]["content"]) for each in batch if "answer" in each]
        assert (len(batch), len(lengths)) == (2 * GROUP, GROUP)
        # The story has no answer. Its rows are masked, and do not pull the mean towards 0.
        right = log["rewards/math/mean"]
        assert log["rewards/math+record/unscored"] == 0.5
        assert log["rewards/math+record/components/math"] == pytest.approx(right)
        assert log["reward"] == pytest.approx(2 * right - 0.01 * sum(lengths) / GROUP, abs=1e-5)
        cut = [each["finish_reason"] == "length" for each in batch]
        assert sum(cut) / len(cut) == pytest.approx(log["completions/clipped_ratio"])
    assert any(each["finish_reason"] == "length" for each in samples)
    assert max(len(each["token_ids"]) for each in samples) == LIMIT
