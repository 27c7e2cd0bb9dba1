"""inspect_ai's scorers and verifiers' rewards, served unchanged."""

import asyncio
from pathlib import Path

import pytest
import verifiers as vf

from tests.harness import serve
from tests.integrations.frameworks import hub_rewards

pytestmark = pytest.mark.integrations

TEXTS = ["<answer>4</answer>", "I say <answer>5</answer>", "4"]
SAMPLES = [
    {"prompt": "2+2?", "completion": text, "answer": "4", "group": 0, "info": {"price": 3}} for text in TEXTS
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    names = ["numeric", "brief", "vague", "tagged", "per_word", "shortest", "rubric", "both", "Doubled"]
    own = [f"{Path(hub_rewards.__file__)}:{name}" for name in names]
    plugins = [*own, "inspect_ai.scorer:includes", "inspect_ai.scorer:choice"]
    with serve(tmp_path_factory.mktemp("hubs"), f"workers: 1\nplugins: {plugins}") as service:
        yield service


def test_inspects_scorers(served):
    samples = [{"completion": text, "answer": 4} for text in ("It is 4.0", "<think>4</think>5")]
    assert served.scores(["numeric", "includes"], *samples) == [2, 0]
    texts = ("ANSWER: B", "ANSWER: A")
    choices = [{"completion": text, "answer": "B", "info": {"choices": ["3", "4"]}} for text in texts]
    assert served.scores("choice", *choices) == [1, 0]


def test_an_inspect_scorer_takes_parameters_and_explains_itself(served):
    sample = {"prompt": "2+2?", "completion": "It is 4", "answer": "4"}
    short, own_limit = served.components(
        {"type": "brief", "words": 2}, sample, sample | {"info": {"limit": 5}}
    )
    assert (short["score"], short["reason"], own_limit["score"]) == (0, "2+2?: 2 words", 1)


def test_a_rubric_gives_what_it_gives_at_home(served):
    row = {"prompt": "2+2?", "answer": "4", "info": {"price": 3}}
    states = [
        vf.State(input=row, completion=[vf.AssistantMessage(content=text)], trajectory=[]) for text in TEXTS
    ]
    asyncio.run(hub_rewards.both.score_group(states))
    assert served.scores("both", *SAMPLES) == pytest.approx([state["reward"] for state in states])
    assert served.scores({"type": "doubled", "times": 3}, *SAMPLES) == [3, 0, 0]


def test_verifiers_functions(served):
    assert served.scores("per_word", *SAMPLES) == [3, 1, 3]
    assert served.scores("tagged", *SAMPLES) == [0, 0, 1]  # with verifiers' default parser
    assert served.scores("shortest", *SAMPLES) == [0, 0, 1]


def test_what_the_frameworks_score_0_is_an_error(served):
    (raised,) = served.components("rubric", SAMPLES[0] | {"info": {}})
    (unknown,) = served.components("vague", SAMPLES[0])
    assert (raised["status"], "KeyError" in raised["reason"]) == ("error", True)
    assert (unknown["status"], "'maybe'" in unknown["reason"]) == ("error", True)
