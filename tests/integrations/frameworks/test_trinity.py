"""Trinity's own task formatter and workflows. A script stands in for the rollout model."""

import asyncio
import pickle

import pytest
import torch
from trinity.buffer.schema.formatter import TaskFormatter
from trinity.common.config import FormatConfig, StorageConfig
from trinity.common.experience import Experience

from rewardline.integrations import NoScore

pytestmark = pytest.mark.integrations


class Scripted:
    def __init__(self, texts):
        self.texts = texts

    def chat(self, messages, **_):
        return [
            Experience(tokens=torch.arange(5), prompt_length=2, response_text=text) for text in self.texts
        ]

    async def chat_async(self, messages, **_):
        return self.chat(messages)


def run(workflow_type, texts, truth, **options):
    config = StorageConfig(
        default_workflow_type=workflow_type,
        default_reward_fn_type="rewardline.integrations.trinity.Reward",
        reward_fn_args=options,
        format=FormatConfig(prompt_key="question", response_key="answer"),
    )
    task = TaskFormatter(config).format({"question": "2+2?", "answer": truth})
    workflow = task.to_workflow(Scripted(texts))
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


def test_a_tensor_of_tokens_is_sent(url, recorded):
    run("math_boxed_workflow", ["4"], "4", url=url, rewards=["record"])
    assert [each["token_ids"] for each in recorded()] == [[2, 3, 4]]


def test_a_null_raises_or_gets_the_fallback(url):
    with pytest.raises(NoScore, match="no answer"):
        run("math_workflow", ["4"], None, url=url)
    (experience,) = run("math_workflow", ["4"], None, url=url, rewards=["math", "brevity"], fallback=-1)
    assert (experience.reward, experience.metrics) == (-1, {"fallback": -1})
