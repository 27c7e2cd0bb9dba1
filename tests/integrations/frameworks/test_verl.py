"""verl's own loader and reward managers, on its own default config."""

from pathlib import Path

import numpy as np
import pytest
import torch
import verl
from omegaconf import OmegaConf
from verl import DataProto
from verl.experimental.reward_loop.reward_manager.limited import RateLimitedRewardManager
from verl.trainer.ppo.metric_utils import process_validation_metrics
from verl.trainer.ppo.reward import get_custom_reward_fn, load_reward_manager
from verl.workers.reward_manager import BatchRewardManager, prime

from rewardline.integrations import ScoringAborted
from tests.integrations import policy

pytestmark = pytest.mark.integrations

DEFAULTS = Path(verl.__file__).parent / "trainer/config/_generated_ppo_trainer.yaml"


def configure(manager="naive", name="compute_score", **options):
    config = OmegaConf.load(DEFAULTS)
    config.reward.reward_manager.name = manager
    config.reward.custom_reward_function = {
        "path": "pkg://rewardline.integrations.verl",
        "name": name,
        "reward_kwargs": options,
    }
    return config


@pytest.fixture
def rollouts(tokenizer):
    def build(*pairs):
        responses = tokenizer(
            [text + tokenizer.eos_token for text, _ in pairs], padding=True, return_tensors="pt"
        )
        prompts = torch.ones(len(pairs), 2, dtype=torch.long)
        tensors = {
            "prompts": prompts,
            "responses": responses.input_ids,
            "attention_mask": torch.cat([prompts, responses.attention_mask], dim=1),
        }
        columns = {
            "data_source": ["openai/gsm8k" for _ in pairs],
            "reward_model": [{"style": "rule", "ground_truth": gold} for _, gold in pairs],
            "extra_info": [{"question": "2+2?", "index": np.int64(at)} for at in range(len(pairs))],
            "tool_extra_fields": [{"max_global_steps": 7} for _ in pairs],
        }
        return DataProto.from_dict(tensors, {k: np.array(v, dtype=object) for k, v in columns.items()})

    return build


def run(config, tokenizer, data, **extra):
    manager = load_reward_manager(config, tokenizer, **extra)
    return [manager.loop.run_until_complete(manager.run_single(data[at : at + 1])) for at in range(len(data))]


