"""The frameworks' own rewards, served unchanged, give what they give at home."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from atroposlib.envs.reward_fns.accuracy_reward import AccuracyReward
from swift.rewards.orm import CosineReward
from trl.rewards import accuracy_reward, get_repetition_penalty_reward
from verl.utils.reward_score import gsm8k, math_dapo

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
