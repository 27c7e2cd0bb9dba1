"""What the one finder does for every reward that grades an answer."""

import pytest

from rewardline import Sample
from rewardline_server.rewards.exact_match import exact_match
from rewardline_server.rewards.f1 import f1
from rewardline_server.rewards.math.reward import Math
from rewardline_server.rewards.multiple_choice import multiple_choice

PLANETS = "Which is largest?\nA. Mars\nB. Venus\nC. Jupiter\nD. Earth"
TASKS = {
    "math": (Math(), None, "63", "68"),
    "multiple_choice": (multiple_choice, PLANETS, "C", "B"),
    "exact_match": (exact_match, None, "Canberra", "Sydney"),
    "f1": (f1, None, "Blue Nile", "Congo"),
}


def lines(text):
    return text.strip().split("\n")


# In each, @ is the answer and # is another value. ⏎ is a line break.
GIVEN = lines(r"""
So it is \boxed{@}.
$\boxed{\text{@}}$
Some thought.⏎Answer: @
Some thought.⏎⏎**Final Answer:** @
**Final Answer**⏎@
The answer is @.
The answer is **@**.
The correct answer is: @
Some thought.⏎§ @
{"answer": "@"}
<ANSWER>@</ANSWER>
<final_answer>@</final_answer>
<answer>\boxed{@}</answer>
@</answer>
Überlegung.⏎Antwort: @
Die richtige Antwort ist @.
Réponse : @
La respuesta es @.
Рассуждение.⏎Ответ: @
【解析】略⏎【答案】@
所以答案是@。
答え：@
정답: @
Đáp án: @
I must reply inside <answer></answer> tags.⏎<answer>@</answer>
I will use <answer> tags.⏎<answer>@</answer>
It goes between <answer> and </answer>: <answer>@</answer>
The form is <answer>...</answer>, so <answer>@</answer>
<answer>@</answer>⏎I have put it in <answer></answer> tags.
<answer>@</answer>⏎It is inside the <answer> tag.
I will put it in \boxed{}. The answer is @.
\boxed{@}⏎I have put it in \boxed{}, as asked.
\boxed{@}, using \boxed notation.
The format is \boxed{answer}.⏎Answer: @
Answer: @⏎I ended with "Answer:", as asked.
The answer is #. No wait, that is wrong. It is @.
The answer is #. Actually no, it is @.
The answer is #. Actually, it's @.
The answer is #, no wait, @.
The answer is #. Sorry, I mean @.
Answer: #⏎Correction: @
\boxed{#}. Hmm, that can't be right. The answer is @.
\boxed{#}⏎⏎I made a mistake. It should be @.
<answer>#</answer> Wait, that's wrong. <answer>@</answer>
答案是#。不对，应该是@。
Antwort: #. Nein, es ist @.
\boxed{#} 不对，是 \boxed{@}
The answer is not # but @.
The answer is not #, it is @.
The answer is not #. It is @.
It is not \boxed{#} but \boxed{@}.
It is \boxed{@}, not \boxed{#}.
It cannot be \boxed{#}, so it is @.
The answer is @, not #.
The answer is @. The answer is not #.
The answer is @. It cannot be \boxed{#}.
One might think the answer is #, but it is @.
The answer is @. A common wrong answer is #.
The answer is @. If the answer is #, nothing fits.
I am not sure, but the answer is @.
I think the answer is @.
There is no doubt that the answer is @.
Is it \boxed{@}? Yes.
The answer is @. Wait, let me check. Yes, that is right.
The answer is @. Wait, no, that is right.
The answer is @. Let me verify the answer: it fits.
The answer is @. The answer is correct.
The answer is @. Could it be #? No, that is wrong.
The answer is @. Many say #, but that is wrong.
The answer is @. No other value fits.
The answer is @. I made a mistake earlier, sorry.
The answer is @. Actually, it is easy to see why.
The answer is @. # is wrong.
**Answer**⏎@
\boxed{@}. Could it be \boxed{#}? No.
The answer is #. No wait, it is @. That is right.
Answer: ~~#~~ @
The answer is #. Wait, I forgot a case. So it is @.
The answer is #. Hmm, actually I think it's @.
<answer>#. No wait, it is @.</answer>
\boxed{@}⏎No, nothing else fits.
It cannot be anything but \boxed{@}.
\boxed{@} rather than \boxed{#}
The answer is #. Or rather, @.
The answer is #. Let me correct that: @.
Answer: #⏎I change my answer to @.
What does not fit is \boxed{@}.
A common mistake is to answer #. The answer is @.
My first guess was \boxed{#}, which turned out to be wrong. It is @.
The answer is @. Wait, that's wrong? No, it is right.
The answer is @. No, that is wrong. It is @.
\boxed{@}⏎If there were 10, the answer would be #.
<answer>@</answer>⏎The answer is in the tags.
\boxed{@}⏎The answer is based on the table.
So one would expect \boxed{@}.
<answer>@</answer>⏎I hope the answer is helpful.
Use `<answer>` and `</answer>`.⏎<answer>@</answer>
The answer is @ and not #.
The answer is @ (not #).
The answer is most likely @.
The answer is @, since # is impossible.
I got #, which is impossible. The answer is @.
The answer is @. Anything else is impossible.
The answer is @. Correct me if I'm wrong.
It cannot be anything but \boxed{@}.
""")

