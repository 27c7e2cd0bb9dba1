from concurrent.futures import ThreadPoolExecutor

import pytest

from rewardline import InvalidTask, Sample
from rewardline_server.rewards.math.reward import Math
from tests.server.rewards.math_cases import score, table

EQUAL = table(r"""
72 ¦ 72.0
7 ¦ 007
0.5 ¦ \frac12
0.5 ¦ .50
-\frac{3}{4} ¦ \frac{-3}{4}
\dfrac{3}{4} ¦ 6/8
\frac{3}{4} ¦ {3 \over 4}
\text{27} ¦ 27
1000000 ¦ 1,000,000
10{,}000 ¦ 10 000
10,\!080 ¦ 10080
3.5 ¦ 3{,}5
\$18.90 ¦ 18.9
18 ¦ €18
18 ¦ 18 dollars
15 ¦ 15\text{ cm}^2
15\mbox{ cm}^2 ¦ 15 \text{ square centimeters}
60 ¦ 60 km/h
9.8 ¦ 9.8\,\mathrm{m/s^2}
5 ¦ 5 m
10 ¦ 10\,\text{N}
5 ¦ \text{The answer is } 5
2 m + 1 ¦ 1+2m
15 ¦ 15th
5000000 ¦ 5 million
7 ¦ \text{seven}
2.5 ¦ 2\frac{1}{2}
-2.5 ¦ -2 1/2
1.5 ¦ 1½
\frac{2\pi}{3} ¦ 2\frac{\pi}{3}
6x ¦ 2x(3)
25\% ¦ 25
25\% ¦ 0.25
\frac14 ¦ 25 percent
30^\circ ¦ 30
\frac{\pi}{6} ¦ 30°
\frac12 ¦ \sin 30^\circ
\frac13 ¦ 0.\overline{3}
\frac16 ¦ 0.1\overline{6}
\frac13 ¦ 0.3333333333333333
0.00002 ¦ 2 \times 10^{-5}
200000 ¦ 2e5
4\sqrt{2} ¦ 4√2
4\sqrt{2} ¦ sqrt(32)
\frac{\sqrt2}{2} ¦ \frac{1}{\sqrt{2}}
\sqrt{3+2\sqrt2} ¦ 1+\sqrt2
-2 ¦ \sqrt[3]{-8}
0 ¦ \sin\pi
2\ln x ¦ 2 ln x
2\ln x ¦ \ln(x^2)
3 ¦ \log_2 8
2 ¦ \log 100
x^2+2x+1 ¦ (x+1)²
x^{2} y ¦ y*x**2
\sin 2x ¦ 2\sin x\cos x
\arctan x ¦ \tan^{-1}(x)
\binom{n}{2} ¦ \frac{n(n-1)}{2}
\lceil n/2 \rceil ¦ \lfloor (n+1)/2 \rfloor
|x| ¦ \sqrt{x^2}
-1 ¦ e^{i\pi}
1+2i ¦ 2i + 1
2\pi\theta ¦ 2πθ
2^{2024} ¦ 4^{1012}
204_5 ¦ 204_{5}
\infty ¦ +\infty
3 ¦ x = 3
x = 3 ¦ 3
f(x) = 2x ¦ f(t) = 2t
y = 2x + 3 ¦ 2x - y + 3 = 0
x^2/4 + y^2 = 1 ¦ x^2 + 4y^2 = 4
12 ¦ 3 \times 4 = 12
\sqrt{2} ¦ \sqrt{2} \approx 1.41
\{1, 2, 3\} ¦ 3, 1, 2
1, -2 ¦ x = -2 \text{ or } x = 1
1 \pm \sqrt{2} ¦ 1-\sqrt2, 1+\sqrt2
100, 200 ¦ 200,100
(1, 2) ¦ \left(1, \sqrt{4}\right)
(1, 2) ¦ y = 2, x = 1
(1,234) ¦ (1, 234)
(5,2),(7,2) ¦ p=7,q=2; p=5,q=2
\begin{pmatrix} 1 \\ 2 \end{pmatrix} ¦ (1, 2)
\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} ¦ \begin{bmatrix} 1 & 2 \\ 3 & 2^2 \end{bmatrix}
\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} ¦ [[1, 2], [3, 4]]
(1, 3] ¦ 1 < x \le 3
[2, \infty) ¦ x ≥ 2
x \in [-2, 7] ¦ [-2, 7]
(-\infty, 1) \cup (3, \infty) ¦ x > 3 \text{ or } x < 1
(-\infty, 2) \cup (2, \infty) ¦ x \neq 2
\mathbb{R} \setminus \{0\} ¦ (0,\infty) \cup (-\infty,0)
\{x \mid x > 0\} ¦ (0, \infty)
(-2, 2) ¦ |x| < 2
(a, 2a] ¦ a < x \le 2a
x < 1 ¦ -x > -1
\emptyset ¦ \text{no solution}
5:8 ¦ \frac{5}{8}
1:2:3 ¦ 2:4:6
\text{4:30 p.m.} ¦ 4:30 \text{ PM}
\text{(B)} ¦ B
B ¦ \textbf{(B)}\ 42
42 ¦ \textbf{(B)}\ 42
(B) 42 ¦ B
\text{Evelyn} ¦ evelyn
\text{east} ¦ \text{East}
k\pi, k \in \mathbb{Z} ¦ \pi k
\sum_{k=1}^{n} k ¦ \frac{n(n+1)}{2}
\int_0^1 x^2 dx ¦ \frac{1}{3}
""")

