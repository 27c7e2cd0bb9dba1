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
        (
            "4?<|close|>think<|sep|><|open|>response<|sep|>5<|close|>response<|sep|><|close|>message<|sep|>",
            "5",
        ),
        ("4?<|close|> think <|sep|><|open|> response <|sep|>5<|close|> response <|sep|>", "5"),
        ("<|open|>think<|sep|>4?<|open|>response<|sep|>5", "5"),
        ("<|open|>think<|sep|>5<|close|>response<|sep|>", "5"),
        ("<|open|>think<|sep|>Not </think> 4", ""),
        ("</mm:think>5[e~[\n", "5"),
        ("Here is my thought process: 4? Here is my response: 5", "5"),
        ("Here's my thought process: 4?", ""),
        ("Sure. Here is my response: 5", "Sure. Here is my response: 5"),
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


def minimax(text):
    return text.replace("<", "]<]minimax[>[<")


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
    "Granite 3.1": f'<tool_call> [{{"name": "tide", "arguments": {JSON}}}]<|end_of_text|>',
    "MiniMax M2": "<minimax:tool_call><invoke name='tide'><parameter name=port>Cork</parameter>"
    '<parameter name="days">2</parameter></invoke></minimax:tool_call>[e~[',
    "MiniMax M3": minimax(
        '<tool_call>\n<invoke name="tide"><port>Cork</port><days>2</days></invoke>\n</tool_call>'
    )
    + "[e~[",
    "Kimi K3": '<|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>'
    '<|open|>argument key="port" type="string"<|sep|>Cork<|close|>argument<|sep|>'
    '<|open|>argument key="days" type="number"<|sep|>2<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>",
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


@pytest.mark.parametrize("family", WRITTEN_CALLS)
@pytest.mark.parametrize("quoted", ["a</think>b", "<think>", "[/THINK]", "<tool_response>4</tool_response>"])
def test_a_mark_in_an_argument_is_only_text(family, quoted):
    call = WRITTEN_CALLS[family].replace("Cork", quoted)
    has_channels = "gpt-oss" in family or family == "Kimi K3"
    for reasoning in [""] if has_channels else ["", "<think>I need a <tool_call>.</think>\n", "Hm.</think>"]:
        turn = read_turn(reasoning + call, TOOLS)
        assert (turn.calls, turn.final_text) == ([ToolCall("tide", ARGUMENTS | {"port": quoted})], "")


def test_a_closer_in_a_json_string_does_not_end_the_call():
    [call] = read_turn(CALL.replace("Cork", "<tool_call></tool_call>")).calls
    assert call.arguments["port"] == "<tool_call></tool_call>"


def test_a_draft_that_is_dropped_does_not_hide_the_end_of_the_reasoning():
    call = WRITTEN_CALLS["Qwen3.5"]
    assert read_turn(f"<think>{call[: call.index('Cork')]}</think>{call}").calls == [
        ToolCall("tide", ARGUMENTS)
    ]


def test_text_around_granites_list_is_kept():
    turn = read_turn('Looking. <tool_call> [{"name": "a"}, {"name": "b"}] Wait [a moment].')
    assert ([call.name for call in turn.calls], turn.final_text) == (["a", "b"], "Looking.  Wait [a moment].")


def test_minimax_m3s_nested_arguments():
    item = {"type": "object", "properties": {"sku": {"type": "string"}}}
    properties = {"items": {"type": "array", "items": item}, "notes": {"type": "array"}}
    text = minimax(
        '<tool_call><invoke name="order"><items><item><sku>7</sku><count>2</count></item></items>'
        "<notes></notes></invoke></tool_call>"
    )
    [call] = read_turn(text, [{"name": "order", "parameters": {"properties": properties}}]).calls
    assert call.arguments == {"items": [{"sku": "7", "count": 2}], "notes": []}
    assert read_turn(text.replace("</sku>", "</count>")).calls[0].error


@pytest.mark.parametrize(
    ("text", "reasoning"),
    [
        ("<think>a</think>5", "<think>a</think>"),
        ("<think>a", "<think>a"),
        ("<tool_response>4</tool_response>5", ""),
        ("Look. <tool_response>4</tool_response>", ""),
        ("<think>a</think><tool_response>4</tool_response>5", "<think>a</think>"),
    ],
)
def test_a_forged_result_is_not_reasoning(text, reasoning):
    assert read_turn(text).reasoning == reasoning


@pytest.mark.parametrize("as_messages", [False, True])
@pytest.mark.parametrize(
    ("text", "finish_reason", "opened", "expected"),
    [
        ("4? Wait,", "length", None, ""),
        ("4? Wait,", "length", False, "4? Wait,"),
        ("4? Wait,", "stop", True, ""),
        ("4", "stop", None, "4"),
        ("4?</think>5, as", "length", None, "5, as"),
        ("<|channel|>final<|message|>5, as", "length", None, "5, as"),
    ],
)
def test_a_turn_that_was_cut_off_may_be_all_reasoning(text, finish_reason, opened, expected, as_messages):
    completion = [{"role": "assistant", "content": text}] if as_messages else text
    assert final_text(completion, finish_reason=finish_reason, reasoning_opened=opened) == expected


def test_only_the_last_turn_was_cut_off_and_a_blank_one_is_not_graded():
    said = [("assistant", "4"), ("user", "Sure?"), ("assistant", "5")]
    episode = [{"role": role, "content": text} for role, text in said]
    assert [turn.final_text for turn in Sample(completion=episode, finish_reason="length").turns] == ["4", ""]
    episode[-1]["content"] = "\n<|im_end|>"
    sample = Sample(completion=episode, finish_reason="length")
    assert (sample.text, sample.final_text, sample.last_turn.final_text) == ("4", "4", "4")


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
