"""What the adapters share, and the two that need no framework to run."""

import asyncio
import datetime
import enum
import multiprocessing
import pickle
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from rewardline import (
    ConfigError,
    FingerprintMismatch,
    RequestError,
    RewardSpec,
    ServiceUnavailable,
)
from rewardline.integrations import NoScore, ScoringAborted, trl, verl
from tests.harness import serve


def test_importing_needs_only_the_base_install():
    program = """
import sys
for name in "trl verl swift atroposlib trinity verifiers torch numpy fastapi datasets pyarrow".split():
    sys.modules[name] = None
from rewardline.integrations import slime, swift, trl, verifiers_v1, verl
trl.Reward("math")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_trl_gets_totals_masks_and_components(url):
    metrics, columns = [], {}
    reward = trl.Reward(["both", RewardSpec(type="format", weight=0.25)], url=url)
    scores = reward(
        prompts=["p"] * 3,
        completions=["<think>a</think><answer>4</answer>", "5", "4"],
        solution=["4", "4", None],
        log_metric=lambda *pair: metrics.append(pair),
        log_extra=columns.__setitem__,
    )
    assert (reward.__name__, scores) == ("both+format", [1.75, 0.5, None])
    assert [value for name, value in metrics if name == "rewards/both+format/unscored"] == [0, 0, 1]
    assert [value for name, value in metrics if name.endswith("/components/both/math")] == [1, 0]
    assert columns["both+format/reason"][2] == "both: math: the sample has no answer"


def test_an_async_reward_works_on_one_event_loop_after_another(url):
    reward = trl.AsyncReward(url=url)  # the config's default
    assert [asyncio.run(reward(completions=[text], answer=[4])) for text in "45"] == [[1], [0]]


def test_async_calls_overlap(url):
    rewards = {"type": "rendezvous", "size": 40, "timeout": 20}

    async def score_all():
        calls = (verl.compute_score_async("", str(at), "", url=url, rewards=rewards) for at in range(40))
        return [each["score"] for each in await asyncio.gather(*calls)]

    assert asyncio.run(score_all()) == [1] * 40


class Level(enum.Enum):
    HARD = 3


@dataclass
class Point:
    x: np.int64


def test_values_are_converted_or_dropped(url, recorded, caplog):
    loop = {"name": "a"}
    loop["self"] = loop
    kept = {
        "scalar": (np.float32(0.5), 0.5),
        "objects": (np.array([{"a": np.arange(2)}], dtype=object), [{"a": [0, 1]}]),
        "nan": (float("nan"), None),
        "text": ("\ud800", "\ufffd"),
        "keys": ({1: (2, object()), "raw": b"\xff"}, {"1": [2, None]}),
        "others": ([{2, 1}, Level.HARD, Point(np.int64(1))], [[1, 2], 3, {"x": 1}]),
        "exact": ([Fraction(1, 3), datetime.date(2020, 1, 2)], ["1/3", "2020-01-02"]),
        "loop": (loop, {"name": "a"}),
    }
    dropped = {"tool": print, "pixels": np.zeros((400, 400)), "wide": np.longdouble(1)}
    columns = {name: [pair[0]] for name, pair in kept.items()} | {k: [v] for k, v in dropped.items()}
    trl.Reward("record", url=url)(
        prompts=[[{"role": "user", "content": [{"type": "image", "image": object()}]}]],
        completions=["c"],
        completion_ids=[np.array([7, 8])],
        trainer_state=SimpleNamespace(global_step=3, max_steps=9, log_history=[object()]),
        environments=[object()],
        answer=[np.int64(4)],
        **columns,
    )
    assert recorded() == [
        {
            "prompt": [{"role": "user", "content": [{"type": "image"}]}],
            "completion": "c",
            "answer": 4,
            "token_ids": [7, 8],
            "info": {name: pair[1] for name, pair in kept.items()},
            "context": {"step": 3, "max_steps": 9},
        }
    ]
    assert "info.pixels holds an array of more than 100000 items" in caplog.text


def test_the_answer_is_the_first_usual_column_with_a_value(url, recorded):
    trl.Reward("record", url=url)(completions=["a", "b"], answer=["1", None], Solution=["long", "2"])
    assert {(each["answer"], each["info"]["Solution"]) for each in recorded()} == {("1", "long"), ("2", "2")}


@pytest.mark.parametrize(
    "rewards",
    [
        "share_of_group",
        "hidden_group",
        {"type": "max", "rewards": ["math", {"type": "sum", "params": {"rewards": ["hidden_group"]}}]},
        {"type": "share_of_group", "when": {"source": "none of these"}},
    ],
)
def test_a_group_reward_is_refused_even_with_a_fallback(url, rewards):
    with pytest.raises(RequestError, match="whole groups"):
        trl.Reward(rewards, url=url, fallback=0)(completions=["1"], answer=["2"], group=["a"])


def test_verl_gets_the_same_keys_for_every_sample(url, caplog):
    options = {"url": url, "rewards": ["obedient", {"type": "math", "when": {"data_source": "m"}}]}
    rows = [("m", "2", "2", None), ("other", "3", None, {}), ("m", "raise", "2", {})]
    expected = [
        {"score": 3, "acc": 3, "unscored": 0, "reward_obedient": 2, "reward_math": 1},
        {"score": 3, "acc": 3, "unscored": 0, "reward_obedient": 3, "reward_math": None},
        {"score": -1, "acc": -1, "unscored": 1, "reward_obedient": None, "reward_math": 0},
    ]
    assert [verl.compute_score(*row, fallback=-1, **options) for row in rows] == expected
    assert verl.compute_score_batch(*zip(*rows, strict=True), fallback=-1, **options) == expected
    assert "on cue" in caplog.text
    assert "gets the fallback -1; so far 2 of 6 are error" in caplog.text


@pytest.mark.filterwarnings("ignore::rewardline.NoRewardWarning")
@pytest.mark.parametrize(("cue", "status"), [("raise", "error"), ("invalid", "invalid"), ("none", "skipped")])
def test_without_a_mask_or_a_fallback_a_null_raises(url, cue, status):
    with pytest.raises(ScoringAborted, match=f"{status}; obedient: ") as raised:
        verl.compute_score("", cue, None, url=url, rewards="obedient")
    cause = pickle.loads(pickle.dumps(raised.value.__cause__))
    assert isinstance(cause, NoScore) and cause.result.status == status
    assert not isinstance(raised.value, Exception)


def test_an_outage_is_neither_masked_nor_given_the_fallback(outage):
    with pytest.raises(ServiceUnavailable):
        trl.Reward("math", fallback=0, **outage)(completions=["4"], answer=["4"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"falback": 0}, "did you mean 'fallback'"),
        ({"fallback": float("nan")}, "fallback: .*finite"),
        ({"fallback": False}, "fallback: .*number"),
        ({"url": "localhost:8400"}, "url: must begin with http"),
        ({"rewards": []}, "rewards: .*at least 1"),
    ],
)
def test_a_mistaken_option_is_named_at_once(options, message):
    with pytest.raises(ConfigError, match=message):
        trl.Reward(**options)


@pytest.mark.slow
def test_a_run_keeps_one_fingerprint_across_a_restart(tmp_path):
    config = "rewards: {mine: {type: math, weight: %d}}"
    with serve(tmp_path, config % 1) as service:
        reward, options = trl.Reward("mine", url=service.url), {"url": service.url, "rewards": "mine"}
        assert reward(completions=["4"], answer=["4"]) == [1]
        assert verl.compute_score("", "4", "4", **options)["score"] == 1
    with serve(tmp_path, config % 2, port=service.url.rpartition(":")[2]):
        for each in (reward, pickle.loads(pickle.dumps(reward))):
            with pytest.raises(FingerprintMismatch):
                each(completions=["4"], answer=["4"])
        with pytest.raises(ScoringAborted, match="FingerprintMismatch"):
            verl.compute_score("", "4", "4", **options)
        assert trl.Reward("mine", url=service.url)(completions=["4"], answer=["4"]) == [2]


def test_a_given_fingerprint_holds_from_the_first_call(url):
    with pytest.raises(FingerprintMismatch):
        trl.Reward("math", url=url, fingerprint="another")(completions=["4"], answer=["4"])


def test_forked_children_get_their_own_scores(url):
    reward = trl.AsyncReward("obedient", url=url)

    def check(start):
        for number in range(start, start + 20):
            assert asyncio.run(reward(completions=[str(number)])) == [number]

    check(0)  # leaves an open connection and a thread behind
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=check, args=(start,), daemon=True) for start in (100, 200)]
    for child in children:
        child.start()
    check(300)
    for child in children:
        child.join(30)
    assert [child.exitcode for child in children] == [0, 0]


def test_a_run_is_named_in_the_context(url, recorded):
    state = SimpleNamespace(global_step=3, max_steps=9)
    trl.Reward("record", url=url, run="first")(completions=["a"], trainer_state=state)
    verl.compute_score("", "b", "", {"global_steps": 4}, url=url, rewards="record", run="second")
    verl.compute_score("", "c", "", url=url, rewards="record", run="third")
    assert [(each["context"]["run"], each["context"].get("step")) for each in recorded()] == [
        ("first", 3),
        ("second", 4),
        ("third", None),
    ]


def test_the_answer_of_a_published_layout_is_found(url):
    columns = {"instruction_id_list": [["punctuation:no_comma"]] * 2, "kwargs": [[{"N": None}]] * 2}
    assert trl.Reward("ifeval", url=url)(completions=["a b", "a, b"], **columns) == [1, 0]
    columns = {"reward_model": [{"ground_truth": "4"}] * 2, "answer": [None, "5"]}
    assert trl.Reward("math", url=url)(completions=["4", "5"], **columns) == [1, 1]


def test_trl_passes_on_an_episode_with_the_tools_that_it_showed(url):
    class Trainer:
        tools = ({"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}},)

        def log_metric(self, name, value):
            pass

    def episode(name):
        call = {"type": "function", "function": {"name": name, "arguments": {}}}
        result = {"role": "tool", "content": "4"}
        return [{"role": "assistant", "tool_calls": [call]}, result, {"role": "assistant", "content": "4"}]

    reward = trl.Reward({"type": "tool_use", "count": "invalid"}, url=url)
    assert reward(completions=[episode("add"), episode("cheat")], log_metric=Trainer().log_metric) == [0, -1]
