import pickle
from types import SimpleNamespace

import pytest
from swift.rl_core.data import GRPOSample
from swift.rl_core.grpo_algorithm import compute_rewards_per_func
from swift.rlhf_trainers.utils import resolve_reward_funcs
from swift.utils import import_external_file
from transformers import TrainerState

from rewardline.integrations import NoScore
from rewardline.integrations.swift import register

pytestmark = pytest.mark.integrations

QUESTION = {"role": "user", "content": "2+2?"}


def rollout(text, solution, **fields):
    messages = [QUESTION, {"role": "assistant", "content": text}]
    return GRPOSample(messages=messages, extra={"solution": solution}, **fields)


def score(names, *samples):
    functions, _ = resolve_reward_funcs(names, args=SimpleNamespace())
    state = TrainerState(global_step=5, max_steps=8)
    return compute_rewards_per_func(list(samples), functions, None, "cpu", state).tolist()


def test_an_external_plugin_stands_beside_swifts_own_rewards(url, tmp_path):
    plugin = tmp_path / "swift_plugin.py"
    plugin.write_text(
        f"from rewardline.integrations.swift import register\nregister('checked', ['math'], url={url!r})"
    )
    import_external_file(str(plugin))
    samples = rollout("<think>a</think><answer>4</answer>", "4"), rollout("5", "4")
    assert score(["checked", "format"], *samples) == [[1, 1], [0, 0]]
    (function,), names = resolve_reward_funcs(["checked"])
    copy = pickle.loads(pickle.dumps(function))
    assert resolve_reward_funcs([copy])[1] == names == ["checked"]
    assert score([copy], *samples) == [[1], [0]]


@pytest.mark.parametrize("ids", [[1, 2, 3], [[1, 2], [3]]])
def test_what_the_service_is_sent(url, recorded, ids):
    register("record", "record", url=url)
    score(["record"], rollout("It is", "4", response_token_ids=ids, finish_reason="length"))
    (sample,) = recorded()
    assert sample.pop("info")["solution"] == "4"
    assert sample == {
        "prompt": [QUESTION],
        "completion": "It is",
        "answer": "4",
        "token_ids": [1, 2, 3],
        "finish_reason": "length",
        "context": {"step": 5, "max_steps": 8},
    }


def test_a_null_raises_or_gets_the_fallback(url):
    register("strict", "math", url=url)
    register("lenient", "math", url=url, fallback=-1)
    with pytest.raises(NoScore, match="no answer"):
        score(["strict"], rollout("4", None))
    assert score(["lenient"], rollout("4", None), rollout("4", "4")) == [[-1], [1]]


def test_an_episode_is_sent_whole(url, recorded):
    episode = [
        {"role": "assistant", "content": "5"},
        {"role": "user", "content": "Try again."},
        {"role": "assistant", "content": "4"},
    ]
    register("record", "record", url=url)
    score(["record"], GRPOSample(messages=[QUESTION, *episode], response_token_ids=[[1], [2]]))
    assert [(each["prompt"], each["completion"]) for each in recorded()] == [([QUESTION], episode)]
