import pickle

import pytest
from atroposlib.envs.reward_fns import registry

import rewardline.integrations.atropos  # noqa: F401
from rewardline import RequestError, ServiceUnavailable
from rewardline.integrations import NoScore, ScoringAborted

pytestmark = pytest.mark.integrations

QUESTION, REPLY = {"role": "user", "content": "2+2?"}, {"role": "assistant", "content": "4"}


def test_every_form_of_completion_is_scored_and_weighted_once(url):
    reward = registry.create({"type": "rewardline", "weight": 3, "params": {"rewards": ["math"], "url": url}})
    completions = ["4", REPLY, {"message": REPLY}, [QUESTION, REPLY], "5"]
    assert reward(completions, solution="4") == [3, 3, 3, 3, 0]
    assert pickle.loads(pickle.dumps(reward)).compute(["4", "4"], ground_truth=["4", "5"]) == [1, 0]


def test_what_the_service_is_sent(url, recorded):
    reward = registry.create("rewardline", rewards="record", url=url)
    reward(
        [[QUESTION, REPLY]],
        solution="4",
        finish_reason=["length"],
        token_ids=[[7]],
        step=2,
        config={"key": "secret"},
    )
    assert recorded() == [
        {
            "prompt": [QUESTION],
            "completion": [REPLY],
            "answer": "4",
            "finish_reason": "length",
            "token_ids": [7],
            "info": {"solution": "4"},
            "context": {"step": 2},
        }
    ]


def test_a_failure_does_not_become_zeros(url, outage):
    with pytest.raises(NoScore):
        registry.create("rewardline", url=url)(["4", "4"], solution=["4", None])
    with pytest.raises(ServiceUnavailable):
        registry.create("rewardline", **outage)(["4"], solution="4")
    assert registry.create("rewardline", url=url, fallback=-1)(["4", "4"], solution=["4", None]) == [1, -1]


def test_nor_does_it_inside_combined(url):
    combined = registry.create("combined", rewards=["format", {"type": "rewardline", "url": url}])
    assert combined(["<think>a</think><answer>4</answer>"], solution="4") == [2]
    with pytest.raises(ScoringAborted, match="no answer"):
        combined(["4"])


def test_a_group_reward_needs_the_promise_of_whole_groups(url):
    options = {"rewards": "share_of_group", "url": url}
    assert registry.create("rewardline", group=True, **options)(["1", "3"]) == [0.25, 0.75]
    with pytest.raises(RequestError, match="whole groups"):
        registry.create("rewardline", **options)(["1", "3"])


def test_an_episode_starts_after_the_prompt_that_is_given(url, recorded):
    episode = [REPLY, {"role": "user", "content": "Sure?"}, REPLY]
    registry.create("rewardline", rewards="record", url=url)([[QUESTION, *episode]], prompt=[QUESTION])
    assert [(each["prompt"], each["completion"]) for each in recorded()] == [([QUESTION], episode)]