DIFFERENT = table(r"""
72 ¦ 72.01
72 ¦ -72
72 ¦ 7 2
7 ¦ 3 4
5 ¦ 2(3)
12345678901234567890 ¦ 12345678901234567891
\frac13 ¦ 0.333333
3.14 ¦ \pi
0 ¦ 10^{-200}
0 ¦ e^{-500}
\frac{1}{3^{71}} ¦ \frac{1}{3^{70}}
2^{2024} ¦ 2^{2024}+1
4 ¦ 4\sqrt{2}
4 ¦ 4\sqrt
4 ¦ 4\srqt{2}
4 ¦ 4\frac{1}
4 ¦ 4\pi
4 ¦ 4x
4 ¦ 4abc
4 ¦ 4i
4 ¦ 4!
4 ¦ 4 +
4 ¦ \94
4 ¦ 4 million)
4 ¦ 4^
4 ¦ 4 \text{ million}
4 ¦ 4 \text{ squared}
4 ¦ 4 \text{ or more}
4 ¦ \text{not } 4
4 ¦ 4 \text{ or } 5
4 ¦ \text{4 or 5}
4 ¦ 4 \text{ apples 5}
4 ¦ 4, 5
4 ¦ 5 = 4
4 ¦ \pm 4
4 ¦ x > 4
4 ¦ x \neq 4
4 ¦ [4, 5]
5 \text{ cm} ¦ 5 \text{ m}
5 \text{ dollars} ¦ 5 \text{ cents}
25\% ¦ 0.25\%
204_5 ¦ 204_6
x ¦ x'
x ¦ |x|
R ¦ r
\ln x ¦ \ln|x|
\frac{n}{2} ¦ \lfloor n/2 \rfloor
f(3) ¦ f(1)+f(2)
x = 3 ¦ y = 3
0 ¦ 5x + 2y + 9 = 0
5x - y + 7 = 0 ¦ 5x + 2y + 9 = 0
2x + z = 1 ¦ 1
x + y = 1 ¦ 1 = 1
x + y = 1 ¦ x = x
1, 2 ¦ 1
1, 2 ¦ 1, 2, 3
1, 2 ¦ 12
1, 2 ¦ (1, 2)
\pm 3 ¦ 3
(1, 2) ¦ (2, 1)
(1, 2) ¦ [1, 2]
(1, 2) ¦ \{1, 2\}
x = 1, y = 2 ¦ x = 2, y = 1
x = 1, y = 2 ¦ 2, 1
(1, 3] ¦ 1 \le x \le 3
(1, 3) ¦ 1 < x + 1 < 3
x > 1 ¦ y > 1
x > 1 ¦ x < 1
1 < x < 3 ¦ x > 1 \text{ or } x < 3
\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} ¦ \begin{pmatrix} 1 & 3 \\ 2 & 4 \end{pmatrix}
4:30 ¦ 2:15
4:30 \text{ p.m.} ¦ 4:30 \text{ a.m.}
B ¦ C
B ¦ (B) (C)
B ¦ B, C
B ¦ (B) \text{ or } (C)
\text{east} ¦ \text{seat}
east ¦ seat
ABC ¦ ACB
\frac13 ¦ \int_0^1 x^2 dx
\sum_{k=1}^{2} 3^{-200k} ¦ 3^{-300}
12 ¦ 2^{5^{9^{17^{33}}}}
3 ¦ 7^{7^{7^{7^{7}}}}
3 ¦ (10^{9})!
3 ¦ \frac{1}{0}
3 ¦ __import__('os').getpid()
""")

