"""Slow programs cost neither their batch nor other callers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rewardline import Client, ServiceUnavailable
from tests.harness import CONFIG, serve, wait_until
from tests.server.raw_http import raw_post

pytestmark = pytest.mark.slow

SLEEPS, SPINS, RIGHT = "import time\ntime.sleep(1000)", "while True: pass", "print(input())"
TESTS = {"inputs": ["1"] * 3, "outputs": ["1"] * 3}


def program(source):
    return {"completion": source, "answer": TESTS}


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    config = f"{CONFIG}  code: {{time_limit: 200, total_time_limit: 200}}\n".replace(
        "limits: {", "limits: {queue: 8, "
    )
    with serve(tmp_path_factory.mktemp("programs"), config) as running:
        yield running


def test_spinning_programs_leave_a_place_for_another_caller(runner):
    with raw_post(runner, {"rewards": ["code"], "samples": [program(SPINS)] * 10}):
        wait_until(lambda: runner.metric("workers", reward="code") >= 2)
        assert runner.scores("code", program(RIGHT)) == [1]
        assert (runner.metric("queued_samples"), runner.metric("workers", reward="code") <= 4) == (10, True)
    wait_until(lambda: runner.metric("queued_samples") == 0)


def test_sleeping_programs_do_not_hold_the_cores(runner):
    samples = [program(SLEEPS)] * 6
    with raw_post(runner, {"rewards": ["code"], "samples": samples}):
        wait_until(lambda: runner.metric("workers", reward="code") >= 6)


def test_a_client_waits_for_a_service_that_makes_progress(runner):
    """The batch takes longer than the client's timeout, and so does the wait for room in the queue."""
    samples = [{"completion": "0.2"}] * 14
    runner.scores("naps", "0", "0")
    with Client(runner.url, timeout=2, retry_seconds=2) as client, ThreadPoolExecutor(4) as threads:
        calls = [threads.submit(client.score, samples, ["naps"]) for _ in range(4)]
        assert [call.result().scores for call in calls] == [[1] * 14] * 4
    assert runner.metric("requests_total", status="429") > 0


def test_a_client_gives_up_on_a_service_that_makes_none(runner):
    with Client(runner.url, timeout=0.5) as client, pytest.raises(ServiceUnavailable, match="ReadTimeout"):
        client.score([{"completion": "25"}], ["naps"])
