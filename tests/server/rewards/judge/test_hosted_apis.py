"""The replies that OpenAI, Azure and OpenRouter document. Waits are noted instead of slept."""

import asyncio
import logging
import uuid

import pytest

from rewardline import ConfigError, Sample
from rewardline_server.remote import http_client
from rewardline_server.remote.http_client import RemoteError
from rewardline_server.rewards.judge.reward import Judge
from tests.server.rewards.judge.stand_in import fails, says

RATE_LIMITED = fails(429, "Rate limit reached for requests", type="requests", code="rate_limit_exceeded")


@pytest.fixture
def waits(monkeypatch):
    noted, sleep = [], asyncio.sleep

    async def note(seconds):
        noted.append(seconds)
        await sleep(0)

    monkeypatch.setattr(http_client.asyncio, "sleep", note)
    return noted


@pytest.fixture
def ask(server, waits):
    """Scores `count` samples in turn with a new judge. `replies` is a function, or a list whose last repeats."""

    def ask(replies, url=None, count=1, **params):
        server.seen = []
        server.reply = (
            replies if callable(replies) else lambda _: replies[min(len(server.seen), len(replies)) - 1]
        )
        judge = Judge(url or f"{server.url}/{uuid.uuid4()}/v1", "m", **params)

        async def score():
            return [
                (await judge.call_remote([Sample(completion=f"x{n}")], 30))[0].value for n in range(count)
            ]

        return asyncio.run(score())

    return ask


def reasoning_model(request):
    if "max_tokens" in request.body:
        message = (
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
        return fails(400, message, param="max_tokens", code="unsupported_parameter")
    if request.body.get("temperature", 1) != 1:
        message = "Unsupported value: 'temperature' does not support 0 with this model."
        return fails(400, message, param="temperature", code="unsupported_value")
    return "Score: 7"


def test_openais_reasoning_models_refuse_each_parameter_only_once(ask, server):
    assert ask(reasoning_model, count=3, max_tokens=5000) == [7, 7, 7]
    assert len(server.seen) == 3 + 2
    assert server.seen[-1].body.keys() == {"model", "messages", "max_completion_tokens"}
    assert server.seen[-1].body["max_completion_tokens"] == 5000


def test_what_the_config_sets_is_never_dropped(ask, server):
    with pytest.raises(RemoteError, match="'temperature' does not support"):
        ask(reasoning_model, extra_body={"temperature": 0.5})
    by_hand = {"temperature": None, "max_tokens": None, "max_completion_tokens": 9}
    assert (ask(reasoning_model, extra_body=by_hand), len(server.seen)) == ([7], 1)


@pytest.mark.parametrize("path", ["", "/", "/chat/completions"])
def test_azures_url_keeps_its_query_and_its_key_has_its_own_header(ask, server, monkeypatch, path):
    monkeypatch.setenv("AZURE_KEY", "sesame")
    deployment = f"/openai/deployments/{uuid.uuid4()}"
    assert ask(["5"], f"{server.url}{deployment}{path}?api-version=2024-10-21", api_key_env="AZURE_KEY") == [
        5
    ]
    assert server.seen[0].path == f"{deployment}/chat/completions?api-version=2024-10-21"
    assert server.seen[0].headers["api-key"] == "sesame"


def provider_failed(**error):
    status, headers, body = says("Score: 9", "error")
    body["choices"][0] |= error
    return status, headers, body


@pytest.mark.parametrize(
    ("reply", "cause", "tries"),
    [
        (fails(200, "Provider returned error", code=502), "HTTP 502.*Provider returned error", 4),
        (fails(200, "Insufficient credits", code=402), "Insufficient credits", 1),
        (
            provider_failed(error={"code": "server_error", "message": "Provider disconnected"}),
            "disconnected",
            4,
        ),
        (provider_failed(), "ended with an error", 4),
        (says("Score: 9", "abort"), "aborted", 1),
        (says(None, "length"), "ran out of tokens.*still reasoning; raise max_tokens", 1),
        (says("", "length"), "ran out of tokens.*still reasoning", 1),
        (fails(400, "The response was filtered", code="content_filter"), "the judge refused", 1),
        (fails(429, "You exceeded your current quota", code="insufficient_quota"), "current quota", 1),
        ((503, {}, b""), "HTTP 503", 4),
        (None, "RemoteProtocolError", 4),
    ],
)
def test_a_failure_is_never_scored(ask, server, reply, cause, tries):
    with pytest.raises(RemoteError, match=cause):
        ask([reply])
    assert len(server.seen) == tries


def test_an_error_inside_a_200_is_tried_again(ask):
    assert ask([fails(200, "Rate limited", code=429), provider_failed(), "Score: 2"]) == [2]


def test_a_reply_in_parts_is_read_without_its_reasoning(ask):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Score: 1"}]}
    assert ask([says([thinking, {"type": "text", "text": "Score: 8"}])]) == [8]


def test_a_rate_limit_without_retry_after_is_waited_out(ask, waits):
    assert ask([*[RATE_LIMITED] * 6, "Score: 3"]) == [3]
    assert sum(waits) > 60
    with pytest.raises(RemoteError, match="HTTP 429"):
        ask([RATE_LIMITED])


def test_a_key_given_as_api_key_env_is_not_echoed():
    with pytest.raises(ConfigError, match="api_key_env") as raised:
        Judge("http://127.0.0.1/v1", "m", api_key_env="sk-sesame")
    assert "sesame" not in str(raised.value)


def test_credentials_in_the_url_reach_neither_a_reason_nor_the_log(ask, server, caplog):
    def quotes_the_request(request):
        return fails(404, f"Cannot POST {request.path} for me:hunter/2 ({request.headers['authorization']})")

    url = server.url.replace("//", "//me:hunter%2F2@") + "/v1?key=open%2Bsesame"
    with caplog.at_level(logging.INFO), pytest.raises(RemoteError, match="Cannot POST") as raised:
        ask(quotes_the_request, url)
    basic = server.seen[0].headers["authorization"].removeprefix("Basic ")
    for secret in ("hunter", "sesame", basic):
        assert secret not in f"{raised.value} {raised.value.text} {caplog.text}"
    with pytest.raises(ConfigError, match="not a valid URL") as raised:
        Judge("http://me:hunter/2@127.0.0.1/v1", "m")
    assert "hunter" not in str(raised.value)