FOUND = table(r"""
So \boxed{615}, but let me explain.⏎⏎**Final Answer**⏎\boxed{615} ¦ 615
First \boxed{4}. Wait, that is wrong: it is \boxed{5}. ¦ 5
$\boxed 9$ ¦ 9
\boxed{\boxed{9}} ¦ 9
The roots are \boxed{1} and \boxed{2}. ¦ 2, 1
\boxed{\frac13} or 0.33 ¦ 1/3
It takes \boxed{1.5} hours, or 90 minutes. ¦ 1.5
\boxed{7}⏎⏎Check: 7 * 6 = 42. ¦ 7
She has 3 + 4 left.⏎#### 7 ¦ 7
#### 1,234 dollars ¦ 1234
#### Step 1: add⏎3 + 4 gives 7 ¦ 7
Answer: 12⏎That took 3 steps. ¦ 12
**Answer:** $\frac{1}{2}$ ¦ 0.5
**Final Answer**⏎\[ x = 4 \] ¦ 4
<think>Is it 3?</think><answer>4</answer> ¦ 4
<answer>It comes to \boxed{4}.</answer> ¦ 4
<answer>She has 4 apples.</answer> ¦ 4
<answer>x^2 + 1</answer> ¦ 1+x^2
<answer>Paris</answer> ¦ Paris
The answer is 45, all told, so that is her total. ¦ 45
The answer is 6, since 2 times 3 is 6 and not 7. ¦ 6
The answer is $18. She had $20 before. ¦ 18
The answer is **18** eggs per day. ¦ 18
The answer is 4√2. ¦ 4\sqrt2
The answer is 2 ln x. ¦ 2\ln x
The answer is (3, -1). ¦ (3,-1)
The answer is 1.5 million people. ¦ 1500000
The answer is 1/2 or 50%. ¦ 0.5
The answer is (C). ¦ C
The answer is B because 3 > 2. ¦ B
The answer is yes, because 5 > 3. ¦ yes
The answer is that after 3 days he has 12 apples. ¦ 12
The answer is the value of $f(2)$ is 9. ¦ 9
The answer is 5. Let me check 5 + 1. The answer is correct. ¦ 5
She pays **$12** for 3 boxes. ¦ 12
**Step 1**: 3 boxes at 4 each make 12 ¦ 12
Adding 17 and 25 gives 42. ¦ 42
17 + 25 = 42 ¦ 42
It falls to -5 degrees. ¦ -5
He earns $1,000.50! ¦ 1000.5
That leaves 2/3 of the cake. ¦ \frac23
The area is 12 m². ¦ 12
- 12 ¦ 12
Three boxes of four -> 12 ¦ 12
Answer: 18<|endoftext|> ¦ 18
Answer: First, 3 * 4 = 12. Then 12 + 1 = 13. ¦ 13
Answer:⏎1. First we get 3⏎2. So it is 7 ¦ 7
So $x = \sqrt{2}$. ¦ \sqrt2
That makes 30+28, or \boxed{58}. ¦ 58
That makes $30 + 28$, or $\boxed{58}$. ¦ 58
The answer is 6.3x10^-7. ¦ 0.00000063
""")

