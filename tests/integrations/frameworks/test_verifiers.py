"""A real environment of verifiers 0.3. A script stands in for the policy's server."""

import asyncio
import pickle

import httpx
import pytest
import verifiers as vf
from datasets import Dataset
from openai import AsyncOpenAI

from rewardline import RequestError, ServiceUnavailable
from rewardline.integrations import NoScore
from rewardline.integrations.verifiers import Rubric

pytestmark = pytest.mark.integrations


def policy(texts, finish_reason="stop"):
    replies = iter(texts)

    def reply(request):
        message = {"role": "assistant", "content": next(replies)}
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
        head = {"id": "a", "object": "chat.completion", "created": 0, "model": "policy"}
        return httpx.Response(200, json=head | {"choices": [choice], "usage": usage})

    http = httpx.AsyncClient(transport=httpx.MockTransport(reply))
    return vf.OpenAIChatCompletionsClient(
        AsyncOpenAI(base_url="http://127.0.0.1", api_key="-", http_client=http)
    )


def environment(rubric, answer="4"):
    rows = [{"question": "2+2?", "answer": answer, "info": {"level": 2}}]
    return vf.SingleTurnEnv(dataset=Dataset.from_list(rows), rubric=rubric)


def run_group(env, *texts):
    return asyncio.run(env.run_group([env.get_dataset()[0] for _ in texts], policy(texts), "policy", {}))


def run_rollout(env, text, **options):
    return asyncio.run(env.run_rollout(env.get_dataset()[0], policy([text], **options), "policy", {}))


def test_rewards_and_components_reach_the_outputs(url):
    rubric = pickle.loads(pickle.dumps(Rubric("both", url=url, weight=2)))
    rubric.add_reward_func(lambda completion: 0.25)
    env = environment(rubric)
    outputs = run_group(env, "4", "5")
    assert sorted((each["reward"], each["metrics"]["rewardline/both/math"]) for each in outputs) == [
        (1.25, 0),
        (3.25, 1),
    ]
    assert run_rollout(env, "4")["reward"] == 3.25
    assert not env.requires_group_rollouts


def test_what_the_service_is_sent(url, recorded):
    run_rollout(environment(Rubric("record", url=url)), "It is", finish_reason="length")
    (sample,) = recorded()
    assert [(turn["role"], turn["content"]) for turn in sample["prompt"] + sample["completion"]] == [
        ("user", "2+2?"),
        ("assistant", "It is"),
    ]
    assert (sample["answer"], sample["finish_reason"], sample["num_tokens"]) == ("4", "length", 3)
    assert (sample["info"]["level"], sample["context"]) == (2, {})


def test_a_group_reward_works_on_groups_and_is_refused_on_one_rollout(url):
    env = environment(Rubric("share_of_group", url=url))
    assert env.requires_group_rollouts
    assert sorted(each["reward"] for each in run_group(env, "1", "3")) == [0.25, 0.75]
    with pytest.raises(RequestError, match="whole groups"):
        run_rollout(env, "1")


@pytest.mark.parametrize("run", [run_group, run_rollout])
def test_a_failure_does_not_become_zero(url, outage, run):
    with pytest.raises(NoScore, match="the answer is empty"):
        run(environment(Rubric(url=url), answer=""), "4")
    with pytest.raises(ServiceUnavailable):
        run(environment(Rubric(**outage)), "4")


def test_the_fallback_is_counted(url):
    output = run_rollout(environment(Rubric(url=url, fallback=-1), answer=""), "4")
    assert (output["reward"], output["metrics"]["rewardline_unscored"]) == (-1, 1)
