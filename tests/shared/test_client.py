import asyncio
import json
import pickle
import subprocess
import sys
import time

import httpx
import numpy
import pytest

import rewardline
from rewardline import (
    AsyncClient,
    Client,
    FingerprintMismatch,
    NoRewardWarning,
    RequestError,
    RewardSpec,
    Sample,
    ServiceUnavailable,
)
from rewardline.client.protocol import PinnedRewards


@pytest.fixture(params=["sync", "async"])
def score(request, service):
    """`score` on either client. `meddle` sees each request first, and may answer or fail in the service's place."""

    def call(*arguments, meddle=lambda request: None, batch_size=512, retry_seconds=30, **keywords):
        def handle(request):
            return meddle(request) or httpx.Response(
                (real := service.http.post("/score", content=request.content)).status_code,
                content=real.content,
            )

        options = {
            "batch_size": batch_size,
            "retry_seconds": retry_seconds,
            "transport": httpx.MockTransport(handle),
        }
        if request.param == "sync":
            with Client(service.url, **options) as client:
                return client.score(*arguments, **keywords)

        async def run():
            async with AsyncClient(service.url, **options) as client:
                return await client.score(*arguments, **keywords)

        return asyncio.run(run())

    return call


def test_the_async_client_over_a_real_socket(service):
    async def run():
        async with AsyncClient(service.url, batch_size=7) as client:
            response = await client.score(({"completion": str(at)} for at in range(100)), ["obedient"])
            return response.scores, await client.rewards()

    scores, rewards = asyncio.run(run())
    assert (scores, rewards) == (list(range(100)), service.client.rewards())


def test_chunks_keep_order_and_whole_groups_and_one_fingerprint(score):
    bodies = []
    samples = [Sample(id=at, completion="1", group=at % 5) for at in range(20)]
    response = score(
        samples, ["share_of_group"], batch_size=9, meddle=lambda sent: bodies.append(json.loads(sent.content))
    )
    assert [(result.id, result.score) for result in response.results] == [(at, 0.25) for at in range(20)]
    assert sorted(len(body["samples"]) for body in bodies) == [4, 8, 8]
    assert {body["fingerprint"] for body in bodies} <= {None, response.fingerprint}


def test_the_matrix(score):
    response = score([{"completion": "3"}, {"completion": "none"}], [RewardSpec(type="mine"), "obedient"])
    assert (response.names, response.matrix) == (["mine", "obedient"], [[1, 3], [1, None]])
    assert response.scores == [5, 2]  # the config's weight holds


def test_it_warns_when_no_reward_applied(score):
    with pytest.warns(NoRewardWarning, match="1 of 2 samples, such as sample 'b'"):
        score([Sample(id="a", completion="1"), Sample(id="b", completion="none")], ["obedient"])


def test_it_sends_what_json_cannot_hold(score):
    sample = Sample(completion="\ud800 4", answer=numpy.int64(4), info={"total_reward": numpy.float32(0.5)})
    assert score([sample], ["math", "environment"]).scores == [1.5]


@pytest.mark.slow
def test_it_retries_what_is_safe(score):
    faults = [
        httpx.ConnectError("down"),
        httpx.Response(503),
        httpx.RemoteProtocolError("cut"),
        httpx.Response(500, text="from a proxy"),
    ]

    def meddle(_):
        fault = faults.pop() if faults else None
        if isinstance(fault, Exception):
            raise fault
        return fault

    assert score([{"completion": "2"}], ["obedient"], meddle=meddle).scores == [2]


def test_it_gives_up_with_the_cause(score):
    with pytest.raises(ServiceUnavailable, match="HTTP 503"):
        score([], meddle=lambda _: httpx.Response(503), retry_seconds=0.2)


@pytest.mark.slow
def test_it_waits_as_long_as_it_is_asked_to_or_not_at_all(score):
    times = []

    def refuse_once(_):
        times.append(time.monotonic())
        return httpx.Response(429, headers={"retry-after": "1"}) if len(times) == 1 else None

    assert score([{"completion": "2"}], ["obedient"], meddle=refuse_once, retry_seconds=0.5).scores == [2]
    assert times[1] - times[0] >= 1
    for asked in ("3600", "Fri, 01 Jan 2100 00:00:00 GMT"):
        with pytest.raises(ServiceUnavailable, match="asks for a wait"):
            score([], meddle=lambda _, asked=asked: httpx.Response(429, headers={"retry-after": asked}))


def test_the_services_own_500_is_not_retried(score):
    answers = [
        httpx.Response(500, json={"error": {"code": "internal_error", "message": "oops", "field": None}})
    ]
    with pytest.raises(ServiceUnavailable, match="oops"):
        score([], meddle=lambda _: answers.pop())