REFUSED = table(r"""
 ¦ 0
Perhaps \boxed{19}. No, that is off. The real answer is \boxed{ ¦ 19
It is 19: \boxed{} ¦ 19
It is \boxed{19 ¦ 19
<think>Hard to say.</think>⏎<answer></answer> ¦ 31
It is 31. <answer>31 ¦ 31
It is 31. The answer is ¦ 31
It is 31.⏎#### ¦ 31
<think>It is \boxed{4}. ¦ 4
<think>It is \boxed{4}.</think> ¦ 4
<think>It is \boxed{4}.</think> It is 5. ¦ 4
<answer>\boxed{4} or \boxed{5} or \boxed{6}</answer> ¦ 6
<answer>5</answer><answer>6</answer> ¦ 6
\boxed{4} \boxed{5} \boxed{6} ¦ 6
\boxed{4}⏎⏎\boxed{5} ¦ 5
It could be \boxed{4}. It could also be \boxed{5}. ¦ 5
The answer is \boxed{4}, or the answer is \boxed{5}. ¦ 5
\boxed{4} or 5 ¦ 4
$\boxed{4}$ (or maybe $5$) ¦ 4
5 or \boxed{4} ¦ 4
30+28, or \boxed{28} ¦ 28
\boxed{4}⏎The answer is 5. ¦ 4
The answer is 4 or 5. ¦ 4
The answer is 4 or 5. ¦ 5
The answer is either 4 or 5. ¦ 4
The answer is 4, 5, 6. ¦ 4
The answer is 4 apples or 5 apples. ¦ 4
The answer is 4. Or maybe 5. ¦ 4
The answer is 4 or more. ¦ 4
The answer is 3 hours and 20 minutes. ¦ 3
The answer is not 4. ¦ 4
The answer is between 4 and 6. ¦ 4
#### 4 or 5 ¦ 4
It is **4** or **5**. ¦ 5
It is 3, 4 or 5. ¦ 5
1 2 3 4 5 ¦ 5
3⏎4⏎5 ¦ 5
It is 4√2 ¦ 2
It is 1/2 ¦ 2
It is 2^5 ¦ 5
It is -5 ¦ 5
It is 5x ¦ 5
< 5 ¦ 5
≥ 5 ¦ 5
It is >= 5 ¦ 5
The answer is < 5. ¦ 5
\le 5 ¦ 5
It is 1.5 ¦ 5
The code is AZYUK2A ¦ 2
5x + 2y + 9=0 ¦ 5*x-1*y+7=0
""")


@pytest.mark.parametrize(("gold", "given"), EQUAL)
def test_equal_values(gold, given):
    assert score(rf"So it is $\boxed{{{given}}}$.", gold) == 1


@pytest.mark.parametrize(("gold", "given"), DIFFERENT)
def test_different_values(gold, given):
    assert score(rf"So it is $\boxed{{{given}}}$.", gold) == 0


@pytest.mark.parametrize(("completion", "gold"), FOUND)
def test_finds_the_final_answer(completion, gold):
    assert score(completion, gold) == 1


@pytest.mark.parametrize(("completion", "gold"), REFUSED)
def test_refuses_hedged_missing_and_partial_answers(completion, gold):
    assert score(completion, gold) == 0


def test_it_works_off_the_main_thread():
    with ThreadPoolExecutor(1) as thread:
        assert (
            thread.submit(score, r"It is \boxed{\frac{3}{8}}.", r"\sum_{k=1}^{3} \frac{1}{8}").result() == 1
        )


def test_reports_what_it_extracted():
    result = Math()(Sample(completion=r"It is \boxed{72}.", answer="72"))
    assert (result.reason, result.details) == ("equal", {"extracted": "72", "form": "boxed"})


@pytest.mark.parametrize(
    "gold",
    [
        72,
        72.0,
        "She sold 48 + 24 = <<48+24=72>>72 clips.\n#### 72",
        r"Thus $\boxed{72}$.",
        {"any_of": [7, "72"]},
        ["72"],
        '["72"]',
        ["72\n", "7.2e1"],
    ],
)
def test_forms_of_gold(gold):
    assert (score("#### 72", gold), score("#### 48", gold)) == (1, 0)


@pytest.mark.parametrize(
    "gold",
    [
        None,
        "",
        " ",
        "???",
        ["1", "2"],
        "n/a",
        "N/A",
        "<NA>",
        "(3.25)",
        "($1,234.50)",
        "3.25-",
        "3,25-",
        "2024-03-05",
        "1.2.3",
        "'42",
        "Each of three shelves holds four jars, so there are twelve in all.",
        "Add the two rows. That leaves nothing over, as we wanted.",
        {"a": 1},
        {"any_of": []},
        {"any_of": [1], "tolerance": 0.1},
        r"\frac{1}{",
        "1/0",
        "9^{9^{9^{9}}}",
        "nan",
        "#DIV/0!",
        "#N/A",
        "#NAME?",
        '{"inputs": ["2 2"], "outputs": ["4"]}',
        "[{'instruction_id': ['punctuation:no_comma']}]",
        "def test_sum():\n    assert add(2, 2) == 4",
        "x\n####",
    ],
)
@pytest.mark.parametrize("completion", ["", r"\boxed{1}"])
def test_broken_gold_is_invalid_whatever_the_completion(gold, completion):
    with pytest.raises(InvalidTask):
        score(completion, gold)


