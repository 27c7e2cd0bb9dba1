"""The frameworks' own rewards, served unchanged, give what they give at home."""

import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest
from atroposlib.envs.reward_fns import registry
from atroposlib.envs.reward_fns.accuracy_reward import AccuracyReward
from swift.rewards.orm import AsyncORM, CosineReward, orms
from trl import rewards as trl_rewards
from trl.rewards import accuracy_reward, get_repetition_penalty_reward
from verl.utils.reward_score import default_compute_score, gsm8k, math_batch, math_dapo

from rewardline import Sample
from rewardline.reward_function import Definition
from rewardline_server.registry.signature import Signature
from tests.harness import serve

pytestmark = pytest.mark.integrations

TEXTS = ["So \\boxed{72}", "So \\boxed{71}", "#### 72", "Answer: 72", "<idea>a</idea> \\boxed{72}"]
GOLD = ["$72$"] * len(TEXTS)
CHATS = [[{"role": "assistant", "content": text}] for text in TEXTS]
IDS = [[1] * (at + 2) for at in range(len(TEXTS))]
COSINE = {
    "cosine_min_len_value_wrong": -0.5,
    "cosine_max_len_value_wrong": 0.0,
    "cosine_min_len_value_correct": 1.0,
    "cosine_max_len_value_correct": 0.5,
    "cosine_max_len": 8,
}


def samples(completions, answers=GOLD):
    return [
        {"completion": c, "answer": a, "token_ids": i}
        for c, a, i in zip(completions, answers, IDS, strict=True)
    ]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    (folder / "made.py").write_text(
        "from trl.rewards import get_repetition_penalty_reward\nrepeats = get_repetition_penalty_reward(2)"
    )
    config = f"""
    workers: 1
    plugins:
      - trl.rewards:accuracy_reward
      - made.py:repeats
      - {gsm8k.__file__}:compute_score
      - swift.rewards.orm:CosineReward
      - {Path(__file__).with_name("atropos_rewards.py")}
      - dapo.py
    rewards:
      swift_cosine: {{type: cosine, args: {COSINE}}}
    """
    (folder / "dapo.py").write_text(
        "import runpy, rewardline\n"
        f"rewardline.reward(runpy.run_path({math_dapo.__file__!r})['compute_score'], name='dapo')"
    )
    with serve(folder, config) as service:
        yield service


def test_trl(served):
    expected = accuracy_reward(CHATS, GOLD)
    assert (
        served.scores("accuracy", *samples(CHATS)) == served.scores("accuracy", *samples(TEXTS)) == expected
    )
    assert set(expected) == {0, 1}
    assert served.scores("repeats", *samples(TEXTS)) == get_repetition_penalty_reward(2)(IDS)


def test_verl(served):
    rows = samples(CHATS, ["72"] * len(TEXTS))
    flexible = [gsm8k.compute_score(text, "72", format_score=0.1) for text in TEXTS]
    assert served.scores({"type": "compute_score", "format_score": 0.1}, *rows) == flexible == [0, 0, 1, 0, 0]
    theirs = [math_dapo.compute_score(text, "72") for text in TEXTS]
    assert [{"score": each["score"]} | each["details"] for each in served.components("dapo", *rows)] == theirs


def test_swift(served):
    expected = CosineReward(SimpleNamespace(**COSINE))(TEXTS, GOLD, response_token_ids=IDS)
    assert served.scores("swift_cosine", *samples(CHATS)) == expected
    assert min(expected) < 0 < max(expected)


def test_atropos(served):
    expected = AccuracyReward()(CHATS, solution=["72"] * len(TEXTS))
    assert served.scores("atropos_accuracy", *samples(CHATS, ["72"] * len(TEXTS))) == expected
    assert set(expected) == {0, 1}
    assert served.scores("atropos_format", *TEXTS) == [0, 0, 0, 0, 3]


def test_an_exception_in_an_atropos_reward_is_an_error_for_that_sample_alone(served):
    results = served.score({"type": "fragile", "params": {"weight": 2}}, "1", "not a number", "3")
    assert [(each["score"], each["status"]) for each in results] == [(2, "ok"), (None, "error"), (6, "ok")]


# A worker for each of the remaining rewards would import its framework again, so these are called as a worker does.
def call(target, rows, **params):
    signature = Signature(Definition("theirs", target, False, False, False, False))
    returned = signature.create(params)([Sample(**row) for row in rows], {})
    return asyncio.run(returned) if signature.is_async else returned


@pytest.mark.parametrize(
    "name", ["accuracy", "format", "react_format", "repetition", "soft_overlong", "toolbench"]
)
def test_more_of_swift(name):
    args = {
        "repetition_n_grams": 1,
        "repetition_max_penalty": -1,
        "soft_max_length": 6,
        "soft_cache_length": 3,
    }
    texts = [
        *TEXTS[:2],
        "<think>a a a a</think><answer>72</answer>",
        "<think>a</think> Action: b Action Input: {}",
        "c",
    ]
    gold = ["Action: b Action Input: {}"] * len(texts) if name == "toolbench" else GOLD
    expected = orms[name](args=SimpleNamespace(**args))(texts, solution=gold, response_token_ids=IDS)
    assert call(orms[name], samples(texts, gold), args=args) == expected
    assert len(set(expected)) > 1


def test_an_async_swift_class():
    class Slow(AsyncORM):
        async def __call__(self, completions, **kwargs):
            return [
                len(text) * (not cut) for text, cut in zip(completions, kwargs["is_truncated"], strict=True)
            ]

    assert call(Slow, [{"completion": CHATS[2]}, {"completion": "a", "finish_reason": "length"}]) == [7, 0]


@pytest.mark.parametrize("name", ["r1", "format", "reasoning_steps", "repetition_penalty"])
def test_more_of_atropos(name):
    steps = "Step 1: add them up. Step 2: check the sum. Step 3: write the answer down. Finally, stop."
    texts = [steps, "<think>a</think> <answer>72</answer>", "the same words again. " * 9, "", "72"]
    expected = registry.create(name, weight=2)(texts, solution=["72"] * len(texts))
    assert call(registry.get(name), samples(texts, ["72"] * len(texts)), weight=2) == expected
    assert len(set(expected)) > 1


def test_more_of_trl():
    chats = [[{"role": "assistant", "content": f"<think>a</think>{text}"}] for text in TEXTS[:2]] + CHATS[2:]
    for function in (
        trl_rewards.think_format_reward,
        trl_rewards.reasoning_accuracy_reward,
        trl_rewards.get_cosine_scaled_reward(8),
        trl_rewards.get_soft_overlong_punishment(6, 3),
    ):
        expected = function(completions=chats, solution=GOLD, completion_ids=IDS)
        assert call(function, samples(chats)) == expected
        assert len(set(expected)) > 1


def test_more_of_verl():
    row = {"completion": "#### 72", "answer": "72", "info": {"data_source": "openai/gsm8k"}}
    assert call(default_compute_score, [row]) == 1
    assert call(math_batch.compute_score_batched, samples(TEXTS, ["72"] * len(TEXTS))) == [1, 0, 0, 0, 1]
