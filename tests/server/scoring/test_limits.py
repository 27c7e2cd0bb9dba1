import asyncio
import gzip
import json
import resource
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from socket import create_connection
from types import SimpleNamespace

import pytest

from rewardline import Client, RequestError, Score
from rewardline_server.api import request
from rewardline_server.config import Limits
from rewardline_server.rewards.built_in import BuiltIn
from rewardline_server.runners.on_event_loop import RemoteCall, run_on_event_loop
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.scoring.quota import Quota
from rewardline_server.telemetry.metrics import Metrics
from tests.harness import serve, wait_until

BODY = json.dumps({"rewards": ["math"], "samples": [{"completion": "4", "answer": 4}]}).encode()


@pytest.mark.parametrize(
    ("encoding", "content", "expected"),
    [
        pytest.param("gzip", gzip.compress(BODY), 200, id="gzip"),
        pytest.param("GZIP", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]), 200, id="two members"),
        pytest.param("deflate", zlib.compress(BODY.ljust(1 << 20)), 200, id="just fits"),
        pytest.param("gzip", gzip.compress(BODY.ljust((1 << 20) + 1)), 413, id="too large once inflated"),
        pytest.param("gzip", gzip.compress(BODY)[:-4], 400, id="cut short"),
        pytest.param("gzip", BODY, 400, id="not gzip"),
        pytest.param("br", BODY, 415, id="unknown"),
    ],
)
def test_compressed_bodies(strict, encoding, content, expected):
    response = strict.http.post("/score", content=content, headers={"content-encoding": encoding})
    assert response.status_code == expected


def test_a_body_of_unstated_length_is_checked_while_it_is_read(strict):
    response = strict.http.post("/score", content=iter([b" " * 65_536] * 17 + [BODY]))
    assert (response.status_code, strict.metric("queued_bytes")) == (413, 0)


def test_depth_counts_nesting_and_not_brackets_in_text(strict, service):
    def status(target, depth):
        sample = {
            "completion": '\\"[[[[[[[[[{\\',
            "answer": json.loads("[" * (depth - 3) + "1" + "]" * (depth - 3)),
        }
        response = target.post(samples=[sample], rewards=["brevity"])
        return response.status_code, response.json().get("error", {}).get("code")

    assert [status(strict, 8), status(service, 200)] == [(200, None)] * 2
    assert status(strict, 9) == (422, "too_deep")


def test_samples_times_rewards_is_bounded(strict):
    rewards = [{"type": "sum", "rewards": ["math", "brevity", "format"]}]
    statuses = [strict.post(samples=[{"completion": ""}] * n, rewards=rewards).status_code for n in (66, 67)]
    assert statuses == [200, 413]


@pytest.mark.slow
def test_a_full_queue_refuses_its_own_reward_alone_and_callers_get_through_later(strict, calls):
    def queued():
        return strict.metric("queued_samples", reward="unsteady")

    with ThreadPoolExecutor(16) as threads, Client(strict.url, api_key="sesame") as client:
        held = [threads.submit(strict.scores, "unsteady", *[calls.held("1")] * 100) for _ in range(3)]
        wait_until(lambda: queued() == 300)
        refusal = strict.post(rewards=["unsteady"], samples=[calls.held("1")] * 100)
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
        # Large requests leave room for small ones.
        held += [threads.submit(strict.scores, "unsteady", calls.held("1")) for _ in range(10)]
        wait_until(lambda: queued() == 310)
        assert strict.http.post("/slime/unsteady", json={"response": "1"}).status_code == 429
        assert strict.scores("math", {"completion": "4", "answer": 4}) == [1]

        openrlhf = threads.submit(
            strict.http.post, "/openrlhf/unsteady?fallback=7", json={"query": ["Q"], "prompts": ["Q"]}
        )
        refused = strict.metric("requests_total", status="429")
        patient = threads.submit(client.score, [calls.sample("2")], ["unsteady"])
        wait_until(lambda: strict.metric("requests_total", status="429") > refused)
        calls.release()
        assert (patient.result().scores, openrlhf.result().status_code) == ([2], 200)
        assert sum(sum(each.result()) for each in held) == 310
    assert (queued(), strict.metric("queued_bytes")) == (0, 0)