def test_forms_restrict_where_the_answer_may_be():
    assert score("The answer is 4", "4", forms=("boxed",)) == 0
    assert score(r"\boxed{4}", "4", forms=("boxed",)) == 1
    assert score(r"\boxed{4}", "4", forms=("hashes", "answer_tag")) == 0


@pytest.mark.parametrize(
    ("gold", "given", "accepted"),
    [
        ("600/7", "85.71", 1),
        ("3.14", r"\pi", 1),
        ("600/7", "85.72", 0),
        ("0.04", "0.0", 0),
        ("1/3", "0.3", 0),
    ],
)
def test_rounding_is_a_choice(gold, given, accepted):
    assert score(rf"\boxed{{{given}}}", gold) == 0
    assert score(rf"\boxed{{{given}}}", gold, rounding=True) == accepted


def test_a_completion_that_was_cut_off_needs_a_finished_answer():
    assert score("First, 3 + 4 = 7. Then we", "7", finish_reason="length") == 0
    assert score("The answer is 7", "7", finish_reason="length") == 0
    assert score("The answer is 7. To see why, we", "7", finish_reason="length") == 1
    assert score(r"\boxed{7} and", "7", finish_reason="length") == 1


def test_reasoning_that_the_prompt_opened_is_not_searched():
    assert score(r"Perhaps \boxed{4}", "4", prompt="Solve it.<think>\n") == 0
    assert score(r"Hmm.</think>\boxed{4}", "4", prompt="Solve it.<think>\n") == 1


@pytest.mark.parametrize(
    "completion",
    [
        "What is 17 + 25?",
        r"\boxed{25 + 17}",
        r"17 + 25, or \boxed{25 + 17}",
        "The answer is 17 + 25.",
        "17 + 25 = 25 + 17",
        r"\boxed{17+25 \text{ cm}}",
    ],
)
def test_echoing_the_question_earns_nothing(completion):
    assert score(completion, "42", prompt="What is 17 + 25?") == 0


@pytest.mark.parametrize(
    ("prompt", "echo", "gold"),
    [
        (r"Simplify $\sqrt{72}$.", r"\sqrt{72}", r"6\sqrt2"),
        (r"Compute $\dbinom{9}{2}$.", r"\binom{9}{2}", "36"),
        (r"Factor $x^2 - 9$.", "x^2-9", "(x-3)(x+3)"),
        (r"Expand $\left(y+1\right)^2$.", "(y+1)^2", "y^2+2y+1"),
        (r"Find \[\frac{\sin x}{\cos x}.\]", r"\frac{\sin x}{\cos x}", r"\tan x"),
        (r"Evaluate $z = (2+i)(2-i)$.", "z = (2+i)(2-i)", "5"),
        (r"Write $\frac{3}{8}$ as a decimal.", r"\frac{3}{8}", "0.375"),
        ("Solve $2x = 6$.", "2x = 6", "x = 3"),
        ("Reduce 6/8.", "6/8", "3/4"),
    ],
)
def test_the_questions_own_expression_is_no_answer(prompt, echo, gold):
    completions = (prompt, rf"\boxed{{{echo}}}", rf"\boxed{{{gold}}}")
    assert [score(completion, gold, prompt) for completion in completions] == [0, 0, 1]


@pytest.mark.parametrize(
    ("prompt", "given", "gold"),
    [
        (r"Which is larger, $\sqrt{5}$ or $2$?", r"\sqrt{5}", "sqrt(5)"),
        (r"Is the derivative $x^2+1$ or $2x$?", "x^2+1", "1+x^2"),
        (r"A coin lands heads with probability $\frac{1}{2}$. And tails?", r"\frac{1}{2}", "0.5"),
        (r"A base angle is $30^\circ$. Give the other in degrees.", "30", r"30^\circ"),
        ("Is it $x = 3$ or $x = 4$?", "x = 3", "3"),
        (r"Let $f(x) = x^2 + 1$, and find its even part.", "f(x) = x^2 + 1", "x^2+1"),
        ("Simplify: which is 18 to two places?", "18", "18.00"),
        (r"Simplify $\sqrt{8}$. (A) $2\sqrt{2}$ (B) $4$", r"2\sqrt{2}", "A"),
        (r"What is $\sqrt{7}$ in simplest form?", r"\sqrt{7}", r"\sqrt7"),
    ],
)
def test_an_answer_may_be_in_the_question(prompt, given, gold):
    assert score(rf"\boxed{{{given}}}", gold, prompt) == 1


