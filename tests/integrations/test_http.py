"""Callers that use plain HTTP. slime is not on PyPI, so its side is the recorded contract."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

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
