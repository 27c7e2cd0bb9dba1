"""With several processes, the service is still one service."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.harness import is_alive, run, serve, wait_until
from tests.server.raw_http import raw_post
from tests.server.rewards.judge.stand_in import StandIn

pytestmark = pytest.mark.slow

PLUGIN = """
import os, pathlib, time
from rewardline import reward

@reward
class Heavy:
    def __init__(self):
        with pathlib.Path(__file__).with_name("loads").open("a") as loads:
            loads.write("x")

    def __call__(self, sample):
        return 1

@reward
def gated(sample):
    pathlib.Path(sample.text + ".pid").write_text(str(os.getpid()))
    while not pathlib.Path(sample.text).exists():
        time.sleep(0.01)
    return 1
"""
CONFIG = """
processes: 2
plugins: [plugin.py]
rewards:
  judge: {url: "JUDGE", model: m, concurrency: 2}
"""


@pytest.fixture(scope="module")
def judge():
    with StandIn() as running:
        yield running


@pytest.fixture(scope="module")
def several(tmp_path_factory, judge):
    folder = tmp_path_factory.mktemp("several")
    (folder / "plugin.py").write_text(PLUGIN)
    with serve(folder, CONFIG.replace("JUDGE", judge.url)) as running:
        yield running


def on_new_connections(service, reward, count=24):
    """The kernel spreads these over the processes."""

    def post(number):
        body = {"rewards": [reward], "samples": [{"completion": str(number), "answer": number}]}
        return httpx.post(
            f"{service.url}/score", json=body, timeout=120, trust_env=False, verify=False
        ).json()

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(post, range(count)))


def children(service):
    """The HTTP processes, and the one that runs the rewards."""
    found = [each for each in psutil.Process(service.process.pid).children() if is_alive(each)]
    return [each for each in found if not each.children()], [each for each in found if each.children()]


def test_metrics_and_workers_are_those_of_the_whole_service(several):
    before = several.metric("components_total", reward="exact_match")
    answers = on_new_connections(several, "exact_match")
    assert [each["results"][0]["score"] for each in answers] == [1] * 24
    assert len({each["fingerprint"] for each in answers}) == 1
    assert several.metric("components_total", reward="exact_match") == before + 24
    assert (several.metric("queued_samples"), several.metric("queued_bytes")) == (0, 0)
    assert 1 <= several.metric("workers", reward="exact_match") <= max(2, psutil.cpu_count())


def test_a_judges_concurrency_is_for_the_whole_service(several, judge):
    running, peaks = [], []

    def reply(request):
        running.append(request)
        time.sleep(0.05)
        peaks.append(len(running))
        running.pop()
        return "Score: 5"

    judge.reply = reply
    answers = on_new_connections(several, "judge")
    assert [each["judge_usage"]["calls"] for each in answers] == [1] * 24
    assert max(peaks) <= 2
    assert several.metric("judge_tokens_total", kind="prompt") == 240


def test_a_second_service_cannot_join_the_port(several):
    done = run(
        "serve", several.log.with_name("service.yaml"), "--port", several.http.base_url.port, timeout=60
    )
    assert (done.returncode, "Address already in use" in done.stderr) == (1, True)


def test_a_call_is_ended_when_its_caller_leaves(several, tmp_path):
    pid = tmp_path / "gate.pid"
    with raw_post(several, {"rewards": ["gated"], "samples": [{"completion": str(tmp_path / "gate")}]}):
        wait_until(lambda: pid.exists() and pid.read_text())
        worker = psutil.Process(int(pid.read_text()))
    wait_until(lambda: not is_alive(worker), seconds=25)


def test_a_request_outlives_the_process_that_ran_its_reward(several, tmp_path):
    with ThreadPoolExecutor(1) as thread:
        scoring = thread.submit(several.scores, "gated", str(tmp_path / "gate"))
        wait_until((tmp_path / "gate.pid").exists)
        children(several)[1][0].kill()
        (tmp_path / "gate").touch()
        assert scoring.result() == [1]


def test_a_dead_process_is_replaced_with_the_plug_ins_of_start_up(several):
    expected = on_new_connections(several, "exact_match", 1)
    fingerprint = several.client.pin(["gated"]).fingerprint
    scored = several.metric("components_total")
    several.log.with_name("plugin.py").write_text(PLUGIN.replace("return 1", "return 2"))
    killed, _ = children(several)
    for process in killed:
        process.kill()
    wait_until(lambda: len({*children(several)[0]} - {*killed}) == 2)
    assert on_new_connections(several, "exact_match")[:1] == expected
    assert several.client.pin(["gated"]).fingerprint == fingerprint
    assert several.metric("components_total") == scored + 24


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_reward_is_loaded_once_and_the_processes_stop_together(tmp_path, how):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    config = "processes: 3\nplugins: [plugin.py]\nrewards: {hosted: {type: heavy}}"
    with serve(tmp_path, config) as service, ThreadPoolExecutor(1) as thread:
        assert service.http.get("/ready").status_code == 200
        assert (tmp_path / "loads").read_text() == "x"
        scoring = thread.submit(service.scores, "gated", str(tmp_path / "gate"))
        wait_until((tmp_path / "gate.pid").exists)
        processes = service.descendants()
        getattr(service.process, how)()
        (tmp_path / "gate").touch()
        if how == "terminate":  # accepted work is finished first
            assert (scoring.result(), service.process.wait(100)) == ([1], 0)
            assert "Traceback" not in service.log.read_text()
        wait_until(lambda: not any(map(is_alive, processes)))


def test_a_reward_that_cannot_be_created_stops_them_all(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN.replace("loads.write", "loads.missing"))
    (tmp_path / "bad.yaml").write_text("processes: 2\nplugins: [plugin.py]\nrewards: {hosted: {type: heavy}}")
    done = run("serve", tmp_path / "bad.yaml", "--port=0", timeout=120)
    assert (done.returncode, "rewards.hosted: 'heavy' cannot be created" in done.stderr) == (1, True)
    assert "Traceback" not in done.stderr