@pytest.mark.parametrize(
    ("completion", "gold", "expected"),
    [
        (r"<answer>\text{east} or west</answer>", r"\text{east}", 0),
        (r"<answer>odd or \text{even}</answer>", r"\text{even}", 0),
        (r"It is $\boxed{\pi}$ or zero.", r"\pi", 0),
        (r"<answer>\text{east}, west, north</answer>", r"\text{east}", 0),
        (r"<answer>\pi</answer> <answer>zero</answer>", r"\pi", 0),
        (r"Use <answer>your answer</answer>: <answer>\pi</answer>", r"\pi", 1),
        (r"west, \text{east}", r"\text{east}", 0),
        ("\\pi\nzero", r"\pi", 0),
        (r"Thus, $\pi$.", r"\pi", 1),
        (r"Clearly, $\boxed{\pi}$.", r"\pi", 1),
        (r"So north or $\boxed{\text{east}}$.", "east", 0),
        ("The answer is 3 or no solution.", "3", 0),
        (r"\boxed{3}, or undefined", "3", 0),
        ("The answer is 12, or a dozen.", "12", 1),
        (r"The answer is $\boxed{\pi}$, or equivalently half a turn of the circle.", r"\pi", 1),
    ],
)
def test_a_rival_in_words_is_a_hedge(completion, gold, expected):
    assert score(completion, gold) == expected


def test_a_choice_letter_equals_its_text_in_the_prompt():
    prompt = "What is 6 * 7?\nA. 40\nB. 42\nC. 48"
    assert [score(rf"\boxed{{{given}}}", "B", prompt) for given in ("42", "48")] == [1, 0]
    assert [score(rf"\boxed{{{given}}}", "42", prompt) for given in ("B", "C")] == [1, 0]


@pytest.mark.parametrize(
    ("completion", "gsm8k", "dapo"),
    [
        ("#### 72", 1, -1),
        ("#### 72.", 0, -1),
        ("#### 72.0", 0, -1),
        ("#### $72", 0, -1),
        ("#### 72" + " " * 300, 0, -1),
        (r"\boxed{72}", 0, 1),
        ("Answer: $72$", 0, 1),
        ("Answer: 72 dollars", 0, 1),
        ("Answer: 72.", 0, -1),
        ("**Answer:** 72", 0, -1),
    ],
)
def test_verl_modes_keep_verls_quirks(completion, gsm8k, dapo):
    assert score(completion, "72", mode="verl_gsm8k") == gsm8k
    assert score(completion, "72", mode="verl_dapo") == dapo


