import pytest

from rewardline import InvalidTask, Sample
from rewardline.completion.calls import ToolCall
from rewardline.completion.turns import Turn
from rewardline.sample import completion_turns, count_turns, cut_after_turn, prompt_turns
from tests.episodes import ANSWER, ARGUMENTS, FORMATS, RESULT

TURNS = [
    Turn(
        "<think>I need the table.</think>Let me look.", "Let me look.", [ToolCall("tide", ARGUMENTS, RESULT)]
    ),
    Turn(f"<think>7 less 1.</think>{ANSWER}", ANSWER),
]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}


def call(name, call_id=None):
    return {"type": "function_call", "name": name, "arguments": "{}", "call_id": call_id}


def output(text, call_id=None):
    return {"type": "function_call_output", "output": text, "call_id": call_id}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_turns(name):
    first, rest = FORMATS[name]
    sample = Sample(completion=first + rest)
    assert sample.completion == first + rest
    assert (sample.turns, sample.last_turn, count_turns(sample)) == (TURNS, TURNS[-1], 2)
    assert (sample.text, sample.final_text) == (TURNS[-1].text, ANSWER)
    assert [turn.role for turn in completion_turns(sample)] == ["assistant", "tool", "assistant"]
    assert [cut_after_turn(sample, index).turns for index in (0, 1)] == [TURNS[:1], TURNS]


@pytest.mark.parametrize("name", FORMATS)
def test_a_result_at_the_end_is_not_the_answer(name):
    first, rest = FORMATS[name]
    sample = Sample(completion=first + rest[:1])
    assert sample.last_turn == TURNS[0]
    assert "boxed" not in sample.text


def test_a_list_of_blocks_is_one_turn():
    [message], _ = FORMATS["anthropic"]
    assert Sample(completion=message["content"]).turns == Sample(completion=[message]).turns


def test_results_find_their_calls():
    by_id = [call("a", "1"), call("b", "2"), output("?", "9"), output("B", "2"), output("A", "1")]
    reused_id = [call("c", "1"), output("C", "1")]
    in_order = [call("d"), call("e"), call("f"), output("D"), output("E")]
    turns = Sample(completion=by_id + reused_id + in_order).turns
    assert [[each.result for each in turn.calls] for turn in turns] == [["A", "B"], ["C"], ["D", "E", None]]


def test_hosted_tools_are_calls():
    responses = [{"type": "code_interpreter_call", "code": "1 + 1", "outputs": "2"}]
    anthropic = [
        {"type": "server_tool_use", "id": "s", "name": "code_interpreter", "input": {"code": "1 + 1"}},
        {"type": "code_execution_tool_result", "tool_use_id": "s", "content": "2"},
    ]
    for completion in (responses, [{"role": "assistant", "content": anthropic}]):
        assert Sample(completion=completion).last_turn.calls == [
            ToolCall("code_interpreter", {"code": "1 + 1"}, "2")
        ]


def test_a_call_in_both_text_and_structure_counts_once():
    content = '<tool_call>{"name": "a"}</tool_call><tool_call>{</tool_call>'
    [turn] = Sample(
        completion=[{"role": "assistant", "content": content, "tool_calls": [{"name": "a"}]}]
    ).turns
    assert [(each.name, bool(each.error)) for each in turn.calls] == [("a", False), ("", True)]


def test_a_prompt_of_parts():
    prompt = [{"role": "user", "content": [{"type": "input_text", "text": "What is this?"}, IMAGE]}]
    sample = Sample(prompt=prompt, completion="A cat.")
    assert [(turn.text, turn.unreadable) for turn in prompt_turns(sample)] == [
        ("What is this?", ("image_url",))
    ]
    assert sample.final_text == "A cat."


@pytest.mark.parametrize(
    "completion",
    [[], [output("4")], [{"role": "assistant", "content": [IMAGE]}], [{"type": "image_generation_call"}]],
)
def test_a_turn_that_cannot_be_graded_is_invalid(completion):
    for view in ("text", "final_text", "last_turn"):
        with pytest.raises(InvalidTask):
            getattr(Sample(completion=completion), view)


def test_turns_follow_a_changed_completion():
    sample = Sample(completion=[call("a")])
    assert len(sample.turns) == 1
    assert sample.model_copy(update={"completion": []}).turns == []
    sample.completion += [output("A"), call("b")]
    assert len(sample.turns) == 2
