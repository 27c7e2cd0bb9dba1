"""One sample cannot hurt another, and no worker outlives the service."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.harness import CONFIG, is_alive, serve, wait_until
from tests.server.raw_http import raw_post
from tests.server.slow_inputs import SLOW_MATH

pytestmark = pytest.mark.slow

CRASHES = {300: ("hoard", "memory limit"), 301: ("kill", "signal 9"), 700: ("segfault", "signal 11")}
HANGS = {100: ("loop", "time limit"), 999: ("sleep", "time limit")}


# Crashes get the full time limit, since filling memory can be slow on a busy machine.
@pytest.mark.parametrize(("faults", "timeout"), [(CRASHES, 30), (HANGS, 1)], ids=["crashes", "hangs"])
@pytest.mark.parametrize("shape", ["obedient", "obedient_batch", "obedient_async"])
def test_in_a_batch_of_1000_each_fault_costs_only_its_sample(service, shape, faults, timeout):
    samples = [{"completion": faults[at][0] if at in faults else str(at), "answer": at} for at in range(1000)]
    samples.append({"completion": r"\boxed{9^{9^{9^{9^{9}}}}}", "answer": 1})
    rewards = ["math", {"type": shape, "timeout": timeout, "on_error": "skip"}]
    with ThreadPoolExecutor(1) as thread:
        scoring = thread.submit(service.score, rewards, *samples)
        while not scoring.done():
            assert service.http.get("/health").status_code == 200
            with suppress(TimeoutError):
                scoring.result(0.1)
    *results, tower = scoring.result()
    assert (tower["components"]["math"]["score"], tower["components"]["math"]["status"]) == (0, "ok")
    for at, result in enumerate(results):
        component = result["components"][shape]
        if at in faults:
            assert (component["status"], faults[at][1] in component["reason"]) == ("error", True), component
        else:
            assert result["score"] == at + 1, result


def test_an_async_call_that_waits_too_long_is_cancelled(service):
    assert service.scores({"type": "obedient_async", "timeout": 0.5}, "wait") == [None]
    assert service.scores("obedient_async", "1") == [1]


def test_a_sample_whose_worker_dies_is_tried_once_more(service, tmp_path):
    log = tmp_path / "calls"
    assert service.scores("obedient", {"completion": "kill", "info": {"log": str(log)}}) == [None]
    assert len(set(log.read_text().split())) == len(log.read_text().split()) == 2


def test_a_verifiers_time_limit_blames_the_right_party(service):
    reward = {"type": "math", "timeout": 0.03}
    slow, gold, easy = service.components(
        reward,
        {"completion": SLOW_MATH, "answer": "2x"},
        {"completion": "1", "answer": SLOW_MATH},
        {"completion": "1", "answer": "1"},
    )
    assert (slow["status"], slow["score"], "time limit" in slow["reason"]) == ("ok", 0, True)
    assert (gold["status"], "time limit" in gold["reason"]) == ("invalid", True)
    assert easy["score"] == 1


def test_a_verifiers_limit_counts_cpu_time_not_waiting(service):
    service.score("math", {"completion": "1", "answer": "1"})
    workers = service.descendants()
    with ThreadPoolExecutor(1) as thread:
        for worker in workers:
            worker.suspend()
        try:
            scoring = thread.submit(
                service.scores, {"type": "math", "timeout": 0.2}, {"completion": "2", "answer": "2"}
            )
            with pytest.raises(TimeoutError):
                scoring.result(1)
        finally:
            for worker in workers:
                worker.resume()
        assert scoring.result() == [1]


def test_work_for_a_caller_that_left_is_dropped(service, tmp_path):
    log = tmp_path / "calls"
    body = {"rewards": ["obedient"], "samples": [{"completion": "sleep", "info": {"log": str(log)}}] * 100}
    with raw_post(service, body):
        wait_until(log.exists)
    assert service.scores("obedient", *["1"] * 100) == [1] * 100
    assert len(log.read_text().split()) < 10


def test_the_service_recovers_when_all_its_processes_are_killed(tmp_path):
    with serve(tmp_path, CONFIG) as service:
        for process in service.descendants():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert service.scores(["math", "mine"], {"completion": "4", "answer": 4}) == [3]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_service(tmp_path, how):
    log = tmp_path / "calls"
    with serve(tmp_path, CONFIG) as service, ThreadPoolExecutor(1) as thread:
        sample = {"completion": "loop", "info": {"log": str(log)}}
        scoring = thread.submit(service.score, {"type": "obedient", "timeout": 2}, sample)
        wait_until(log.exists)
        processes = service.descendants()
        service.process.send_signal(how)
        if how == signal.SIGTERM:  # accepted work is finished first
            assert scoring.result()[0]["status"] == "error"
            assert service.process.wait() == 0
        wait_until(lambda: not any(map(is_alive, processes)))


def test_a_run_that_nobody_waits_for_is_ended(service, tmp_path):
    log = tmp_path / "calls"
    body = {"rewards": ["obedient"], "samples": [{"completion": "sleep", "info": {"log": str(log)}}]}
    restarts = service.metric("worker_restarts_total")
    with raw_post(service, body):
        wait_until(lambda: log.exists() and log.read_text())
        worker = psutil.Process(int(log.read_text()))
    wait_until(lambda: not is_alive(worker))
    assert service.scores("obedient", "1") == [1]
    assert service.metric("worker_restarts_total") == restarts  # its time limit would have counted as one


def test_a_worker_that_has_leaked_its_descriptors_is_replaced(service):
    assert service.scores("leaky", *["x"] * 20) == [1] * 20


def test_a_group_with_a_bad_answer_is_blamed_once(service):
    restarts = service.metric("worker_restarts_total", reward="math")
    samples = [{"completion": str(index), "answer": SLOW_MATH, "num_tokens": index} for index in range(4)]
    assert {each["status"] for each in service.score({"type": "math", "timeout": 0.03}, *samples)} == {
        "invalid"
    }
    assert service.metric("worker_restarts_total", reward="math") == restarts + 4 + 1


FLAKY_START = """
import pathlib, time, rewardline