@pytest.mark.parametrize(
    "filler",
    ["Then x = 3, so ", r"\boxed{", r"\boxed{1} ", "the answer ", "Answer: ", "** ", "$", "é1 ", "<answer>"],
)
def test_the_end_of_a_long_rollout_decides(filler):
    reasoning = filler * (200_000 // len(filler))
    assert score(rf"<think>{reasoning}</think>So it is \boxed{{72}}.", "72") == 1
    assert score(reasoning, "72") == 0


def test_an_answer_far_from_the_end_is_found():
    assert score("The ANSWER is 72.\n" + "That was the answer, café and all. " * 10_000, "72") == 1


@pytest.mark.parametrize("prompt", [None, "What is 17 + 25?"])
@pytest.mark.parametrize(
    ("gold", "given"),
    table(r"""
42 ¦ 17+25+0
42 ¦ (17+25)/1
42 ¦ 50 - 8
42 ¦ 84:2
x = 42 ¦ x - 17 = 25
42.5 ¦ 17 + 25.5 + 0\pi
42 ¦ 6(7)
42 ¦ \frac{84}{2}
42 ¦ 84 \div 2
42 ¦ (17+25)^1
42 ¦ 17^1 + 25^1
42 ¦ \sqrt{(17+25)^2}
42 ¦ |17+25|
42 ¦ -(-17-25)
42 ¦ \frac{7!}{5!}
42 ¦ x = 6 \cdot 7
42 ¦ 17+25 \approx 40
42 ¦ 17+25 = 6 \times 7
42 \text{ cm} ¦ 6 \times 7 \text{ cm}
7006652 ¦ 1234\times 5678
7,006,652 ¦ 1234*5678
6 ¦ \gcd(12, 18)
1 ¦ \frac33
3.75 ¦ 1.5 + 2.25
17.5 ¦ 3.5 / 0.2
\frac56 ¦ \frac12 + \frac13
(3, 4) ¦ (1+2, 4)
"""),
)
def test_arithmetic_that_is_left_to_do_is_no_number(gold, given, prompt):
    assert score(rf"\boxed{{{given}}}", gold, prompt) == 0
    assert score(rf"\boxed{{{given}}}", gold, prompt, tolerance=0.01) == 0


@pytest.mark.parametrize(
    ("gold", "given"),
    table(r"""
63 ¦ 37+26 = 63
63 ¦ 63 = 37+26
63 ¦ x = 7 \cdot 9 = 63
1024 ¦ 2^{10}
-8 ¦ (-2)^3
120 ¦ 5!
120 ¦ \binom{10}{3}
0.75 ¦ \frac{6}{8}
-0.75 ¦ -\frac34
\frac{1}{1024} ¦ \frac{1}{2^{10}}
\frac{1}{1024} ¦ \left(\frac{1}{2}\right)^{10}
4200 ¦ 4.2 \times 10^3
2500000 ¦ 2.5 \text{ million}
2^{10}-1 ¦ 2 \cdot 2^9 - 1
1+\sqrt2 ¦ \sqrt2 + 1
"""),
)
def test_a_result_a_fraction_or_a_power_is_a_number(gold, given):
    assert score(rf"\boxed{{{given}}}", gold, "How many are there? Is it 37+26?") == 1


@pytest.mark.parametrize(
    ("prompt", "given", "gold"),
    table(r"""
What is $2^{10}$? ¦ 2^{10} ¦ 1024
What is 2^10? ¦ (02^{10.0}) ¦ 1024
What is 2**10? ¦ 2^{10} ¦ 1024
What is 2 to the power of 10? ¦ 2^{10} ¦ 1024
What is 12 squared? ¦ 12² ¦ 144
What is 5 factorial? ¦ 5! ¦ 120
Compute C(10, 3). ¦ \binom{10}{3} ¦ 120
What is the square root of 16? ¦ \sqrt{16} ¦ 4
Simplify √72. ¦ \sqrt{72} + 0 ¦ 6\sqrt2
"""),
)
def test_the_questions_own_power_is_no_answer_however_it_is_written(prompt, given, gold):
    assert [score(rf"\boxed{{{given}}}", gold, each) for each in (prompt, "How many are there?")] == [0, 1]


@pytest.mark.parametrize(
    ("prompt", "right", "wrong"),
    table(r"""
How many metres long is it? ¦ 5\text{ m} ¦ 5\text{ km}
How many metres long is it? ¦ 5 meters ¦ 5 seconds
He runs 2 km in 3 hours. How many more minutes does he need? ¦ 5 min ¦ 5 hours
Find its mass, in kg. ¦ 5\,\mathrm{kg} ¦ 5 g
Find the length (cm). ¦ 5 cm ¦ x = 5 mm
Give the speed in km/h. ¦ 5 \text{ kilometers per hour} ¦ 5 m/s
How many square feet is it? ¦ 5 \text{ ft}^2 ¦ 5 \text{ m}^2
What is the energy in joules? ¦ 5 \text{ J} ¦ 5 \text{ kJ}
What is it in degrees Celsius? ¦ 5^\circ C ¦ 5^\circ F
How many GB is it? ¦ 5 GB ¦ 5\text{ MB}
How many dollars does it cost? ¦ 5 dollars ¦ 5 euros
What does it cost, in dollars? ¦ 5 USD ¦ £5
How many euros does it cost? ¦ €5 ¦ \$5
Find the total number of days. ¦ 5 days ¦ 5 hours
How many cents does it cost? ¦ 5 cents ¦ \$5
What does it cost, in dollars? ¦ \$5 ¦ 5 cents
Time is in seconds. How far is it, to the nearest mile? ¦ 5 miles ¦ 5 feet
Sides are given in feet. How many inches is it? ¦ 5 inches ¦ 5 feet
绳子长多少米？ ¦ 5\text{米} ¦ 5\text{千米}
绳子长多少米？ ¦ 5米 ¦ 5 厘米
"""),
)
def test_a_gold_number_has_the_unit_that_the_question_asks_for(prompt, right, wrong):
    for form in (r"\boxed{%s}", "The answer is %s."):
        assert [score(form % given, "5", prompt) for given in ("5", right, wrong)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("prompt", "given"),
    table(r"""
Time is measured in seconds. How far does it go? ¦ 5 \text{ m}
How many miles does she walk in an hour? ¦ 5 \text{ miles per hour}
How many miles per hour is that? ¦ 5 \text{ mph}
How many hours of work are left? ¦ 5 \text{ working hours}
How many pounds does it cost? ¦ £5
He wonders how many miles it is. How long does it take? ¦ 5 hours
What does it cost, to the nearest cent? ¦ \$5
Given the number of hours that she works, what does she save? ¦ 5 dollars
A timer counts in seconds up to 18000. How long is that? ¦ 5 \text{ hours}
How long does he work in week 2? ¦ 5 \text{ hours}
How many apples are there? ¦ 5 \text{ fruits}
"""),
)
def test_a_unit_that_the_question_does_not_rule_out_is_accepted(prompt, given):
    assert score(rf"\boxed{{{given}}}", "5", prompt) == 1


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("2,5", "2.5", "25"),
        ("2,5", "2,5", "2"),
        ("-0,125", "-1/8", "-125"),
        ("1.234,5", "1234.5", "1.234"),
        ("1 234,5", "1234.5", "234.5"),
        ("1.234.567", "1234567", "1.234"),
        ("1'234.5", "1234.5", "234.5"),
        ("12,34,567", "1234567", "567"),
        ("12,5 %", "12.5%", "5%"),
        ("1,500", "1500", "1.5"),
        ("USD 3.25", "3.25", "3"),
        ("8 (GB)", "8", "9"),
        ("8 [m/s]", "8", "9"),
        (True, "Yes", "No"),
        (False, "false", "True"),
        (True, "Yes, 7 is prime", "Yes, or no"),
        ("(3,25)", "-3.25", "3.25"),
        (r"So the sum cannot be $\boxed{63}$.", "63", "62"),
        ("No", "False", "Yes"),
        ([2, 5], "(2, 5)", "[5, 2]"),
        ([2, 5], "2, 5", "2"),
        ([0.5, 0.5], "[1/2, 1/2]", "0.5"),
        ([[1, 2], [3, 4]], "[[1, 2], [3, 4]]", "[[1, 3], [2, 4]]"),
        ("Three shelves hold four jars each. The answer is 12.", "12", "4"),
    ],
)
def test_gold_answers_as_data_sets_write_them(gold, right, wrong):
    assert [score(f"The answer is {given}.", gold) for given in (right, wrong)] == [1, 0]


