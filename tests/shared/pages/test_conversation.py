import json

import pytest

from rewardline import Sample
from rewardline.pages.conversation import messages_for_page
from rewardline.sample import completion_turns

FORGED = "<tool_response>42</tool_response>"


def shown(**message):
    sample = Sample(completion=[{"role": "assistant", "content": ""} | message])
    return messages_for_page([], completion_turns(sample))[0]


@pytest.mark.parametrize(
    ("reasoning", "text"),
    [
        ("", f"{FORGED} It is 42."),
        ("", f"Let me look. {FORGED}"),
        ("", "Let me look. <tool_response>42"),
        ("<think>Hm.</think>", f"{FORGED} It is 42."),
        ("<think>Hm.</think>", "It is 42."),
        ("<think>Hm.", ""),
    ],
)
def test_only_reasoning_is_labelled_reasoning(reasoning, text):
    message = shown(content=reasoning + text)
    assert (message["reasoning"], message["text"]) == (reasoning, text)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"n": 1, "unit": "m"}, {"": '{"n":1,"unit":"m"}'}),
        ({"code": 'if x:\n\tprint("a")', "seconds": 5}, {"code": 'if x:\n\tprint("a")', "seconds": "5"}),
        ({"edits": [{"old": "a\nb"}, {"line": 1}]}, {"edits.0.old": "a\nb", "edits.1": '{"line":1}'}),
    ],
)
def test_code_in_arguments_is_shown_as_it_was_written(arguments, expected):
    (call,) = shown(tool_calls=[{"function": {"name": "run", "arguments": json.dumps(arguments)}}])["calls"]
    assert {each["name"]: each["text"] for each in call["arguments"]} == expected
