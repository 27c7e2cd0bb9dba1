"""Callers that use plain HTTP. slime is not on PyPI, so its side is the recorded contract."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import aiohttp
import httpx
import pytest

from rewardline import Client
from tests.integrations import policy
from tests.server.api.gym_rollouts import message, rollout

EXAMPLE = Path(__file__).parents[2] / "examples/multi_turn_environment.py"


def test_the_multi_turn_environment(url):
    # Without site-packages: the example needs nothing of Rewardline's.
    output = subprocess.run(
        [sys.executable, "-I", "-S", EXAMPLE, url], capture_output=True, text=True, check=True
    )
    assert list(map(json.loads, output.stdout.splitlines())) == [
        {"player": "bisect", "score": 0.8, "environment": 0.6, "regex": 1.0},
        {"player": "count", "score": 0.2, "environment": 0.0, "regex": 1.0},
        {"player": "chatter", "score": 0.0, "environment": 0.0, "regex": 0.0},
    ]


def as_slime(url, **body):
    """One POST for each sample; any error status is an error, and the whole JSON body is the reward."""

    async def post():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            return await (await session.post(url, json=body)).json()

    return asyncio.run(post())


@pytest.mark.parametrize("prompt", ["What is 2+2?", [{"role": "user", "content": "What is 2+2?"}]])
def test_slime_gets_a_bare_number(url, prompt):
    sample = {"prompt": prompt, "response": "It is 4.<|im_end|>"}
    assert [as_slime(f"{url}/slime/math", **sample, label=label) for label in "45"] == [1, 0]


def test_slime_gets_an_error_for_a_null_unless_the_url_has_a_fallback(url):
    sample = {"prompt": "p", "response": "4", "label": None}
    with pytest.raises(aiohttp.ClientResponseError):
        as_slime(f"{url}/slime/math", **sample)
    assert as_slime(f"{url}/slime/math?fallback=-1", **sample) == -1


def test_slime_is_not_paid_for_reasoning_that_the_prompt_opened_and_that_never_ends(url):
    sample = {"prompt": "What is 6*7?<|im_end|>\n<|im_start|>assistant\n<think>\n", "label": "42"}
    assert [as_slime(f"{url}/slime/math", **sample, response=text) for text in policy.REPLIES.values()] == [
        1,
        0,
    ]


BODIES = {
    "slime/math": {"prompt": "p", "response": "4", "label": "4"},
    "openrlhf/math": {"query": ["p 4"], "prompts": ["p"], "labels": ["4"]},
    "verify": rollout(message("It is 72.")),
}


@pytest.mark.parametrize("route", BODIES)
def test_a_url_can_pin_the_fingerprint(url, route):
    with Client(url) as client, httpx.Client(base_url=url, trust_env=False) as http:
        fingerprints = [client.pin([reward]).fingerprint for reward in ("math", "format")]
        replies = [
            http.post(route, json=BODIES[route], params={"fingerprint": each}) for each in fingerprints
        ]
    assert [reply.status_code for reply in replies] == [200, 409]


@pytest.mark.parametrize("route", ["slime", "openrlhf"])
def test_a_url_cannot_name_a_group_reward(url, route):
    reply = httpx.post(f"{url}/{route}/share_of_group", json=BODIES[f"{route}/math"], trust_env=False)
    assert (reply.status_code, "whole groups" in reply.text) == (422, True)
