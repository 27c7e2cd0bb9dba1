"""slime's `--custom-rm-path`. slime is not on PyPI, so its `Sample` is rebuilt here from its fields."""

import asyncio
from types import SimpleNamespace

import pytest

from rewardline import RequestError, ServiceUnavailable
from rewardline.integrations import NoScore, slime
from tests.integrations import policy

PLAIN = "What is 6*7?<|im_end|>\n<|im_start|>assistant\n"


def rollout(response, status="completed", **fields):
    defaults = {"prompt": PLAIN, "label": "42", "metadata": {}, "loss_mask": None}
    tokens = {"tokens": [1, 2, 3, 4, 5], "response_length": 3}
    return SimpleNamespace(
        response=response, status=SimpleNamespace(value=status), **defaults | tokens | fields
    )


def score(rollouts, group_rm=False, **options):
    return asyncio.run(slime.reward(SimpleNamespace(rewardline=options, group_rm=group_rm), rollouts))


def test_what_the_service_is_sent(url, recorded):
    score(
        rollout("It is", "truncated", loss_mask=[1, 0, 1], metadata={"level": 2}), url=url, rewards="record"
    )
    assert recorded() == [
        {
            "prompt": PLAIN,
            "completion": "It is",
            "answer": "42",
            "finish_reason": "length",
            "reasoning_opened": False,
            "token_ids": [3, 5],
            "info": {"level": 2},
            "context": {},
        }
    ]


def test_a_cut_off_turn_is_paid_only_if_the_prompt_is_known_to_open_no_reasoning(url):
    prompts = [PLAIN, PLAIN + "<think>\n", [{"role": "user", "content": "What is 6*7?"}]]
    rollouts = [rollout("It is \\boxed{42}. To check it, we", "truncated", prompt=each) for each in prompts]
    assert score(rollouts, url=url) == [1, 0, 0]
    assert score(rollouts[2], url=url, reasoning_opened=False) == 1


def test_format_counts_the_mark_that_the_prompt_opened(url):
    finished = rollout(policy.FINISHED + policy.END, prompt=PLAIN + "<think>\n")
    assert score(finished, url=url, rewards=["math", "format"]) == 2


def test_a_null_and_an_outage_raise(url, outage):
    with pytest.raises(NoScore, match="no answer"):
        score(rollout("42", label=None), url=url)
    with pytest.raises(ServiceUnavailable):
        score(rollout("42"), fallback=0, **outage)


def test_a_group_reward_needs_group_rm(url):
    group, options = [rollout("1"), rollout("3")], {"url": url, "rewards": "share_of_group"}
    assert score(group, group_rm=True, **options) == [0.25, 0.75]
    with pytest.raises(RequestError, match="whole groups"):
        score(group, **options)
