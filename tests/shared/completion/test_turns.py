import pickle
import random

import pytest

from rewardline import Sample
from rewardline.completion.calls import ToolCall
from rewardline.completion.marks import END_TOKENS, REASONING_PAIRS, RESULT_PAIRS
from rewardline.completion.reasoning import Reasoning
from rewardline.completion.turns import read_turn
from rewardline.sample import closes_unopened_reasoning, with_reasoning
from tests.episodes import ARGUMENTS, TOOLS

OPENED = Reasoning(opened=True)
JSON = '{"port": "Cork", "days": 2}'
CALL = f'<tool_call>{{"name": "tide", "arguments": {JSON}}}</tool_call>'


def final_text(text, reasoning=None, **fields):
    sample = Sample(completion=text, **fields)
    sample = with_reasoning(sample, reasoning) if reasoning else sample
    assert sample.final_text == sample.turns[0].final_text
    return sample.final_text


@pytest.mark.parametrize(("opener", "closer"), REASONING_PAIRS)
def test_each_familys_reasoning(opener, closer):
    assert final_text(f"{opener}4?{closer}\n\n5") == final_text(f"4?{closer}5") == "5"
    assert final_text(f"{opener}4?") == final_text(f"{opener}4?{closer}5{opener}6?") == ""
    assert final_text("4?", prompt=f"Q{opener}\n") == ""
    assert [final_text(text, OPENED) for text in ("4?", f"4?{closer}5")] == ["", "5"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "<|channel|>analysis<|message|>4?<|end|><|start|>assistant<|channel|>final<|message|>5<|return|>",
            "5",
        ),
        ("<|channel|>final<|message|>5", "5"),
        ("4?<|end|><|start|>assistant<|channel|>final<|message|>5", "5"),
        ("<|channel|>analysis<|message|>It is 4, but", ""),
        ("<|channel|>analysis<|message|>Not </think> 4", ""),
        ("<|channel|>analysis<|message|>4?<|end|><|start|>assistant<|channel|>fin", ""),
        ("analysisIs it 4?assistantfinal5", "5"),
        ("analysisWe get 4, but", ""),
        ("analysis of variance", "analysis of variance"),
        ("analysisResult = 4", "analysisResult = 4"),
        (" to=self<|message|>4?<|eom|><|start|>assistant to=user<|message|>5<|eot|>", "5"),
        ("<think>a</think>Write <thinking>b</thinking>.", "Write <thinking>b</thinking>."),
        ("Use a <thinking> tag.", "Use a <thinking> tag."),
        ("[THINK]Not <think>.[/THINK]5", "5"),
        ("<thinking>a</thinking><think>4?", ""),
        ("<think>a</think>\n\n    return 5", "    return 5"),
        ("<think>A <tool_response> will come.</think>5", "5"),
        ("<think>4?<tool_response></think>4</tool_response>", ""),
    ],
)
def test_final_text(text, expected):
    assert final_text(text) == expected


@pytest.mark.parametrize("token", END_TOKENS)
def test_end_tokens_are_dropped(token):
    sample = Sample(completion=f"5{token}\n<pad><pad>")
    assert sample.text == sample.final_text == sample.turns[0].text == "5"


@pytest.mark.parametrize(("opener", "closer"), RESULT_PAIRS)
def test_a_tool_result_is_not_the_answer(opener, closer):
    for text in (f"{opener}4{closer}5", f"5{opener}4{closer}", f"5{opener}4", f"5{opener}4{opener}4{closer}"):
        assert final_text(text) == "5"


def test_a_decoded_transcript_is_one_turn_whose_results_are_not_trusted():
    step = f"<think>a</think>Maybe 3. {CALL}user\n<tool_response>4</tool_response>assistant\n"
    [turn] = Sample(completion=f"{step}{step}5").turns
    assert (turn.final_text, turn.calls) == ("5", [ToolCall("tide", ARGUMENTS)] * 2)
    assert "<tool_call>" not in turn.text


def test_the_configs_marks_survive_copies_but_stay_out_of_json():
    plain = Sample(completion="4?</plan>5")
    marked = with_reasoning(plain, Reasoning(marks=(("<plan>", "</plan>"),)))
    assert pickle.loads(pickle.dumps(marked)).final_text == marked.model_copy().final_text == "5"
    assert marked.model_dump() == plain.model_dump()
    assert plain.final_text == "4?</plan>5"


def test_reasoning_that_was_never_opened_is_noticed():
    closed, whole, plain = (Sample(completion=text) for text in ("a</think>b", "<think>a</think>b", "b"))
    samples = (closed, whole, plain, with_reasoning(closed, OPENED))
    assert [closes_unopened_reasoning(sample) for sample in samples] == [True, False, False, False]


