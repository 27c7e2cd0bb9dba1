"""OpenRLHF's own executor and a real tokenizer. A script stands in for vLLM."""

import asyncio
from types import SimpleNamespace

import pytest
from openrlhf.utils.agent import SingleTurnAgentExecutor

from tests.integrations import policy

pytestmark = pytest.mark.integrations

QUESTION = "Is 2+2 \\boxed{5}? Say what it is, in a few words."


@pytest.fixture
def execute(tokenizer):
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, tokenize=False
    )

    def run(route, reply, label, max_length=200, opening=""):
        async def generate(*_, **__):
            output = SimpleNamespace(
                token_ids=tokenizer.encode(reply + tokenizer.eos_token), finish_reason="stop"
            )
            return SimpleNamespace(outputs=[output])

        sampling, engine = SimpleNamespace(max_tokens=16, logprobs=None), SimpleNamespace(generate=generate)
        executor = SingleTurnAgentExecutor(route)
        return asyncio.run(executor.execute(prompt + opening, label, sampling, max_length, tokenizer, engine))

    return run


def test_the_reward_is_for_the_reply_and_not_the_prompt(url, execute):
    outputs = [execute(f"{url}/openrlhf/math", "It is 4.", label) for label in "45"]
    assert [(each["reward"], each["scores"]) for each in outputs] == [([1], [1]), ([0], [0])]


@pytest.mark.parametrize("max_length", [200, 36], ids=["whole prompt", "prompt cut from the left"])
def test_only_the_reply_is_graded(url, recorded, execute, max_length):
    execute(f"{url}/openrlhf/record", "It is 4.", "4", max_length)
    assert [(each["completion"], each["answer"]) for each in recorded()] == [("It is 4.", "4")]


def test_a_null_leaves_no_reward_unless_the_url_has_a_fallback(url, execute):
    assert execute(f"{url}/openrlhf/math", "4", None)["reward"] is None  # after its five tries
    assert execute(f"{url}/openrlhf/math?fallback=-1", "4", None)["reward"] == [-1]


def test_reasoning_that_the_prompt_opened_is_not_paid_unless_it_ends(url, execute):
    replies = policy.FINISHED, policy.CUT_OFF
    outputs = [execute(f"{url}/openrlhf/math", reply, "42", opening="<think>\n") for reply in replies]
    assert [each["reward"] for each in outputs] == [[1], [0]]


def test_an_outage_leaves_no_reward(outage, execute):
    assert execute(f"{outage['url']}/openrlhf/math?fallback=-1", "4", "4")["reward"] is None
