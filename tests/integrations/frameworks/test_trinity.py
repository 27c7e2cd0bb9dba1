"""Trinity's own task formatter and workflows. A script stands in for the rollout model."""

import asyncio
import pickle

import pytest
import torch
from trinity.buffer.schema.formatter import TaskFormatter
from trinity.common.config import FormatConfig, StorageConfig
from trinity.common.experience import Experience

from rewardline import RequestError, ServiceUnavailable
from rewardline.integrations import NoScore
from rewardline.integrations.trinity import Reward
from tests.integrations import policy

pytestmark = pytest.mark.integrations


class Scripted:
    def __init__(self, texts, prompt):
        self.texts, self.prompt = texts, prompt

    def chat(self, messages, **_):
        return [
            Experience(tokens=torch.arange(5), prompt_length=2, prompt_text=self.prompt, response_text=text)
            for text in self.texts
        ]

    async def chat_async(self, messages, **_):
        return self.chat(messages)


def run(workflow_type, texts, truth, prompt="2+2?", **options):
    config = StorageConfig(
        default_workflow_type=workflow_type,
        default_reward_fn_type="rewardline.integrations.trinity.Reward",
        reward_fn_args=options,
        format=FormatConfig(prompt_key="question", response_key="answer"),
    )
    task = TaskFormatter(config).format({"question": "2+2?", "answer": truth})
    workflow = task.to_workflow(Scripted(texts, prompt))
    workflow.reward_fn = pickle.loads(pickle.dumps(workflow.reward_fn))
    return asyncio.run(workflow.run_async()) if workflow.is_async else workflow.run()


@pytest.mark.parametrize("workflow", ["math_workflow", "async_math_workflow", "math_boxed_workflow"])
def test_the_logged_components_add_up_to_the_total(url, workflow):
    rewards = ["math", {"type": "obedient", "weight": 0.5, "on_error": -3}]
    experiences = run(workflow, ["4", "raise", "none"], "4", url=url, rewards=rewards)
    assert [each.reward for each in experiences] == [3, -1.5, 0]
    assert [each.metrics for each in experiences] == [
        {"math": 1, "obedient": 2},
        {"math": 0, "obedient": -1.5},
        {"math": 0},
    ]


@pytest.mark.parametrize("workflow", ["math_workflow", "math_boxed_workflow"])
def test_the_responses_tokens_are_sent(url, recorded, workflow):
    run(workflow, ["4"], "4", url=url, rewards=["record"])
    assert [each["token_ids"] for each in recorded()] == [[2, 3, 4]]


def test_a_null_raises_or_gets_the_fallback(url):
    with pytest.raises(NoScore, match="no answer"):
        run("math_workflow", ["4"], None, url=url)
    (experience,) = run("math_workflow", ["4"], None, url=url, rewards=["math", "brevity"], fallback=-1)
    assert (experience.reward, experience.metrics) == (-1, {"fallback": -1})


@pytest.mark.parametrize("workflow", ["math_workflow", "async_math_workflow"])
def test_reasoning_that_the_prompt_opened_is_not_paid_unless_it_ends(url, workflow):
    texts, prompt = [policy.FINISHED, policy.CUT_OFF], "<|im_start|>assistant\n<think>\n"
    experiences = run(workflow, texts, "42", prompt, url=url, rewards=["math", "format"])
    assert [each.reward for each in experiences] == [2, 0]


def test_an_outage_and_a_group_reward_raise(url, outage):
    with pytest.raises(ServiceUnavailable):
        run("math_workflow", ["4"], "4", fallback=0, **outage)
    with pytest.raises(RequestError, match="whole groups"):
        run("math_workflow", ["4"], "4", url=url, rewards="share_of_group")


def test_a_workflow_can_pass_the_step_and_the_finish_reason(url, recorded):
    Reward("record", url=url)("It is", finish_reason="length", step=3)
    assert [(each["finish_reason"], each["context"]) for each in recorded()] == [("length", {"step": 3})]