def test_bodies_in_progress_are_bounded_and_freed_when_their_callers_leave(strict):
    head = (
        b"POST /score HTTP/1.1\r\nhost: x\r\nauthorization: Bearer sesame\r\ncontent-length: 1048576\r\n\r\n"
    )
    with ExitStack() as stack:
        for _ in range(3):
            connection = stack.enter_context(create_connection(("127.0.0.1", strict.http.base_url.port)))
            connection.sendall(head + b" " * 1_000_000)
        wait_until(lambda: strict.metric("queued_bytes") > 3_000_000)
        assert strict.http.post("/score", content=BODY.ljust(1_000_000)).status_code == 429
        assert strict.http.post("/score", content=BODY).status_code == 200
    wait_until(lambda: strict.metric("queued_bytes") == 0)


def test_a_body_that_stops_arriving_is_given_up(monkeypatch):
    monkeypatch.setattr(request, "STALL_SECONDS", 0)
    service, parts = (
        SimpleNamespace(bodies=Quota(1 << 20), limits=Limits(), metrics=Metrics()),
        asyncio.Queue(),
    )
    parts.put_nowait({"type": "http.request", "body": b"{", "more_body": True})
    scope = {"type": "http", "headers": [], "service": service, "log_fields": {}}

    async def read():
        with request.ServiceRequest(scope, parts.get, None) as opened:
            await opened.read()

    with pytest.raises(RequestError) as refusal:
        asyncio.run(read())
    assert (refusal.value.status, service.bodies.held()) == (408, 0)


def test_a_large_request_does_not_hold_up_a_small_one_at_a_remote_reward():
    order = []

    class Judge(BuiltIn):
        slots = asyncio.Semaphore(4)

        async def call_remote(self, samples, seconds):
            async with self.slots:
                await asyncio.sleep(0)
                order.append(samples[0].text)
                return [Score(1)]

    def score(text, count):
        groups = [[RawSample.of({"completion": text})]] * count
        call = RemoteCall("judge", "judge", "{}", groups, ["completion"], 1, use_cache=False)
        return run_on_event_loop(Judge(), call, lambda: None)

    async def run():
        await asyncio.gather(score("large", 2000), score("small", 1))

    asyncio.run(run())
    assert len(order) == 2001
    assert order.index("small") < 200


def test_a_request_of_any_size_fits_a_queue_that_is_half_full():
    room = Quota(100)
    assert all(room.try_acquire(1) for _ in range(50))
    assert (room.try_acquire(10**6), room.try_acquire(10**6), room.try_acquire(10**6, "another")) == (
        25,
        None,
        25,
    )


def gzipped(start, repeated, count, end):
    block = gzip.compress(repeated * (count // 100))
    return gzip.compress(start) + block * 100 + gzip.compress(end)


@pytest.mark.slow
def test_each_limit_refuses_within_two_gigabytes(tmp_path):
    sample = b'{"completion":""}'
    bodies = [
        ("/score", 413, gzipped(b'{"samples":[', sample + b",", 12_000_000, sample + b"]}")),
        ("/score", 413, gzipped(b'{"samples":[', b"{},", 80_000_000, b"{}]}")),
        ("/score", 413, gzipped(b'{"samples":[', b"1,", 40_000_000, b"1]}")),
        ("/score", 413, gzipped(b'{"samples":[],"context":{"a":[', b"[],", 30_000_000, b"[]]}}")),
        ("/score", 413, gzipped(b"", b" ", 300_000_000, b"")),
        ("/score", 422, gzipped(b'{"samples":[{"completion":"","id":[', b"[],", 30_000_000, b"[]]}]}")),
        ("/openrlhf/math", 413, gzipped(b'{"query":[', b"[],", 30_000_000, b"[]]}")),
    ]
    with serve(tmp_path, "default: [math]") as service:
        resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        for path, status, content in bodies:
            response = service.http.post(path, content=content, headers={"content-encoding": "gzip"})
            assert response.status_code == status, response.text
        assert service.scores("math", {"completion": "4", "answer": 4}) == [1]
