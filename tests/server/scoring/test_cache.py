from concurrent.futures import ThreadPoolExecutor

import pytest

from rewardline import Component
from rewardline_server.scoring.cache import ScoreCache
from rewardline_server.telemetry.metrics import Metrics
from tests.harness import wait_until
from tests.server.raw_http import raw_post
from tests.server.slow_inputs import SLOW_MATH


@pytest.mark.parametrize("reward", ["steady", "steady_batch"])
def test_a_sample_is_scored_once(service, calls, reward):
    hits = service.metric("cache_hits_total", reward=reward)
    first = service.score(reward, *map(calls.sample, "121"))
    second = service.score(reward, *map(calls.sample, "321"))
    assert [each["score"] for each in first + second] == [1, 2, 1, 3, 2, 1]
    assert (first[1], calls.made) == (second[1], ["1", "2", "3"])
    assert service.metric("cache_hits_total", reward=reward) == hits + 3


def test_only_deterministic_rewards_are_cached_and_only_with_the_cache_on(service, strict, calls):
    for target, reward in [(service, "unsteady"), (strict, "steady")] * 2:
        target.score(reward, calls.sample("1"), calls.sample("1"))
    assert len(calls.made) == 8


def test_a_caller_can_ask_for_fresh_scores(service, calls):
    for cached in (False, True, False, True):
        service.client.score([calls.sample("1")] * 2, ["steady"], cached=cached)
    assert len(calls.made) == 2 + 1 + 2 + 0


def test_the_key_covers_all_that_a_plugin_could_read(service, calls):
    changes = [{}, {"id": "a"}, {"group": 1}, {"prompt": "p"}, {"num_tokens": 1}, {"finish_reason": "stop"}]
    changes += [{"answer": answer} for answer in (1, 1.0, True, "1", [1])]
    service.score("steady", *(calls.sample("2", **change) for change in changes))
    assert len(calls.made) == len(changes)
    assert service.scores("steady", calls.sample("2"), context={"bonus": 1}) == [3]
    assert service.scores({"type": "steady", "scale": 2}, calls.sample("2")) == [4]


def test_the_context_is_no_part_of_the_key_for_a_reward_that_cannot_read_it(service, calls):
    for step in range(2):
        service.score("steady_batch", calls.sample("1"), context={"step": step})
    assert calls.made == ["1"]


def test_built_ins_share_scores_across_ids_and_weights_but_not_answers(service):
    sample = {"completion": "shared: 7", "answer": "7", "info": {"other": "8"}}
    service.score("math", sample)
    misses = service.metric("cache_misses_total", reward="math")
    (result,) = service.score({"type": "math", "weight": 3}, sample | {"id": "b", "group": 2})
    assert (result["id"], result["score"]) == ("b", 3)
    assert service.metric("cache_misses_total", reward="math") == misses
    assert service.scores({"type": "math", "answer_from": "info.other"}, sample) == [0]


def test_a_group_is_cached_only_whole(service, calls):
    def scores(members):
        return service.scores("steady_group", *(calls.sample(each, group="g") for each in members))

    assert scores("13") == scores("13") == [0.25, 0.75]
    assert len(calls.made) == 2
    assert (scores("11"), scores("31")) == ([0.5, 0.5], [0.75, 0.25])


@pytest.mark.parametrize("completion", ["raise", "invalid", "nan"])
def test_a_failure_is_not_remembered(service, calls, completion):
    for _ in range(2):
        assert service.scores({"type": "steady", "on_error": "mask"}, calls.sample(completion)) == [None]
    assert len(calls.made) == 2


def test_a_score_that_a_time_limit_decided_is_not_remembered(service):
    hits = service.metric("cache_hits_total", reward="math")
    for _ in range(2):
        (slow,) = service.components(
            {"type": "math", "timeout": 0.03}, {"completion": SLOW_MATH, "answer": "2x"}
        )
        assert (slow["score"], "time limit" in slow["reason"]) == (0, True)
    assert service.metric("cache_hits_total", reward="math") == hits


def test_work_in_flight_is_merged_and_survives_its_first_caller(service, calls):
    hits, left = service.metric("cache_hits_total"), service.metric("requests_total", status="499")
    with ThreadPoolExecutor(3) as threads:
        with raw_post(service, {"rewards": ["steady"], "samples": [calls.held("5")]}):
            wait_until(lambda: calls.made)
            others = [threads.submit(service.scores, "steady", calls.held("5")) for _ in range(3)]
            wait_until(lambda: service.metric("cache_hits_total") == hits + 3)
        wait_until(lambda: service.metric("requests_total", status="499") > left)
        calls.release()
        assert [each.result() for each in others] == [[5]] * 3
    assert calls.made == ["5"]


def test_the_cache_keeps_the_recently_used_within_its_bytes():
    cache, keys = ScoreCache(100_000, Metrics()), [b"%d" % at for at in range(1000)]
    for key in keys:
        cache.put(key, [Component(status="ok", score=1.0, reason="x" * 1000)])
        assert cache.get(keys[0]) and cache.size <= 100_000
    assert 50 < sum(cache.get(key) is not None for key in keys) < 100
    cache.put(b"huge", [Component(status="ok", score=1.0, reason="x" * 90_000)])
    assert (cache.get(b"huge"), cache.get(keys[-1])[0].score) == (None, 1)
