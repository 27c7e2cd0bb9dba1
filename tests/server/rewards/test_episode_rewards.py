"""`tool_use` and `environment`, and that no built-in can tell the formats of an episode apart."""

import pytest

from rewardline import InvalidTask, Sample
from rewardline_server.rewards.environment import Environment
from rewardline_server.rewards.tool_use import ToolUse
from tests.episodes import FORMATS, TOOLS


def turn(*calls):
    return {"role": "assistant", "content": "".join(f"<tool_call>{call}</tool_call>" for call in calls)}


CORK = '{"name": "tide", "arguments": {"port": "Cork", "days": 2}}'
EPISODE = [
    turn(CORK, '{"name": "tide", "arguments": {"port": 7}}'),
    {"role": "tool", "content": f"<tool_call>{CORK}</tool_call>"},
    turn('{"name": "tide", "arguments": {"days": 2.0, "port": "Cork"}}', '{"name": "cat"}', "{"),
    turn(),
]


@pytest.mark.parametrize(
    ("count", "turns"), [("calls", [-2, -3, 0]), ("invalid", [-1, -2, 0]), ("repeated", [0, -1, 0])]
)
def test_tool_use(count, turns):
    score = ToolUse(count)(Sample(completion=EPISODE, info={"tools": TOOLS}))
    assert (score.value, score.turns) == (sum(turns), turns)


def test_tool_use_without_tools_says_what_it_cannot_count():
    score = ToolUse("invalid")(Sample(completion=EPISODE))
    assert score.turns == [0, -1, 0]
    assert "without info.tools" in score.reason


@pytest.mark.parametrize("tools", ["tide", [{}], [{"name": "unused", "parameters": {"type": "thing"}}]])
def test_broken_tools_are_invalid_whatever_is_called(tools):
    with pytest.raises(InvalidTask, match=r"info\.tools"):
        ToolUse("invalid")(Sample(completion="No call.", info={"tools": tools}))


@pytest.mark.parametrize(
    ("info", "value", "turns"),
    [
        ({}, None, None),
        ({"total_reward": -0.5}, -0.5, None),
        ({"total_reward": 1.5, "turn_rewards": [1, 0, 0.5]}, 1.5, [1, 0, 0.5]),
        ({"turn_rewards": [1, None, 0.5]}, 1.5, [1, 0, 0.5]),
        ({"total_reward": 3, "turn_rewards": [1, 0, 0]}, 3, [1, 0, 2]),
    ],
)
def test_environment(info, value, turns):
    score = Environment()(Sample(completion=EPISODE, info=info))
    assert (score.value, score.turns) == (value, turns)


@pytest.mark.parametrize(
    "info",
    [
        {"total_reward": "1.0"},
        {"total_reward": float("nan")},
        {"total_reward": 10**400},
        {"turn_rewards": [1, 2]},
        {"turn_rewards": [1, "2", 3]},
    ],
)
def test_a_broken_environment_reward_is_invalid(info):
    with pytest.raises(InvalidTask):
        Environment()(Sample(completion=EPISODE, info=info))


ANSWERS = {
    "math": "6",
    "cosine_length": "6",
    "exact_match": "6",
    "f1": "6",
    "multiple_choice": "B",
    "regex": "6",
    "json_schema": {"type": "integer"},
    "ifeval": {"instruction_id_list": ["punctuation:no_comma"]},
    "code": ["assert f() == 6"],
    "tool_call": {"name": "tide", "arguments": {"port": "Cork", "days": 2}},
}
NEED_NO_ANSWER = ["format", "length", "repetition", "reasoning_steps", "environment", "tool_use"]


@pytest.mark.slow
@pytest.mark.parametrize("length", ["whole", "first turn"])
def test_every_format_gets_the_same_results(service, length):
    rewards = [{"type": name, "answer_from": f"info.answers.{name}"} for name in ANSWERS] + NEED_NO_ANSWER
    rewards.append(rewards[len(ANSWERS) - 1] | {"name": "all_calls", "scope": "episode"})
    info = {"tools": TOOLS, "answers": ANSWERS, "total_reward": 1}
    samples = [
        {"completion": first + rest if length == "whole" else first, "num_tokens": 40, "info": info}
        for first, rest in FORMATS.values()
    ]
    first, *others = service.post(samples=samples, rewards=rewards).json()["results"]
    assert first["status"] == "ok", first
    assert first["components"]["all_calls"]["score"] == 1
    assert first["components"]["exact_match"]["score"] == (length == "whole")
    for other in others:
        for name, component in first["components"].items():
            assert other["components"][name] == component, name
