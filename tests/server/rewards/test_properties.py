"""Seeded properties of the parsers."""

import json
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rewardline import InvalidTask, Sample
from rewardline_server.rewards.format import Format
from rewardline_server.rewards.json_schema import JsonSchema
from rewardline_server.rewards.math.reward import Math
from rewardline_server.rewards.multiple_choice import multiple_choice
from rewardline_server.rewards.tool_call import ToolCallReward

seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)

SYMBOLS = r"""\boxed{ \frac \sqrt \text{ \sin \log \begin{pmatrix} \end{pmatrix} \\ & \{ \} { } ( ) [ ] | ^ _ ! % ° $
, ; : = < \le \pm \cup \in \infty \overline + - * / . 0 1 12 0.5 1e9 x f i e A B m or and million ² ½ √ ٣ **
#### Answer: <answer> </answer> <think> </think> <tool_call> </tool_call> ``` " '""".split()
soup = st.lists(st.sampled_from([*SYMBOLS, " ", "\n", "The answer is "]), max_size=14).map("".join)


def score(completion, answer):
    return Math()(Sample(completion=completion, answer=answer)).value


def _combine(parts):
    def join(form, operation):
        return st.tuples(parts, parts).map(lambda p: (form % (p[0][0], p[1][0]), operation(p[0][1], p[1][1])))

    return (
        join("(%s + %s)", lambda a, b: a + b)
        | join(r"\left(%s - %s\right)", lambda a, b: a - b)
        | join(r"(%s \cdot %s)", lambda a, b: a * b)
        | join("((%s)(%s))", lambda a, b: a * b)
        | join(r"\frac{%s}{1 + {%s}^2}", lambda a, b: a / (1 + b * b))
    )


arithmetic = st.recursive(st.integers(0, 999).map(lambda n: (str(n), Fraction(n))), _combine, max_leaves=8)


@pytest.mark.slow
@seeded
@given(arithmetic)
def test_arithmetic_agrees_with_fractions(pair):
    latex, value = pair
    assert score(rf"\boxed{{{value}}}", latex) == 1
    assert score(rf"\boxed{{{value + Fraction(1, 10**30)}}}", latex) == 0


@seeded
@given(
    st.integers(-(10**9), 10**9),
    st.integers(1, 1000),
    st.sampled_from(
        [
            r"\boxed{%s}",
            "#### %s",
            "Answer: %s",
            "<answer>%s</answer>",
            "The answer is %s.",
            "So **%s**",
            "So %s.",
        ]
    ),
    st.sampled_from(["{}", "{:,}", "{}.00", "${}$"]),
)
def test_a_number_is_found_in_every_form_and_never_beside_a_rival(number, step, form, spelling):
    right, wrong = spelling.format(number), spelling.format(number + step)
    assert score(form % right, number) == 1
    for text in (wrong, f"{right} or {wrong}", f"{wrong} or {right}"):
        assert score(form % text, number) == 0


@pytest.mark.slow
@seeded
@given(soup, soup)
def test_no_text_makes_a_reward_raise(completion, gold):
    for text in (completion, rf"\boxed{{{completion}}}"):
        for reward, answer in (
            (Math(), gold),
            (Math(), "1, 2"),
            (multiple_choice, "B"),
            (Format(), None),
            (ToolCallReward(), []),
        ):
            with suppress(InvalidTask):
                assert reward(Sample(completion=text, answer=answer)).value in (0, 1)


@seeded
@given(soup)
def test_nothing_in_the_reasoning_counts(reasoning):
    assert [score(f"<think>{reasoning} 7</think>{final}", "7") for final in ("", r"\boxed{7}")] == [0, 1]


UNMARKED = st.text(st.characters(codec="utf-8", exclude_characters="<[◁"))


@pytest.mark.slow
@seeded
@given(
    st.recursive(
        st.none() | st.integers() | UNMARKED, lambda inner: st.dictionaries(UNMARKED, inner), max_leaves=5
    )
)
@example({"a</think>": "<think>"})
@example({"[TOOL_RESULTS]": "<tool_response>a</tool_response>"})
def test_any_arguments_match_themselves(value):
    call = {"name": "f", "arguments": {"x": value}}
    assert ToolCallReward()(Sample(completion=json.dumps(call), answer=call)).value == 1
    assert JsonSchema({"const": call})(Sample(completion=json.dumps(call))).value == 1