def test_partial_groups_refuse_a_group_reward_wherever_it_stands(score):
    assert score([{"completion": "2"}], ["obedient"], partial_groups=True).scores == [2]
    with pytest.raises(RequestError) as refusal:
        score([], [{"type": "sum", "rewards": ["brevity", "share_of_group"]}], partial_groups=True)
    assert refusal.value.code == "needs_group"


def test_a_refusal_is_not_retried_and_counts_samples_as_the_caller_does(score):
    sent = []
    with pytest.raises(RequestError) as refusal:
        score(
            [{"completion": "x"}] * 3 + [{"completion": "x", "anwser": 1}], batch_size=2, meddle=sent.append
        )
    assert (refusal.value.status, refusal.value.field, len(sent)) == (422, "samples[3].anwser", 2)


def test_a_changed_reward_is_an_error(score):
    with pytest.raises(FingerprintMismatch):
        score([], ["math"], fingerprint="old")


def test_pinned_rewards_keep_their_first_fingerprint(score, service):
    pinned = PinnedRewards(["obedient"])
    assert score([{"completion": "2"}], pinned).scores == [2]
    assert pickle.loads(pickle.dumps(pinned)) == service.client.pin(["obedient"])
    pinned.rewards = ["math"]
    with pytest.raises(FingerprintMismatch):
        score([{"completion": "2"}], pinned)


def test_the_public_surface():
    assert set(rewardline.__all__) == {
        *(
            "AsyncClient",
            "Client",
            "Component",
            "Result",
            "RewardInfo",
            "RewardSpec",
            "Sample",
            "ScoreResponse",
        ),
        *("Score", "reward", "InvalidTask", "NoRewardWarning", "ToolCall", "Turn"),
        *(
            "ConfigError",
            "DataError",
            "FingerprintMismatch",
            "RequestError",
            "RewardlineError",
            "ServiceUnavailable",
        ),
    }


@pytest.mark.slow
def test_the_command_loads_nothing_heavy():
    code = "import sys, rewardline.commands.main; print({'torch', 'fastapi', 'sympy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture
def sent():
    return []


@pytest.fixture
def watched(service, sent):
    """A client whose request bodies are kept in `sent`."""

    class Watching(httpx.HTTPTransport):
        def handle_request(self, request):
            sent.append(request.content)
            return super().handle_request(request)

    with Client(service.url, transport=Watching(), concurrency=2) as client:
        yield client


@pytest.mark.parametrize("container", [list, iter])
def test_a_groups_large_answer_travels_once(watched, sent, container):
    samples = [{"completion": str(at), "answer": ["x" * 2_000_000], "group": 1} for at in range(16)]
    assert watched.score(container(samples), ["obedient"]).scores == list(range(16))
    assert sum(map(len, sent)) < 2_100_000


def test_a_large_call_sends_only_what_its_rewards_read(watched, sent):
    samples = [{"completion": "4", "answer": 4, "token_ids": [123_456] * 10_000} for _ in range(100)]
    rewards = ["math", {"type": "length", "max_tokens": 10_000}]
    assert watched.score(samples, rewards).matrix == [[1, -1]] * 100
    assert sum(map(len, sent)) < 10_000
    details = watched.score(samples[:50], ["echo"]).results[-1].components["echo"].details
    assert details["left_out"] == "too large: token_ids"  # a plug-in is given them


def test_a_generator_is_read_only_as_fast_as_it_is_sent(watched, sent):
    def samples():
        for at in range(40):
            assert at - 3 * len(sent) < 12
            yield {"completion": "1", "info": {"padding": f"{at:1000000}"}, "group": at}

    assert watched.score(samples(), ["obedient"]).scores == [1] * 40


def test_a_generators_groups_stay_whole_for_a_group_reward(watched):
    samples = ({"completion": "1", "info": {"padding": f"{at:1000000}"}, "group": at % 2} for at in range(8))
    assert watched.score(samples, ["share_of_group"]).scores == [0.25] * 8


def test_no_request_waits_for_another_within_the_concurrency(service):
    with Client(service.url, batch_size=1, concurrency=12) as client:
        rewards = [{"type": "rendezvous", "size": 12}]
        assert client.score([{"completion": ""}] * 12, rewards).scores == [1] * 12


def test_a_reward_that_changes_during_a_call_is_an_error(score):
    fingerprints = iter("ab")

    def answer(_):
        result = {"score": 1, "status": "ok", "components": {}}
        return httpx.Response(200, json={"results": [result], "fingerprint": next(fingerprints)})

    with pytest.raises(FingerprintMismatch):
        score([{"completion": ""}] * 2, batch_size=1, meddle=answer)