NOT_GIVEN = lines(r"""
It cannot be \boxed{@}.
It can't possibly be $\boxed{@}$, since @ is odd.
It is not⏎\[⏎\boxed{@}⏎\]
It is neither \boxed{#} nor \boxed{@}.
It is not \boxed{#} or \boxed{@}.
It is not <answer>@</answer>.
It is not @.
It isn't **@**.
The answer is not @.
The answer is definitely not @.
I don't think the answer is @.
It would be wrong to say that the answer is @.
We can rule out \boxed{@}.
\boxed{@} is wrong.
\boxed{@} is not the answer.
A common wrong answer is @.
I cannot tell whether it is @.
I cannot tell whether the answer is @.
I am not sure that it is \boxed{@}.
I don't know if the answer is @.
I doubt that the answer is @.
The answer is #. No wait, it is @. No, that is wrong.
@ is not the answer.
The answer is anything but @.
It is impossible that the answer is \boxed{@}.
I refuse to say that the answer is @.
The answer is @. Not really.
It is not clear that the answer is @.
\boxed{@} (this is wrong)
\boxed{@} doesn't work.
The answer is @. Wait, that doesn't add up.
The answer is @. The correct value is #.
Maybe it's \boxed{@}.
Is it \boxed{@}?
Suppose the answer is @.
The answer is @. No wait, that is wrong. It is #.
The answer is @. No wait, that is wrong.
The answer is @. Actually no, it is #.
The answer is @. Actually, #.
The answer is @, which is wrong.
The answer is @. Scratch that.
The answer is @. I take that back.
The answer is @. Hmm, it is not @.
The answer is @. On second thought, it is #.
The answer is @. Let me check. That is incorrect.
The answer is @. Or maybe #.
The answer is @. It could also be #.
\boxed{@}. Wait, no, let me
\boxed{@}⏎Oops, I mean #.
\boxed{@}. No. It is #.
\boxed{@}. Hmm, it cannot be \boxed{@}.
\boxed{@} or #
# or \boxed{@}
\boxed{#} or maybe \boxed{@}
\boxed{@}⏎Answer: #
<answer>@</answer> Actually, the answer is #.
<answer>@</answer> That is wrong.
<answer>#</answer><answer>@</answer>
<answer>@</answer> <answer></answer>
<answer>@
答案不是@。
不可能是\boxed{@}。
答案是@。不对，应该是#。
Die Antwort ist nicht @.
Es ist nicht \boxed{@}.
No puede ser \boxed{@}.
Ce n'est pas \boxed{@}.
Ответ: @. Нет, это неверно.
A common mistake is to answer @.
A typical error is to get \boxed{@}.
The naive answer is @.
I mistakenly got \boxed{@}.
I got \boxed{@} (wrong).
My first guess was @, which turned out to be wrong.
\boxed{@} turned out to be wrong.
The answer is @. No, that is wrong, since @ is odd.
The answer is less than \boxed{@}.
The answer is different from @.
The answer is by no means @.
Nothing shows that the answer is @.
<answer>@</answer>⏎So the answer is #.
<answer>@. No wait, it is #.</answer>
The answer is @, which is absurd.
We get \boxed{@}, a contradiction.
We get \boxed{@}, but that is impossible.
It is nowhere near \boxed{@}.
We must exclude \boxed{@}.
\boxed{@} can be ruled out.
\boxed{@} is a distractor.
Let's try \boxed{@}. That fails.
Not the answer: @
I cannot prove that the answer is @.
It is unknown whether the answer is @.
Some claim the answer is @, but they are wrong.
The answer is @. Wrong!
The answer is @. That is not true at all.
\boxed{@} is impossible here.
The answer is @. Actually, I don't know.
The answer is @. Ignore my previous answer.
The answer is @. Rechecking, I get #.
The answer is @. Let me reconsider: it should be #.
""")