def test_a_unit_may_follow_the_box():
    assert [score(rf"$\boxed{{5}}$ {unit}.", "5", "How many metres?") for unit in ("m", "km")] == [1, 0]


def test_a_comma_is_no_decimal_point_where_several_values_are_asked_for():
    assert [score(rf"\boxed{{{given}}}", "2,5", "Find all roots.") for given in ("5, 2", "2.5")] == [1, 0]


@pytest.mark.parametrize(
    "completion",
    [
        "It is 63, not 62.",
        "It is not 62 but 63.",
        "It is 63. It is not 62.",
        "The answer is 63; 62 is wrong.",
        "The answer is 63. However, if rounded to tens, then it is 60.",
        "It is 62. No wait, that is wrong. It is 63.",
        "It is **62**. Oops, I mean 63.",
        "Those who cannot swim number 63.",
        "The number that she got wrong is 63.",
        r"The sum cannot exceed \boxed{63}.",
        r"It holds if $x = \boxed{63}$.",
        "The answer is 63. Is it prime? No, it is 7 times 9.",
        "The answer is 63. Let me check the answer: 63 / 7 = 9.",
        r"So \boxed{63}. Note that the denominator is not 0.",
        "答えは63です。",
        "Here is my answer:\n\nShe buys 7 boxes.\nEach holds 9.\nSo she has 63.",
        "答：一共有63个。",
        "解答：\n先算 7 × 9。\n结果是 63。",
    ],
)
def test_a_denial_of_something_else_leaves_the_answer(completion):
    assert score(completion, "63") == 1
