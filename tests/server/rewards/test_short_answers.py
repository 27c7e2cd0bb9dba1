import pytest

from rewardline import InvalidTask, Sample
from rewardline_server.rewards.exact_match import exact_match
from rewardline_server.rewards.f1 import f1

LENIENT = {"ignore_case": True, "ignore_punctuation": True, "ignore_articles": True}


@pytest.mark.parametrize(
    ("completion", "answer", "params", "expected"),
    [
        (" New  York\n", "New York", {}, 1),
        ("<think>Rome?</think>So: <answer>Paris</answer>", "Paris", {}, 1),
        ("paris", "Paris", {}, 0),
        ("paris.", "Paris", LENIENT, 1),
        ("Paris or Rome", "Paris", {}, 0),
        ("<answer>Rome</answer><answer>Paris</answer>", "Paris", {}, 0),
        ("7", {"any_of": [7, "seven"]}, {}, 1),
        ("Oslo", {"target": ["Christiania", "Oslo"]}, {}, 1),
        ("<answer>the oslo.</answer>", {"target": ["Oslo"]}, {}, 1),
        ("oslo", '{"golden_answers": ["Oslo"]}', {}, 1),
        ("5 million", {"target": ["$5 million"]}, {}, 1),
        ("oslo", {"target": ["Oslo"]}, {"ignore_case": False}, 0),
        ("oslo", {"any_of": ["Oslo"]}, {}, 0),
        ("The answer is John F. Kennedy. He won in 1960.", "John F. Kennedy", {}, 1),
        ("The answer is J. K. Rowling.", "J. K. Rowling", {}, 1),
        ("The answer is St. Louis.", "St. Louis", {}, 1),
        ("The answer is Washington, D.C.", "Washington, D.C.", {}, 1),
        ("The answer is Washington, D.C.", "Washington", {}, 0),
        ("The answer is not guilty.", "not guilty", {}, 1),
        ("The answer is not guilty.", "guilty", {}, 0),
        ("The answer is blowing in the wind", "The answer is blowing in the wind", {}, 1),
        (r"\boxed{\text{AT\&T}}", "AT&T", {}, 1),
        ("Answer:\n1 2\n3 4", "1 2\n3 4", {}, 1),
        ("Answer: yes", True, {}, 1),
        ("Answer: yes", False, {}, 0),
        ("7", "007", {}, 0),
        ("The Hague", "Hague", {}, 0),
        ("The Hague", "Hague", {"ignore_articles": True}, 1),
        ("the", "a", LENIENT, 0),
        ("1,000.", "1000", LENIENT, 1),
        ("B-52", "B52", LENIENT, 1),
        ("1998–99", "1998-99", LENIENT, 1),
    ],
)
def test_exact_match(completion, answer, params, expected):
    assert exact_match(Sample(completion=completion, answer=answer), **params).value == expected


@pytest.mark.parametrize("completion", ["-3.5", "3.5", "-35", "(-35)", ".35", "3/5", "3:5", "3-5", "3,5"])
def test_a_numbers_punctuation_is_never_ignored(completion):
    sample = Sample(completion=completion, answer="35")
    assert (exact_match(sample, **LENIENT).value, f1(sample).value) == (0, 0)


@pytest.mark.parametrize(
    ("completion", "answer", "expected"),
    [
        ("The Eiffel Tower!", "eiffel tower", 1),
        ("tower tower in Paris", {"any_of": ["Eiffel Tower", "London"]}, 1 / 3),
        ("yes it is", "yes", 0.5),
        ("yes it is", {"target": ["yes"]}, 0),
        ("北京市", "北京", 0.8),
    ],
)
def test_f1(completion, answer, expected):
    assert f1(Sample(completion=completion, answer=answer)).value == pytest.approx(expected)


@pytest.mark.parametrize("reward", [exact_match, f1])
@pytest.mark.parametrize("answer", [["Oslo", "Rome"], {"city": "Oslo"}, {"target": ["Oslo"], "all": True}])
def test_an_answer_of_doubtful_meaning_is_invalid(reward, answer):
    with pytest.raises(InvalidTask):
        reward(Sample(completion="Oslo", answer=answer))
