"""`Task.score` of verifiers 0.4, on a trace of one finished turn."""

import asyncio
import pickle

import pytest
import verifiers.v1 as vf
from verifiers.v1.errors import TaskError
from verifiers.v1.graph import MessageNode
from verifiers.v1.trace import AgentInfo, ModelCall, TraceTask

from rewardline.integrations.verifiers_v1 import Reward

pytestmark = pytest.mark.integrations


class Question(vf.TaskData):
    answer: str | None
    level: int = 2


def finished(reward, text, answer="4", **passed):
    class Arithmetic(vf.Task[Question]):
        @vf.reward(weight=2)
        async def rewardline(self, trace):
            return await reward(trace, **passed)

    data = Question(prompt="2+2?", answer=answer)
    usage = vf.Usage(prompt_tokens=9, completion_tokens=3)
    trace = vf.Trace(
        task=TraceTask(type="Arithmetic", data=data),
        agent=AgentInfo(config=vf.AgentConfig()),
        nodes=[
            MessageNode(message=vf.UserMessage(content=data.prompt)),
            MessageNode(message=vf.AssistantMessage(content=text), parent=0, sampled=True),
        ],
        calls=[ModelCall(node=1, finish_reason="length" if text == "It is" else "stop", usage=usage)],
    )
    return Arithmetic(data), trace


def test_the_reward_and_its_components_are_recorded(url):
    task, trace = finished(pickle.loads(pickle.dumps(Reward("both", url=url))), "4")
    asyncio.run(task.score(trace))
    assert (trace.reward, trace.metrics["rewardline/both/math"]) == (3, 1)


def test_what_the_service_is_sent(url, recorded):
    task, trace = finished(Reward("record", url=url), "It is", step=3)
    asyncio.run(task.score(trace))
    (sample,) = recorded()
    assert [turn["content"] for turn in sample["prompt"] + sample["completion"]] == ["2+2?", "It is"]
    assert (sample["answer"], sample["finish_reason"], sample["num_tokens"]) == ("4", "length", 3)
    assert (sample["info"], sample["context"]) == ({"level": 2}, {"step": 3})


def test_the_root_agents_reply_is_graded(url):
    task, trace = finished(Reward(url=url), "5")
    trace.root_reply = "4"
    asyncio.run(task.score(trace))
    assert trace.reward == 2


def test_a_failure_fails_the_trace_and_leaves_it_unscored(url, outage):
    for reward, cause in [
        (Reward(url=url), "no answer"),
        (Reward(**outage), "not answering"),
        (Reward("share_of_group", url=url), "whole groups"),
    ]:
        task, trace = finished(reward, "4", answer=None)
        with pytest.raises(TaskError, match=cause):
            asyncio.run(task.score(trace))
        assert trace.rewards == {"rewardline": None}


def test_an_episode_is_sent_whole_with_its_tools(url):
    task, trace = finished(Reward({"type": "tool_use", "count": "invalid"}, url=url), "Let me see.")
    trace.tools = [vf.Tool(name="add")]
    trace.nodes[1].message.tool_calls = [vf.ToolCall(id="a", name="cheat", arguments="{}")]
    trace.nodes += [
        MessageNode(message=vf.UserMessage(content="Try again."), parent=1),
        MessageNode(message=vf.AssistantMessage(content="4"), parent=2, sampled=True),
    ]
    asyncio.run(task.score(trace))
    assert trace.reward == -2
