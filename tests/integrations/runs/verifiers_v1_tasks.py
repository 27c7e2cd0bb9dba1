"""A taskset of verifiers 0.4 that takes its reward from the service at `REWARD_URL`, and a harness for it."""

import os
import sys

import verifiers.v1 as vf

from rewardline.integrations.verifiers_v1 import Reward

__all__ = ["OneTurn", "Questions"]

reward = Reward(["math"], url=os.environ["REWARD_URL"])

ASK = """
import json, sys, urllib.request
endpoint, key, prompt = sys.argv[1:]
body = json.dumps({"model": "policy", "messages": [{"role": "user", "content": prompt}]}).encode()
headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
urllib.request.urlopen(urllib.request.Request(f"{endpoint}/chat/completions", body, headers)).read()
"""


class Question(vf.TaskData):
    answer: str | None


class Arithmetic(vf.Task[Question]):
    @vf.reward
    async def checked(self, trace):
        return await reward(trace)


class Questions(vf.Taskset[Arithmetic, vf.TasksetConfig]):
    def load(self):
        for prompt, answer in [("Finish.", "42"), ("Ramble.", "42"), ("Finish.", None)]:
            yield Arithmetic(Question(prompt=prompt, answer=answer))


class OneTurn(vf.Harness[vf.HarnessConfig]):
    """Asks once. The built-in harnesses download their programs' packages when they start."""

    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data):
        return await runtime.run_program([sys.executable, "-I", "-c", ASK, endpoint, secret, data.prompt], {})
