import pytest

from rewardline import InvalidTask, Sample
from rewardline_server.rewards.environment import environment
from rewardline_server.rewards.exact_match import exact_match
from rewardline_server.rewards.format import Format


@pytest.mark.parametrize(
    ("completion", "reason"),
    [
        ("<think>\nTwo cats.\nThree dogs.\n</think>\n<answer>5</answer>", "well formed"),
        ("<think>one</think>\n<think>two</think>\n<answer>8</answer>", "more than one <think> block"),
        ("<think>a</think><answer>8</answer></answer>", "more than one <answer> block"),
        ("<think>a</think><answer>8", "the <answer> block is not closed"),
        ("<answer>8</answer><think>a</think>", "the <answer> block is out of order, or inside another"),
        ("<think>a<answer>8</answer></think>", "the <answer> block is out of order, or inside another"),
        ("<think> </think><answer>8</answer>", "the <think> block is empty"),
        ("a</think><answer>8</answer>", "no <think> block"),
    ],
)
def test_format(completion, reason):
    score = Format()(Sample(completion=completion))
    assert (score.value, score.reason) == (float(reason == "well formed"), reason)


def test_format_gives_no_credit_for_the_prompt():
    prompt = r"Use <think>x</think><answer>y</answer> and \boxed{}. What is 5+6?"
    assert Format()(Sample(prompt=prompt, completion="I think it is eleven.")).value == 0


def test_format_with_a_template_that_opens_the_reasoning():
    completion = "a</think><answer>8</answer>"
    assert Format()(Sample(prompt="Q<|assistant|><think>\n", completion=completion)).value == 1
    assert Format(prompt_opens_think=True)(Sample(completion=completion)).value == 1


def test_format_can_forbid_text_outside():
    sample = Sample(completion="<plan>a</plan> and more")
    assert [Format(tags=("plan",), allow_outside=allowed)(sample).value for allowed in (True, False)] == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("completion", "answer", "params", "expected"),
    [
        (" New  York\n", "New York", {}, 1),
        ("<think>Rome?</think>So: <answer>Paris</answer>", "Paris", {}, 1),
        ("paris", "Paris", {}, 0),
        ("paris.", "Paris", {"ignore_case": True, "ignore_punctuation": True}, 1),
        ("Paris or Rome", "Paris", {}, 0),
        ("<answer>Rome</answer><answer>Paris</answer>", "Paris", {}, 0),
        ("7", {"any_of": [7, "seven"]}, {}, 1),
        ("7", "007", {}, 0),
    ],
)
def test_exact_match(completion, answer, params, expected):
    assert exact_match(Sample(completion=completion, answer=answer), **params).value == expected


def test_environment():
    assert environment(Sample(completion="", info={"total_reward": -0.5})).value == -0.5
    assert environment(Sample(completion="")).value is None
    for broken in ("1.0", float("nan")):
        with pytest.raises(InvalidTask):
            environment(Sample(completion="", info={"total_reward": broken}))
