import os

import pytest

from tests.harness import serve
from tests.server.rewards.judge.stand_in import StandIn


@pytest.fixture(scope="session")
def server():
    with StandIn() as running:
        yield running


@pytest.fixture(scope="session")
def judge_service(server, tmp_path_factory):
    config = f"""
workers: 1
cache: false  # the tests ask one question many times, for different replies
rewards:
  judge: {{url: "{server.url}/v1", model: m, api_key_env: JUDGE_KEY, concurrency: 3}}
  rate_limited: {{type: judge, requests_per_minute: 600}}
"""
    with serve(tmp_path_factory.mktemp("judge"), config, env=os.environ | {"JUDGE_KEY": "sesame"}) as service:
        yield service


@pytest.fixture
def judge(server, judge_service):
    """Gives the samples' components. `reply` is the stand-in's, or a function from the prompt to it."""

    def ask(reply, *samples, type="judge", **params):
        server.reply = lambda request: reply(request.prompt) if callable(reply) else reply
        ask.seen = server.seen = []
        return judge_service.components({"type": type, **params}, *samples or ["x"])

    return ask
