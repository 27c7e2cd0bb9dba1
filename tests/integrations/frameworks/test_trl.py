import asyncio
import multiprocessing
from importlib.resources import files

import numpy as np
import pytest
import torch
from datasets import Dataset
from trl import AsyncGRPOConfig, GRPOConfig, GRPOTrainer
from trl.trainer.async_grpo_trainer import AsyncRolloutLoop, RolloutGroup, TurnRecord

from rewardline.integrations.trl import AsyncReward, Reward
from tests.integrations import policy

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


CALL = '<tool_call>\n{"name": "double", "arguments": {"number": 21}}\n</tool_call>' + policy.END
AFTER_CALL = "It is 42." + policy.END


def double(number: int) -> str:
    """Doubles a number.

    Args:
        number: The number.
    """
    return f"{2 * number}, after a very long explanation" + "." * 200


def template(name):
    return (files("trl") / f"chat_templates/{name}.jinja").read_text()


def train_on_script(folder, tokenizer, reward, prompt, replies, limit=500, tools=None, **settings):
    """One step of `GRPOTrainer`, in which each rollout writes `replies`, one for each turn. Returns its log."""
    turns = iter(replies)

    class Scripted(GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, *_, **__):
            reply = tokenizer.encode(next(turns))
            return [list(reply) for _ in prompt_ids], None, None

    trainer = Scripted(
        model=policy.build_model(tokenizer),
        processing_class=tokenizer,
        reward_funcs=reward,
        tools=tools,
        train_dataset=Dataset.from_list([{"prompt": prompt, "answer": "42"}]),
        args=GRPOConfig(
            output_dir=folder,
            max_steps=1,
            num_generations=2,
            per_device_train_batch_size=2,
            max_completion_length=limit,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
            bf16=False,
            **settings,
        ),
    )
    trainer.train()
    return trainer.state.log_history[0]


CHAT = [{"role": "user", "content": "What is 6*7?"}]


@pytest.mark.parametrize(
    ("name", "variables", "prompt", "reply", "expected"),
    [
        ("deepseek_r1_distill", {}, CHAT, policy.CUT_OFF, (0, 0)),
        ("deepseek_r1_distill", {}, CHAT, policy.FINISHED + policy.END, (1, 1)),
        ("qwen3_5_think", {}, CHAT, policy.FINISHED + policy.END, (1, 1)),
        ("qwen3_5_think", {"enable_thinking": False}, CHAT, "It is \\boxed{42}. To check it, we", (1, 0)),
        ("qwen2_5", {}, CHAT, "It is \\boxed{42}. To check it, we", (1, 0)),
        ("qwen2_5", {}, "What is 6*7? <think>", policy.CUT_OFF, (0, 0)),
        ("qwen2_5", {}, "What is 6*7?", "It is \\boxed{42}. To check it, we", (1, 0)),
        ("qwen2_5", {}, CHAT, "[THINK]It may be \\boxed{42}, or", (0, 0)),
    ],
)
def test_the_template_decides_what_is_reasoning(url, tmp_path, name, variables, prompt, reply, expected):
    tokenizer = policy.build_tokenizer(template(name), special=["[THINK]", "[/THINK]"])
    reward, limit = Reward(["math", "format"], url=url), len(tokenizer.encode(reply))
    log = train_on_script(tmp_path, tokenizer, reward, prompt, [reply], limit, chat_template_kwargs=variables)
    assert tuple(log[f"rewards/math+format/components/{name}"] for name in ("math", "format")) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [(policy.CUT_OFF, 0), (policy.CUT_OFF + policy.END, 0), ("</think>It is 42." + policy.END, 1)],
)
def test_a_turn_that_trl_has_parsed_is_read_alike(url, tmp_path, reply, expected):
    tokenizer = policy.build_tokenizer(template("qwen3_5_think"))
    limit = len(tokenizer.encode(reply))
    log = train_on_script(tmp_path, tokenizer, Reward("math", url=url), CHAT, [reply], limit, [double])
    assert log["rewards/math/mean"] == expected


def test_tool_results_are_not_the_policys_tokens(url, recorded, tmp_path):
    tokenizer = policy.build_tokenizer(template("qwen2_5"))
    replies = [CALL, CALL, AFTER_CALL]
    log = train_on_script(tmp_path, tokenizer, Reward("record", url=url), CHAT, replies, 2000, [double])
    sample = recorded()[0]
    assert tokenizer.decode(sample["token_ids"]) == "".join(replies)
    assert len(sample["token_ids"]) == log["completions/mean_length"]
    assert [turn["role"] for turn in sample["completion"]] == ["assistant", "tool"] * 2 + ["assistant"]


@pytest.mark.parametrize("kind", [Reward, AsyncReward])
def test_the_async_trainers_loop_is_read(url, recorded, tmp_path, kind):
    tokenizer = policy.build_tokenizer(template("qwen2_5"))
    replies = iter([CALL, AFTER_CALL, "It is \\boxed{42}" + "." * 100])

    class Scripted(AsyncRolloutLoop):
        async def generate_one_turn(self, prompt_ids):
            ids = tokenizer.encode(next(replies))[:90]
            return TurnRecord(prompt_ids, ids, [-1.0] * len(ids))

    config = AsyncGRPOConfig(
        tmp_path, use_cpu=True, bf16=False, max_completion_length=90, weight_sync_steps=2
    )
    unused = "rollout_buffer token_allowance heartbeat_value failed_event exception_info_queue metrics_queue"
    loop = Scripted(
        config,
        "policy",
        Dataset.from_list([{"prompt": CHAT}]),
        [kind(["math", {"type": "record", "weight": 0}], url=url)],
        tokenizer,
        [tokenizer.eos_token_id],
        model_version_value=multiprocessing.Value("i", 3),
        tools=[double],
        **dict.fromkeys(unused.split()),
    )

    async def score(answers):
        group = RolloutGroup.__new__(RolloutGroup)
        group.prompts, group.reward_kwargs = [CHAT] * 2, {"answer": answers}
        group.completions = [rollout.completion for rollout in rollouts]
        group.completions_ids = [rollout.completion_ids for rollout in rollouts]
        group.env_rewards = group.rollout_rewards = [None] * 2
        return (await loop._calculate_rewards(group))[0]

    rollouts = [asyncio.run(loop.generate_one(CHAT, [double])) for _ in range(2)]
    np.testing.assert_equal(asyncio.run(score(["42", "42"])), [1, 1])
    samples = sorted(recorded(), key=lambda sample: sample["finish_reason"])
    assert [sample["finish_reason"] for sample in samples] == ["length", "stop"]
    assert tokenizer.decode(samples[1]["token_ids"]) == CALL + AFTER_CALL
    for sample in samples:
        assert (sample["context"], sample["reasoning_opened"]) == ({"step": 4}, False)
        assert [tool["function"]["name"] for tool in sample["info"]["tools"]] == ["double"]
    np.testing.assert_equal(asyncio.run(score(["42", None])), [1, np.nan])
