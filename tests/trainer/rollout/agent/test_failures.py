"""How an agent's episode ends, and what the agent is not given."""

import asyncio
import json
import math
import os
import sys
import threading

import httpx
import psutil
import pytest
from anyio.from_thread import start_blocking_portal

from rewardline import ConfigError, RewardlineError
from rewardline_trainer import Outage
from rewardline_trainer.rollout.environments.agent.proxy import Proxy
from tests.harness import wait_until
from tests.trainer.rollout.agent.scripted import QUESTION, TOOLS, play, play_to_the_end

CLIENT = httpx.Client()
ASK = """
import json, os, subprocess, sys, time, urllib.request
url, headers = os.environ["ANTHROPIC_BASE_URL"] + "/v1/responses", {"x-api-key": os.environ["OPENAI_API_KEY"]}
urllib.request.urlopen(urllib.request.Request(url, b'{"input": "a"}', headers))
"""


def ask(base_url, api_key, timeout=30, **fields):
    body = {"messages": [QUESTION], **fields}
    return CLIENT.post(
        f"{base_url}/chat/completions", json=body, headers={"x-api-key": api_key}, timeout=timeout
    )


def command(source):
    return [sys.executable, "-I", "-S", "-c", source]


def raising(error):
    raise error


def wrapped_outage():
    raise RuntimeError("the tool failed") from ExceptionGroup("tools", [Outage("no database")])


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        (lambda: json.loads("{"), "JSONDecodeError"),
        (lambda: raising(ConnectionError("refused")), "refused"),
        (lambda: raising(asyncio.CancelledError()), "CancelledError"),
        (lambda: sys.exit(1), "SystemExit"),
        (lambda: math.nan, "not finite"),
        (lambda: 10**400, "not finite"),
        (lambda: threading.Event().wait(60), "no call for 2 s"),
    ],
)
def test_a_crash_after_the_policy_has_spoken_is_no_escape(end, cause):
    def solve(base_url, api_key, **_):
        ask(base_url, api_key)
        return end()

    played = play(solve, ["3"], timeout=2, default_reward=-1)
    assert (played.player.failure, played.player.activity.crashed) == (None, True)
    assert (played.sample.final_text, played.sample.info["total_reward"]) == ("3", -1)
    assert cause in played.sample.info["agent_error"]


@pytest.mark.parametrize(
    ("speaks", "end", "cause"),
    [
        (True, lambda: raising(Outage("no database")), "outage: no database"),
        (True, wrapped_outage, "outage: no database"),
        (False, lambda: 1 / 0, "before the policy had spoken: ZeroDivisionError"),
        (False, lambda: 1, "made no call"),
    ],
)
def test_an_outage_or_an_agent_that_never_calls_is_null(speaks, end, cause):
    def solve(base_url, api_key, **_):
        if speaks:
            ask(base_url, api_key)
        return end()

    player = play(solve, ["3"]).player
    assert cause in player.failure
    assert (player.activity.outage, player.activity.crashed) == (True, False)


def test_a_reply_that_outlasts_the_clients_time_out_is_no_escape():
    played = play(lambda base_url, api_key, **_: ask(base_url, api_key, timeout=0.5), ["3"], seconds=1.5)
    assert (played.player.activity.crashed, played.trained) == (True, ["3|"])


def test_waiting_for_the_policy_is_not_the_agents_time():
    played = play(
        lambda base_url, api_key, **_: ask(base_url, api_key).is_success, ["3"], seconds=2.5, timeout=2
    )
    assert (played.player.activity.crashed, played.sample.info) == (False, {"total_reward": 1})


def test_an_agent_that_ignores_its_limit_is_stopped():
    def solve(base_url, api_key, **_):
        while ask(base_url, api_key).status_code in (200, 400):
            pass

    played = play(solve, "abc", max_turns=2, timeout=1)
    assert (played.trained, played.player.activity.out_of_turns) == (["a|", "b|"], True)


