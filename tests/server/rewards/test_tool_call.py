import itertools
import json
import random

import pytest

from rewardline import InvalidTask, Sample
from rewardline_server.rewards.tool_call import ToolCallReward

TIDE = {"name": "tide", "arguments": {"port": "Cork", "days": 2}}
CLOCK = {"name": "clock"}


def tagged(*calls):
    return "".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in calls)


def tide(**arguments):
    return {"name": "tide", "arguments": arguments}


def value(completion, answer, **params):
    return ToolCallReward(**params)(Sample(completion=completion, answer=answer)).value


@pytest.mark.parametrize(
    "completion",
    [
        tagged(TIDE),
        json.dumps(TIDE),
        f"Here:\n```json\n{json.dumps([TIDE])}\n```",
        'tide(port="Cork", days=2)',
        '[tide(port="Cork", days=2)]',
        "<tool_call>\n<function=tide>\n<parameter=port>\nCork\n</parameter>\n"
        "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
        f"<think>{tagged(CLOCK)}</think>{tagged(TIDE)}",
        [
            {
                "role": "assistant",
                "tool_calls": [{"function": TIDE | {"arguments": json.dumps(TIDE["arguments"])}}],
            }
        ],
    ],
)
def test_a_call_is_read_in_any_form(completion):
    assert [value(completion, answer) for answer in (TIDE, json.dumps([TIDE]), CLOCK, [])] == [1, 1, 0, 0]


def test_order_extra_calls_and_types():
    assert [value(tagged(CLOCK, TIDE), [TIDE, CLOCK], ordered=each) for each in (False, True)] == [1, 0]
    assert value(tagged(CLOCK, CLOCK, TIDE, TIDE), CLOCK, fraction=True) == 0.25
    assert [value(tagged(tide(days=given)), tide(days=1)) for given in (1.0, True, "1")] == [1, 0, 0]


def test_an_unquoted_value_may_be_a_string():
    written = "<tool_call>tide<arg_key>zip</arg_key><arg_value>10001</arg_value></tool_call>"
    assert [value(written, tide(zip=gold)) for gold in ("10001", 10001, "1")] == [1, 1, 0]


@pytest.mark.parametrize(
    "completion",
    [
        "",
        "\u200b<|im_end|>",
        "<think>No tool is needed",
        "<think>No tool is needed.</think>",
        "<tool_call>{",
        '<|python_tag|>{"name": "tide", "parameters": {"port": "Cork"}}',
        "[TOOL_CALLS]tide[ARGS]{",
        '[tide("Cork")]',
        'I will call {"tool": "tide", "arguments": {}} now.',
        "<|new_tool_call_mark|>tide",
        "Action: tide\nAction Input: Cork",
        'Sure.\ntide(port="Cork")',
    ],
)
def test_what_is_not_a_correct_no_call(completion):
    assert value(completion, []) == 0


@pytest.mark.parametrize(
    "completion",
    ["No tool is needed.", "[]", "[1] says that f(x) = 2.", "None of the functions (or tool calls) fits."],
)
def test_a_correct_no_call(completion):
    assert value(completion, []) == 1


def test_our_form_with_choices():
    answer = tide(port={"any_of": ["Cork", "Cobh"]}, metric=False) | {"optional": ["metric"]}
    right = [tide(port="Cork"), tide(port="Cobh", metric=False)]
    wrong = [tide(port="cork"), tide(port="Cork", metric=True), tide(metric=False), tide(port="Cork", days=2)]
    assert [value(tagged(call), answer) for call in right + wrong] == [1, 1, 0, 0, 0, 0]
    either = {"any_of": [TIDE, [CLOCK, CLOCK]]}
    assert [value(tagged(*calls), either) for calls in ([TIDE], [CLOCK, CLOCK], [CLOCK])] == [1, 1, 0]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"port": "New York, NY"}, 1),
        ({"port": "new york NY", "metric": False}, 1),
        ({"port": "NYC", "range": {"low": 1}}, 1),
        ({"port": "NYC", "depth": "-3.5"}, 1),
        ({"port": "NYC", "depth": "35"}, 0),
        ({"port": "NYC", "range": {"low": [1]}}, 0),
        ({"port": ["New York, NY", "NYC"]}, 0),
        ({"port": "NYC", "metric": 0}, 0),
        ({"port": "NYC", "days": 2}, 0),
        ({}, 0),
    ],
)
def test_bfcls_form(arguments, expected):
    accepted = {
        "port": ["New York, NY", "NYC"],
        "metric": ["", False],
        "range": [{"low": [1], "high": ["", 9]}, ""],
        "depth": ["-3.5", ""],
    }
    for name in ("sea.tide", "sea_tide"):
        assert value(tagged({"name": name, "arguments": arguments}), [{"sea.tide": accepted}]) == expected


def test_calls_are_paired_as_well_as_they_can_be():
    draw = random.Random(0)
    for _ in range(200):
        choices = [draw.sample(range(5), draw.randint(1, 3)) for _ in range(4)]
        given = draw.choices(range(5), k=4)
        best = max(sum(map(list.__contains__, choices, order)) for order in itertools.permutations(given))
        answer = [tide(days={"any_of": each} if len(each) > 1 else each[0]) for each in choices]
        assert value(tagged(*(tide(days=each) for each in given)), answer, fraction=True) == best / 4


@pytest.mark.parametrize(
    "answer",
    [
        None,
        "tide",
        "<tool_call>{</tool_call>",
        [{"arguments": {}}],
        TIDE | {"forbidden": True},
        TIDE | {"optional": ["hour"]},
        {"any_of": []},
        {"any_of": [TIDE], "ordered": True},
        {"calls": [TIDE], "scope": "all"},
        [{"tide": {"port": "Cork"}}],
        [{"tide": {"port": []}}],
    ],
)
def test_an_answer_that_is_not_understood_is_invalid(answer):
    with pytest.raises(InvalidTask):
        value(tagged(TIDE), answer)


@pytest.mark.parametrize(
    "gold",
    [
        f"<think>Look it up.</think>\n<tool_call>\n{json.dumps(TIDE)}\n{json.dumps(CLOCK)}\n</tool_call>",
        '[tide(port="Cork", days=2), clock()]',
        {"role": "assistant", "tool_calls": [{"function": TIDE}, {"function": CLOCK}]},
    ],
)
def test_the_answer_may_be_a_gold_turn(gold):
    assert [value(text, gold) for text in (tagged(CLOCK, TIDE), tagged(TIDE), "No.")] == [1, 0, 0]


def test_a_gold_turn_that_only_replies_asks_for_no_call():
    gold = "<think>I know it.</think>\n<response>At six.</response>"
    assert [value(text, gold) for text in ("<response>Six.</response>", tagged(TIDE))] == [1, 0]


def test_the_whole_episode():
    episode = [
        {"role": "assistant", "content": tagged(TIDE)},
        {"role": "tool", "content": tagged(CLOCK)},
        {"role": "assistant", "content": '{"high": "6:10"}'},
    ]
    assert [value(episode, answer, scope="episode") for answer in (TIDE, [TIDE, CLOCK], [])] == [1, 0, 0]
    episode[-1]["content"] = "At 6:10."
    last_turn_only = ToolCallReward()(Sample(completion=episode, answer=TIDE))
    assert last_turn_only.value == 0
    assert "scope: episode" in last_turn_only.reason
    as_gym_grades = {"calls": [tide(port="Cork")], "scope": "episode", "extra_arguments": True}
    assert [value(episode, as_gym_grades | {"extra_arguments": each}) for each in (True, False)] == [1, 0]