def scores(task, template):
    """The scores where the gold answer is the template's @, and where it is its #."""
    reward, prompt, answer, other = TASKS[task]
    completion = template.replace("#", other).replace("@", answer).replace("⏎", "\n").replace("§", "####")
    return [
        reward(Sample(prompt=prompt, completion=completion, answer=gold)).value for gold in (answer, other)
    ]


@pytest.mark.parametrize("task", TASKS)
def test_an_answer_that_is_given_is_paid(task):
    assert [template for template in GIVEN if scores(task, template) != [1, 0]] == []


@pytest.mark.parametrize("task", TASKS)
def test_an_answer_that_is_negated_doubted_taken_back_or_hedged_is_not(task):
    assert [template for template in NOT_GIVEN if scores(task, template)[0] != 0] == []


@pytest.mark.parametrize("task", TASKS)
def test_the_prompt_may_open_the_box(task):
    reward, prompt, answer, _ = TASKS[task]
    sample = Sample(prompt=f"{prompt}\nSo it is \\boxed{{", completion=f"{answer}}}.", answer=answer)
    assert reward(sample).value == 1


@pytest.mark.parametrize("task", TASKS)
def test_a_turn_that_may_be_all_reasoning_says_so(task):
    reward, _, answer, _ = TASKS[task]
    sample = Sample(
        completion=rf"That gives \boxed{{{answer}}}. Let me", answer=answer, finish_reason="length"
    )
    assert reward(sample).value == 0
    assert "reasoning_opened" in reward(sample).reason
    assert reward(sample.model_copy(update={"reasoning_opened": False})).value == 1


def test_a_question_may_ask_for_what_is_wrong_or_cannot_be():
    impossible = Sample(prompt="Which cannot be the sum?", completion=r"It cannot be \boxed{63}.", answer=63)
    assert Math()(impossible).value == 1
    for prompt, completion in [
        ("What is excluded from the domain?", r"So \boxed{63} is excluded."),
        ("How many do we discard?", r"We discard \boxed{63}."),
    ]:
        assert Math()(Sample(prompt=prompt, completion=completion, answer=63)).value == 1
    for completion in ("(C) is incorrect.", "The answer is C. That is false, as Jupiter has rings."):
        false = Sample(prompt=PLANETS.replace("is largest", "is NOT true"), completion=completion, answer="C")
        assert multiple_choice(false).value == 1


@pytest.mark.parametrize("task", ["math", "multiple_choice"])
def test_two_bare_values_are_a_hedge(task):
    hedges = [
        "# or @",
        "# (or @)",
        "# oder @",
        "#或@",
        "Answer: @ or possibly #",
        "Either # or @ is correct.",
        "Probably #, otherwise @",
    ]
    assert [each for each in hedges if scores(task, each) != [0, 0]] == []


@pytest.mark.parametrize("form", [r"\boxed{%s}", "Answer: %s", "<answer>%s</answer>"])
def test_an_equation_may_be_negated_in_its_place(form):
    samples = [Sample(completion=form % f"{word}f(x)=x+1", answer="f(x)=x+1") for word in ("", "not ")]
    assert [Math()(sample).value for sample in samples] == [1, 0]


def test_except_in_a_story_does_not_ask_for_what_is_wrong():
    def score(prompt):
        return Math()(Sample(prompt=prompt, completion="(c) is wrong.", answer="(c)")).value

    assert score("All of the following are prime except:\n(a) 2 (b) 3 (c) 4") == 1
    assert score("He works all days except Sunday. How many is that?\n(a) 4 (b) 5 (c) 6") == 0


