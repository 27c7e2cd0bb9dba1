import pytest

from rewardline import InvalidTask, Sample
from rewardline_server.rewards.multiple_choice import multiple_choice

QUESTION = "Which is largest?\n(A) Mars\n(B) Jupiter\n(C) Venus\n(D) Both A and B\n(E) It cannot be known"


def score(completion, answer="B", prompt=QUESTION, **info):
    return multiple_choice(Sample(prompt=prompt, completion=completion, answer=answer, info=info)).value


@pytest.mark.parametrize(
    "completion",
    [
        "B",
        "(b)",
        "B. Jupiter",
        "Jupiter",
        r"A first guess is (A). \boxed{\text{B}}",
        "Not (A). The answer is **B**.",
        "The answer is B because it is a gas giant.",
        "Answer: option B",
        "I pick (B), the gas giant.",
        "I choose (B) because the others are not giants.",
        "The gas giant is largest.\n\n(B) Jupiter",
        "We have \\boxed{r_J > r_V}.\n\n**Answer: B**",
        r"The answer is (B), with $\boxed{r = 7 \times 10^7}$.",
        "\\boxed{B}\nSo the answer is not (A).",
        "Antwort: B",
        "Die richtige Antwort ist (B).",
        "La réponse correcte est B.",
        "La respuesta es B.",
        "Ответ: B",
        "木星最大，故选B。",
        "答案是Ｂ，因为木星最大。",
        "答えはBです。",
        "정답은 B입니다.",
        "الإجابة: B",
        "b. Jupiter",
        "The answer is (B. Jupiter).",
        "Answer - B",
        "Answer: A\n\nWait, on second thought B is correct.",
        "The answer is B; A and C are wrong.",
        "Not A, but B.",
        "A is wrong, so B.",
        "The answer is clearly B.",
        "The answer is B Jupiter.",
        "B\n\nJupiter is a gas giant, unlike (A).",
        "B. Jupiter\n\nExplanation: A) Mars is small. C) Venus is too.",
        "Answer: b) Jupiter",
        "I'd go with B, a planet of gas.",
        "B is the correct answer.",
        "The correct option is B.",
        "The answer is B. Jupiter",
        "The answer is B. Mars is much smaller.",
        "The answer is B. Option A is smaller.",
        "The answer is (B), since (A) is rocky.",
        "The answer is Jupiter (B).",
        "Answer: B\n\nA) Mars is rocky.\nC) Venus is too.",
        "(A) is wrong, and (C) is too small. It is B.",
        "(A) is rocky.\n(C) is too.\nTherefore, option B is correct.",
        "【解析】A 是岩质行星。\n【答案】B <eoa>",
        "【答案】: B选项",
        "选项A错误，所以选项B正确。",
    ],
)
def test_a_choice_is_found(completion):
    assert (score(completion), score(completion, "C")) == (1, 0)


@pytest.mark.parametrize(
    "completion",
    [
        "",
        "A planet as big as that is rare.",
        "Answer: A or B",
        "Answer: B or C",
        "Answer: B, C",
        "(A) (B) (C) (D)",
        "B) Jupiter\nC) Venus",
        r"\boxed{A} \boxed{B}",
        "\\boxed{A} \\boxed{C}\nAnswer: B",
        "\\boxed{B}\nAnswer: A",
        "<think>B",
        "I cannot tell whether (B) is right.",
        "I can't help with that. Option (B) mentions a planet.",
        "That needs more data. The text of (B) is about Jupiter.",
        "(B) names a planet, but I cannot answer this.",
        "Je ne sais pas si (B) convient.",
        "The answer is not (B).",
        "(B) is incorrect.",
        "Antwort: B oder A",
        "答案：B或A",
        "答案是B，也可能是A。",
        "不选B。",
        "The answer is B. Mars",
        "The answer is (B) Mars.",
        "The answer is B (Mars).",
        "Answer: B - Mars, the red planet",
        "Answer: B\nMars",
        "The answer is Mars (B).",
        "\\boxed{B} Mars",
        "\\boxed{\\text{B: Mars}}",
        "<answer>B. Mars</answer>",
        "b. Mars",
        "The answer is (B. Mars).",
        "The answer is B, which is Mars.",
        "The answer is Mars, option B.",
        "Answer: B\nA",
        "Answer: B/A",
        "A/B",
        "A, C or B",
        "A and B are correct",
        "A, but it could be B",
        "A is correct. B is correct.",
    ],
)
def test_hedges_and_mentions_choose_nothing(completion):
    assert (score(completion), score(completion, "A")) == (0, 0)


def test_an_options_own_words_are_no_hedge_or_refusal():
    assert score("(D) Both A and B", "D") == 1
    assert score("So I pick (E) It cannot be known.", "E") == 1


@pytest.mark.parametrize("completion", ["Answer: C and A", "答案：A、C", "答案是A和C。", "Antwort: A und C"])
def test_several_letters(completion):
    assert [score(completion, answer) for answer in ("AC", "A", "ABC")] == [1, 0, 0]


@pytest.mark.parametrize("key", ["choices", "options"])
@pytest.mark.parametrize(
    "options",
    [
        ["Mars", "Jupiter"],
        {"A": "Mars", "B": "Jupiter"},
        [{"A": "Mars", "B": None}, {"A": None, "B": "Jupiter"}],
        {"label": ["A", "B"], "text": ["Mars", "Jupiter"]},
    ],
)
def test_options_in_info(key, options):
    assert [score(letter, "Jupiter", prompt=None, **{key: options}) for letter in "AB"] == [0, 1]


def test_an_index_needs_to_say_where_it_starts():
    assert multiple_choice(Sample(completion="B", answer=1), first_index=0).value == 1
    with pytest.raises(InvalidTask, match="first_index"):
        score("B", 1)


@pytest.mark.parametrize("answer", [2, [2], 4])
def test_a_number_that_may_be_an_index_is_not_taken_for_an_options_text(answer):
    with pytest.raises(InvalidTask, match="first_index"):
        score("A", answer, choices=["2", "3", "4", "5"])


def test_a_number_that_can_be_no_index_is_an_options_text():
    assert [score(letter, 42, choices=["40", "42"]) for letter in "AB"] == [0, 1]


@pytest.mark.parametrize(
    "completion", ["So the answer is (K).", r"\boxed{K}", "k", "K. 11", "I pick K.", "11"]
)
def test_options_past_j(completion):
    prompt = "Which is eleven?\n" + "\n".join(
        f"{letter}. {at}" for at, letter in enumerate("ABCDEFGHIJKL", 1)
    )
    assert [score(completion, answer, prompt) for answer in ("K", "(K)", "L")] == [1, 1, 0]


def test_a_list_asks_for_all_of_its_letters_and_a_boolean_names_an_option():
    assert [score(each, ["A", "C"]) for each in ("Answer: C, A", "Answer: A")] == [1, 0]
    assert [score(letter, True, choices=["No", "Yes"]) for letter in "AB"] == [0, 1]


def test_nemo_gyms_strict_mode_wants_only_a_boxed_letter():
    completions = (r"\boxed{B}", r"\boxed{B: Jupiter}", "Answer: B")
    strict = {"grading_mode": "strict_single_letter_boxed"}
    assert [score(each, **strict) for each in completions] == [1, 0, 0]
    assert score("Answer: B", **strict, template_metadata={"output_regex": "Answer: (.)"}) == 1