fail_once = pathlib.Path(__file__).with_name("fail_once")
if fail_once.exists():
    fail_once.unlink()
    raise OSError("not this time")

@rewardline.reward
def waits(sample):
    while not pathlib.Path(sample.text).exists():
        time.sleep(0.01)
    return 1
"""


def test_a_pool_grows_after_a_failed_start_and_shrinks_when_idle(tmp_path):
    (tmp_path / "flaky.py").write_text(FLAKY_START)
    gate, config = tmp_path / "gate", "plugins: [flaky.py]\ndefault: [waits]\nworkers: 4\nidle_seconds: 0.5"
    with serve(tmp_path, config) as service, ThreadPoolExecutor(1) as thread:
        (tmp_path / "fail_once").touch()
        scoring = thread.submit(service.scores, "waits", *[str(gate)] * 4)
        try:
            wait_until(lambda: service.metric("workers", reward="waits") == 4)
        finally:
            gate.touch()
        assert (scoring.result(), "not this time" in service.log.read_text()) == ([1] * 4, True)
        wait_until(lambda: service.metric("workers", reward="waits") == 1)


def test_sigterm_does_not_wait_for_a_caller_that_does_not_read(tmp_path):
    samples = [{"completion": "", "shared": {"answer": "long"}}] * 400
    body = {"rewards": ["echo"], "samples": samples, "shared": {"long": "x" * 60_000}}
    with serve(tmp_path, CONFIG) as service, raw_post(service, body):
        wait_until(lambda: service.metric("requests_total", route="/score", status="200"))
        service.process.terminate()
        assert service.process.wait(100) == 0