WRITTEN_CALLS = {
    "Qwen3": CALL,
    "Qwen3.5": "<tool_call>\n<function=tide>\n<parameter=port>\nCork\n</parameter>\n"
    "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    "GLM": "<tool_call>tide\n<arg_key>port</arg_key>\n<arg_value>Cork</arg_value>"
    "<arg_key>days</arg_key><arg_value>2</arg_value></tool_call><|observation|>",
    "Llama 3.1": f'{{"name": "tide", "parameters": {JSON}}}<|eot_id|>',
    "Llama 3.1, tagged": f'<|python_tag|>{{"name": "tide", "parameters": {JSON}}}<|eom_id|>',
    "Llama 3.1, custom": f"<function=tide>{JSON}</function>",
    "gpt-oss": f"<|channel|>commentary to=functions.tide <|constrain|>json<|message|>{JSON}<|call|>",
    "gpt-oss's template": f" to=functions.tide<|channel|>commentary json<|message|>{JSON}<|call|>",
    "gpt-oss, bare": f"commentary to=functions.tide json{JSON}",
    "gpt-oss's template, bare": f" to=functions.tidecommentary json{JSON}",
    "Gemma 4": '<|tool_call>call:tide{days:2,port:<|"|>Cork<|"|>}<tool_call|><|tool_response>',
    "Mistral": f"[TOOL_CALLS]tide[ARGS]{JSON}</s>",
    "Mistral 7B": f'[TOOL_CALLS] [{{"name": "tide", "arguments": {JSON}, "id": "abcdefghi"}}]',
    "Python": "[tide(port='Cork', days=2)]",
    "OLMo 3": '<function_calls>tide(port="Cork", days=2)</function_calls>',
    "DeepSeek V3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n"
    f"```json\n{JSON}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V4": '<｜DSML｜ calls>\n<｜DSML｜ invoke name="tide">\n'
    '<｜DSML｜ parameter name="port" string="true">Cork</｜DSML｜ parameter>\n'
    '<｜DSML｜ parameter name="days" string="false">2</｜DSML｜ parameter>\n</｜DSML｜ invoke>\n</｜DSML｜ calls>',
    "Kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.tide:0"
    f"<|tool_call_argument_begin|>{JSON}<|tool_call_end|><|tool_calls_section_end|>",
}


@pytest.mark.parametrize("family", WRITTEN_CALLS)
def test_each_familys_calls(family):
    turn = read_turn(WRITTEN_CALLS[family], TOOLS)
    assert (turn.calls, turn.text, turn.final_text) == ([ToolCall("tide", ARGUMENTS)], "", "")
    assert read_turn(WRITTEN_CALLS[family]).calls == turn.calls


@pytest.mark.parametrize("family", WRITTEN_CALLS)
def test_a_call_that_is_cut_off_is_malformed(family):
    text = WRITTEN_CALLS[family]
    [call] = read_turn(text[: text.index("Cork") + 2], TOOLS).calls
    assert call.error


def test_the_schema_gives_an_unquoted_value_its_type():
    text = WRITTEN_CALLS["Qwen3.5"].replace("Cork", "2")
    assert read_turn(text, TOOLS).calls[0].arguments == {"port": "2", "days": 2}


@pytest.mark.parametrize(
    "arguments",
    [
        '{"a": 1, "a": 2}',
        '{"a": NaN}',
        "[1]",
        '{"a": "\\ud800"}',
        pytest.param('{"a": ' + "[" * 500 + "]" * 500 + "}", id="deep"),
        pytest.param('{"a": ' + "[" * 100_000, id="deeper than the stack"),
        pytest.param('{"a": ' + "9" * 5000 + "}", id="a huge integer"),
    ],
)
def test_hostile_json_is_a_malformed_call(arguments):
    [call] = read_turn(f'<tool_call>{{"name": "tide", "arguments": {arguments}}}</tool_call>').calls
    assert call.error


@pytest.mark.parametrize(
    "value",
    [
        "__import__('os').getcwd()",
        "9**9**9",
        "0x" + "f" * 9000,
        "[" * 9000,
        "-" * 9000 + "1",
        "1" + "+1" * 40_000,
    ],
    ids=lambda value: value[:10],
)
def test_hostile_python_is_a_malformed_call(value):
    [call] = read_turn(f"[tide(port={value})]", TOOLS).calls
    assert call.error


def test_calls_in_the_reasoning_are_not_made():
    assert read_turn(f"<think>{CALL}</think>No.").calls == read_turn(CALL, reasoning=OPENED).calls == []


def test_the_sample_keeps_calls_as_they_were_written():
    sample = Sample(completion=f"<think>a</think>Let me look. {CALL}")
    assert (sample.final_text, sample.last_turn.final_text) == (f"Let me look. {CALL}", "Let me look.")


def test_reading_from_the_end_agrees_with_reading_it_all():
    reads_it_all = (("<unused>", "</unused>"),)
    pieces = ["<think>", "</think>", "</think>", "<tool_response>", "</tool_response>", CALL, "a", "b\n"]
    draw = random.Random(0)
    for _ in range(3000):
        text, opened = "".join(draw.choices(pieces, k=draw.randrange(7))), draw.random() < 0.5
        quick, full = (read_turn(text, None, Reasoning(opened, marks)) for marks in ((), reads_it_all))
        assert (quick.final_text.strip(), quick.calls) == (full.final_text.strip(), full.calls), (
            text,
            opened,
        )