@pytest.mark.parametrize("name", ["compute_score", "compute_score_async"])
@pytest.mark.parametrize("manager", ["naive", "dapo", "rate_limited"])
def test_managers_get_scores_that_verl_can_summarise(url, tokenizer, rollouts, manager, name):
    config = configure(
        manager, name, url=url, rewards=["math", {"type": "brevity", "weight": 0.5}], fallback=-1
    )
    outputs = run(config, tokenizer, rollouts(("It is 4.", "4"), ("5", "4"), ("4", None)))
    assert [each["reward_score"] for each in outputs] == [1.5, 0.5, -1]
    infos = [each["reward_extra_info"] for each in outputs]
    columns = {key: [info[key] for info in infos] for key in infos[0]}
    summary = process_validation_metrics(["gsm8k"] * 3, ["uid"] * 3, columns)["gsm8k"]
    assert summary["reward_math"]["mean@2"] == 0.5
    assert summary["unscored"]["mean@3"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("manager", ["naive", "dapo", "rate_limited"])
def test_what_the_service_is_sent(url, recorded, tokenizer, rollouts, manager):
    reward_model = {"reward_router_address": "unused", "reward_model_tokenizer": tokenizer}
    run(
        configure(manager, url=url, rewards=["record"]),
        tokenizer,
        rollouts(("It is 4.", "4")),
        **reward_model,
    )
    (sample,) = recorded()
    assert (sample["prompt"], sample["completion"], sample["answer"]) == ("2+2?", "It is 4.", "4")
    assert sample["info"].items() >= {"data_source": "openai/gsm8k", "index": 0}.items()
    assert sample["context"] == {"step": 7}
    assert tokenizer.decode(sample["token_ids"]) == "It is 4." + tokenizer.eos_token
    assert (sample["finish_reason"], sample["reasoning_opened"]) == ("stop", False)


@pytest.mark.parametrize("manager", ["naive", "dapo"])
@pytest.mark.parametrize(
    ("template", "reply", "expected"),
    [
        (policy.OPENING_TEMPLATE, policy.CUT_OFF, (0, 0)),
        (policy.OPENING_TEMPLATE, policy.FINISHED + policy.END, (1, 1)),
        (policy.PLAIN_TEMPLATE, "It is \\boxed{42}. To check it, we", (1, 0)),
        (policy.PLAIN_TEMPLATE, "[THINK]It may be \\boxed{42}, or", (0, 0)),
    ],
    ids=["cut off in the reasoning", "finished", "cut off after the answer", "marks that are special tokens"],
)
def test_the_rendered_prompt_decides_what_is_reasoning(url, recorded, manager, template, reply, expected):
    tokenizer = policy.build_tokenizer(template, special=["[THINK]", "[/THINK]"])
    chat = [{"role": "user", "content": "What is 6*7?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    response, padding = tokenizer.encode(reply), [tokenizer.pad_token_id] * 3
    tensors = {
        "prompts": padding + prompt,
        "responses": response + padding,
        "attention_mask": [0] * 3 + [1] * len(prompt + response) + [0] * 3,
    }
    columns = {"data_source": "m", "reward_model": {"ground_truth": "42"}, "raw_prompt": chat}
    data = DataProto.from_dict(
        {name: torch.tensor([ids]) for name, ids in tensors.items()},
        {name: np.array([value]) for name, value in columns.items()},
    )
    config = configure(manager, url=url, rewards=["math", "format", "record"])
    config.data.max_response_length = len(response)
    scores = run(config, tokenizer, data)[0]["reward_extra_info"]
    assert (scores["reward_math"], scores["reward_format"]) == expected
    (sample,) = recorded()
    assert sample["prompt"] == chat
    assert sample["finish_reason"] == ("stop" if reply.endswith(policy.END) else "length")


def test_an_episode_has_no_token_ids_because_they_would_include_tool_results(
    url, recorded, tokenizer, rollouts
):
    data = rollouts(("It is 4.", "4"))
    data.non_tensor_batch["__num_turns__"] = np.array([4])
    run(configure(url=url, rewards=["record"]), tokenizer, data)
    assert "token_ids" not in recorded()[0]


def test_the_time_limit_of_rate_limited_is_not_a_zero(url, tokenizer, rollouts):
    config = configure("rate_limited", url=url, rewards={"type": "rendezvous", "size": 2, "timeout": 1})
    manager = load_reward_manager(config, tokenizer)
    manager.timeout = 0.01
    with pytest.raises(ScoringAborted, match=r"reward\.timeout"):
        manager.loop.run_until_complete(manager.run_single(rollouts(("4", "4"))))


@pytest.mark.parametrize("name", ["compute_score", "compute_score_async"])
@pytest.mark.parametrize("manager", ["naive", "rate_limited"])
def test_no_manager_turns_a_failure_into_zero(url, outage, tokenizer, rollouts, manager, name):
    for options, message in (
        ({"url": url}, "no answer"),
        (outage, "not answering"),
        ({"url": url, "rewards": "share_of_group"}, "whole groups"),
    ):
        with pytest.raises(ScoringAborted, match=message):
            run(configure(manager, name, **options), tokenizer, rollouts(("4", None)))


def test_rate_limited_would_swallow_an_ordinary_exception(tokenizer, rollouts):
    manager = RateLimitedRewardManager(configure(), tokenizer, lambda **_: 1 / 0)
    assert manager.loop.run_until_complete(manager.run_single(rollouts(("4", "4"))))["reward_score"] == 0


def test_the_older_batch_manager(url, tokenizer, rollouts):
    compute_score = get_custom_reward_fn(configure(name="compute_score_batch", url=url))
    scores = BatchRewardManager(tokenizer, 0, compute_score)(rollouts(("4", "4"), ("It is 5.", "4")))
    assert scores.sum(dim=1).tolist() == [1, 0]


def test_the_older_prime_manager_scores_in_other_processes(url):
    compute_score = get_custom_reward_fn(configure(url=url))
    assert prime.run_reward_scoring(compute_score, ["4", "5"], ["4", "4"], ["", ""], num_processes=1) == [
        1,
        0,
    ]
    with pytest.raises(ScoringAborted):
        prime.run_reward_scoring(compute_score, ["4"], [None], [""], num_processes=1)