@pytest.mark.parametrize(
    ("turn", "options", "message"),
    [
        (RewardlineError("vLLM is down"), {}, "vLLM is down"),
        ("3", {"template": "{% for m in messages %}{{ m.content }}{% endfor %}"}, "does not show `tools`"),
    ],
)
def test_the_trainers_own_faults_stop_the_run(turn, options, message):
    with pytest.raises(RewardlineError, match=message):
        play(lambda base_url, api_key, **_: ask(base_url, api_key, tools=TOOLS), [turn], **options)


@pytest.mark.parametrize(("code", "is_null"), [(1, False), (75, True)])
def test_a_commands_exit_code_tells_an_outage_from_a_crash(code, is_null):
    played = play(command(f"{ASK}print('why', file=sys.stderr); sys.exit({code})"), ["3"])
    assert (played.player.failure is not None) == is_null
    assert f"exit code {code}: why" in (played.player.failure or played.sample.info["agent_error"])


@pytest.mark.parametrize("seconds", [0, 60])
def test_a_commands_process_group_ends_with_its_episode(tmp_path, seconds):
    source = f"""
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open({str(tmp_path / "pid")!r}, "w").write(str(subprocess.Popen(["sleep", "60"]).pid))
{ASK}time.sleep({seconds})
"""
    assert play(command(source), ["3"], timeout=3).player.activity.crashed == bool(seconds)
    child = int((tmp_path / "pid").read_text())
    wait_until(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE)


def test_a_command_gets_the_row_but_no_key_of_the_trainers(tmp_path, monkeypatch):
    monkeypatch.setenv("REWARDLINE_API_KEY", "secret")
    source = f"{ASK}json.dump([json.load(sys.stdin), dict(os.environ)], open(sys.argv[1], 'w')); print(7)"
    played = play_to_the_end([*command(source), str(tmp_path / "seen")], ["3"])
    row, variables = json.loads((tmp_path / "seen").read_text())
    assert row == {"prompt": QUESTION["content"]}
    assert "secret" not in variables.values()
    assert variables["OPENAI_BASE_URL"] == variables["ANTHROPIC_BASE_URL"] + "/v1"
    assert (os.environ["REWARDLINE_API_KEY"], played.sample.info["total_reward"]) == ("secret", 0)


@pytest.mark.parametrize(
    ("columns", "source"),
    [
        ({"answer": "gold", "Solution": "so gold", "response": "gold"}, {}),
        ({"reward_model": {"ground_truth": "gold"}, "extra_info": {"answer": "gold"}}, {}),
        ({"test": "assert gold", "entry_point": "f", "canonical_solution": "gold"}, {}),
        ({"info": {"answer": "gold"}}, {}),
        ({"target": "gold"}, {"columns": {"answer": "target"}}),
        ({"meta": {"target": "gold"}}, {"columns": {"answer": "meta.target"}}),
        ({"tests": "gold"}, {"rewards": [{"type": "code", "answer_from": "info.tests"}]}),
    ],
)
def test_the_agent_never_gets_the_answer(columns, source, monkeypatch):
    monkeypatch.setenv("REWARDLINE_API_KEY", "gold")
    seen = {}
    play(
        lambda **row: seen.update(row, **os.environ),
        [],
        record={"prompt": "a", "level": 1} | columns,
        source=source,
    )
    assert (seen["prompt"], seen["level"]) == ("a", 1)
    assert "gold" not in json.dumps(seen)


def test_a_key_ends_with_its_episode():
    proxy = Proxy()
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(proxy.serving()):
        with proxy.session(recorder=None) as key:
            assert CLIENT.get(f"{proxy.base_url}/models", headers={"x-api-key": key}).status_code == 200
        assert ask(proxy.base_url, key).status_code == 401


def test_a_missing_program_is_refused_at_the_start():
    with pytest.raises(ConfigError, match="no program is named 'no-such-agent'"):
        play(["no-such-agent"], [])
