"""Identical questions are asked once."""

import asyncio
import itertools
from collections import Counter

import pytest

from rewardline import Client
from rewardline_server.rewards.judge.chat import ChatReply
from rewardline_server.rewards.judge.replies import ENTRY_CHARS, ReplyCache
from tests.harness import serve


@pytest.mark.slow
def test_identical_completions_get_one_verdict_from_a_noisy_judge(server, tmp_path):
    verdicts = itertools.chain(["no verdict"], itertools.count())
    server.seen, server.reply = [], lambda _: f"Score: {next(verdicts)}"
    # The judge does not see the reasoning, so these are one question.
    group = [{"completion": f"<think>{n}</think>Four."} for n in range(8)]
    config = f'workers: 1\nrewards: {{judge: {{url: "{server.url}/v1", model: m}}}}'
    with serve(tmp_path, config) as service, Client(service.url) as client:
        assert client.score(group[:1] * 8, ["judge"]).results[0].status == "error"
        first, later = client.score(group, ["judge"]), client.score(group[:1], ["judge"])
        assert (first.scores + later.scores, len(server.seen)) == ([0] * 9, 2)
        assert (first.judge_usage.calls, later.judge_usage) == (1, None)
        assert client.score(group[:1], ["judge"], cached=False).scores == [1]
        assert client.score(group[:1], ["judge"]).scores == [0]
        assert service.metric("judge_calls_total") == 3
        assert service.metric("judge_tokens_total", kind="prompt") == 30


def test_a_call_goes_on_until_its_last_waiter_leaves():
    async def scenario():
        cache, may_answer, ends = ReplyCache(10_000), asyncio.Event(), []

        async def ask():
            try:
                await may_answer.wait()
            finally:
                ends.append(may_answer.is_set())
            return ChatReply("5", Counter())

        first, second, alone = (asyncio.create_task(cache.get(key, ask)) for key in "aab")
        for _ in range(2):
            await asyncio.sleep(0)
        first.cancel()
        alone.cancel()
        await asyncio.wait([first, alone])
        may_answer.set()
        return (await second).text, ends

    assert asyncio.run(scenario()) == ("5", [False, True])


def test_the_least_recently_used_reply_goes():
    cache, asked = ReplyCache(2 * (ENTRY_CHARS + 1)), []

    async def get(key):
        async def ask():
            asked.append(key)
            return ChatReply(key, Counter())

        await cache.get(key, ask)

    for key in "abacab":
        asyncio.run(get(key))
    assert asked == ["a", "b", "c", "b"]