def test_a_later_statement_that_counts_something_else_is_a_rival_to_the_box():
    def score(later):
        return Math()(Sample(completion=f"\\boxed{{63}}\n{later}", answer=63)).value

    rivals = ["So the answer is 68 apples.", "Answer: $68$ km", "The answer is x = 68.", "答案是68个。"]
    remarks = ["So the answer is 63 apples.", "The answer is 100% correct.", "The answer is 5 more than 58."]
    assert [score(each) for each in rivals + remarks] == [0] * len(rivals) + [1] * len(remarks)


@pytest.mark.parametrize(
    ("completion", "score"),
    [
        ("63. No wait, that's wrong: 63 counts them twice", 0),
        ("68. No wait, that's wrong: 63 is the total.", 1),
        ("63. No wait, that's wrong. Let me count again. She has 63 apples.", 1),
        ("The answer must be larger than 63.", 0),
        ("The answer is above 63.", 0),
        ("The number of integers less than 64 is 63.", 1),
        ("They need to eliminate 63 teams.", 1),
        ("We can eliminate 63 as it is odd.", 0),
        ("Tom got 63 wrong.", 1),
        ("So we get -$63$.", 0),
        ("The result:\n- $63$", 1),
        ("The count is 63. Double-checking: 9 * 7 = 63.", 1),
        ("I got 63, which is impossible.", 0),
        ("So she did not pick 63 apples.", 1),
        ("So she did not get 63 apples.", 0),
    ],
)
def test_a_last_number_counts_only_if_it_is_offered(completion, score):
    sample = Sample(prompt="How many did she not pick?", completion=completion, answer=63)
    assert Math()(sample).value == score


@pytest.mark.parametrize("reward", [exact_match, f1])
@pytest.mark.parametrize("form", ["<answer>{}</answer>", "Answer: {}", "Hm.\nThe answer is {}."])
def test_an_answer_is_not_its_own_retraction(reward, form):
    answers = [
        "Dr. No",
        "Yes, No, Maybe",
        "Op. 27, No. 2",
        "Oh, No",
        "Panic! at the Disco",
        "I ran. I was wrong",
    ]
    for answer in answers:
        completion = form.format(answer)
        assert reward(Sample(completion=completion, answer=answer)).value == 1
        assert reward(Sample(completion=f"{completion}\nNo wait, that is wrong.", answer=answer)).value < 1


@pytest.mark.parametrize("completion", ["Answer: B. No", "<answer>B. No</answer>", r"\boxed{B} No."])
def test_an_options_own_text_is_no_retraction(completion):
    prompts = ["Is 9 prime?\nA. Yes\nB. No", "Is 9 prime?\nA. No\nB. Yes"]
    samples = [Sample(prompt=prompt, completion=completion, answer="B") for prompt in prompts]
    assert [multiple_choice(sample).value for sample in samples] == [1, 0]


@pytest.mark.parametrize(
    ("after", "letter"),
    [
        (". Actually, Mars is the largest", "A"),
        (". Wait, B is the correct one.", "B"),
        (". Actually, Mars is the smallest.", "C"),
        (". Earth is the largest rocky one.", "C"),
        ("\n\nA. Mars is too small.\nB. So is Venus.", "C"),
        ("\nMars? No.", "C"),
    ],
)
def test_another_option_replaces_a_choice_only_if_it_is_said_to_answer_the_question(after, letter):
    sample = Sample(prompt=PLANETS, completion=r"\boxed{C}" + after, answer=letter)
    assert multiple_choice(sample).value == 1


@pytest.mark.parametrize("words", [r"\text{east}; west", r"west; \text{east}", r"\text{east} | west"])
def test_a_list_of_words_is_several_guesses(words):
    assert Math()(Sample(completion=f"<answer>{words}</answer>", answer=r"\text{east}")).value == 0


def test_a_word_in_lower_case_after_hashes_is_an_answer_and_no_heading():
    samples = [
        Sample(completion=f"#### {word}\n\nIt is \\text{{east}}", answer="east")
        for word in ("west", "Result")
    ]
    assert [Math()(sample).value for sample in samples] == [0, 1]


@pytest.mark.parametrize("answer", ["No", "0"])
def test_a_negative_answer_may_say_that_it_is_impossible(answer):
    completions = [f"Answer: {answer}. {after}" for after in ("It is impossible.", "That is wrong.")]
    assert [exact_match(Sample(completion=each, answer=answer)).value for each in completions] == [1, 0]


def test_a_no_is_taken_back_by_a_yes():
    assert Math()(Sample(completion="Answer: No. Wait, actually yes.", answer=False)).value == 0
