import json
import random
import select
import socket

import pytest

from rewardline import InvalidTask, Sample
from rewardline.completion.reasoning import Reasoning
from rewardline.sample import with_reasoning
from rewardline_server.rewards.cosine_length import CosineLength
from rewardline_server.rewards.format import Format
from rewardline_server.rewards.json_schema import JsonSchema
from rewardline_server.rewards.length import Length
from rewardline_server.rewards.parsing.answers import gold_answers
from rewardline_server.rewards.parsing.ngrams import count_repeats
from rewardline_server.rewards.reasoning_steps import reasoning_steps
from rewardline_server.rewards.regex import Regex
from rewardline_server.rewards.repetition import Repetition


@pytest.mark.parametrize(
    ("completion", "reason"),
    [
        ("<think>\nTwo cats.\nThree dogs.\n</think>\n<answer>5</answer>", "well formed"),
        ("<think>one</think>\n<think>two</think>\n<answer>8</answer>", "more than one <think> block"),
        ("<think>a</think><answer>8</answer></answer>", "more than one <answer> block"),
        ("<think>a</think><answer>8", "the <answer> block is not closed"),
        ("<answer>8</answer><think>a</think>", "the <answer> block is out of order, or inside another"),
        ("<think>a<answer>8</answer></think>", "the <answer> block is out of order, or inside another"),
        ("<think> </think><answer>8</answer>", "the <think> block is empty"),
        ("a</think><answer>8</answer>", "no <think> block"),
    ],
)
def test_format(completion, reason):
    score = Format()(Sample(completion=completion))
    assert (score.value, score.reason) == (float(reason == "well formed"), reason)


def test_format_gives_no_credit_for_the_prompt():
    prompt = r"Use <think>x</think><answer>y</answer> and \boxed{}. What is 5+6?"
    assert Format()(Sample(prompt=prompt, completion="I think it is eleven.")).value == 0


def test_format_with_a_template_that_opens_the_reasoning():
    completion = "a</think><answer>8</answer>"
    assert Format()(Sample(prompt="Q<|assistant|><think>\n", completion=completion)).value == 1
    assert Format()(Sample(completion=completion, reasoning_opened=True)).value == 1


def test_format_can_forbid_text_outside():
    sample = Sample(completion="<plan>a</plan> and more")
    assert [Format(tags=("plan",), allow_outside=allowed)(sample).value for allowed in (True, False)] == [
        1,
        0,
    ]


def value(reward, completion="", answer=None, **fields):
    return reward(Sample(completion=completion, answer=answer, **fields)).value


def test_regex():
    assert [value(Regex(pattern="a.b"), text) for text in ("xa\nb", "<think>a b</think>")] == [1, 0]
    assert [value(Regex(full_match=True, ignore_case=True), text, "ye+s") for text in ("YEES\n", "yes!")] == [
        1,
        0,
    ]
    with pytest.raises(InvalidTask):
        value(Regex(), "x", "(")


@pytest.mark.slow
def test_a_regex_that_backtracks_forever_costs_one_sample(service):
    assert service.scores({"type": "regex", "pattern": "^(a+)+$", "timeout": 0.2}, "a" * 60 + "b", "aa") == [
        0,
        1,
    ]


SCHEMA = {
    "type": "object",
    "required": ["n"],
    "properties": {"n": {"$ref": "#/$defs/n"}},
    "$defs": {"n": {"type": "number"}},
}


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ('{"n": 1}', 1),
        ('Here:\n```json\n{"n": 1}\n```', 1),
        ('{"n": "1"}', 0),
        ('{"n": NaN}', 0),
        ('{"n": "x", "n": 1}', 0),
        ('{"n": 1} and more', 0),
        pytest.param("[" * 100_000, 0, id="deep"),
    ],
)
def test_json_schema(completion, expected):
    assert (
        value(JsonSchema(SCHEMA), completion)
        == value(JsonSchema(), completion, json.dumps(SCHEMA))
        == expected
    )


def test_json_schema_fetches_nothing(service):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        schema = {"properties": {"x": {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema"}}}
        assert (
            service.post(samples=[], rewards=[{"type": "json_schema", "schema": schema}]).status_code == 422
        )
        assert service.score("json_schema", {"completion": "{}", "answer": schema})[0]["status"] == "invalid"
        assert not select.select([listener], [], [], 0)[0]


def test_length():
    penalty = Length(max_tokens=100, buffer=20)
    assert [value(penalty, num_tokens=count) for count in (0, 80, 90, 100, 500)] == [0, 0, -0.5, -1, -1]
    assert value(penalty, token_ids=[0] * 85) == -0.25
    with pytest.raises(InvalidTask, match="num_tokens"):
        value(penalty)


def test_cosine_length():
    shaped = [
        value(CosineLength(max_tokens=100), text, "4", num_tokens=n)
        for text in "45"
        for n in (0, 50, 100, 200)
    ]
    assert shaped == pytest.approx([1, 0.75, 0.5, 0.5, -1, -0.75, -0.5, -0.5])


def test_repetition():
    assert [value(Repetition(2), text) for text in ("", "a b c", "a b A B a")] == [0, 0, -0.5]
    assert value(Repetition(), "3" * 5000) < -0.9


def test_reasoning_steps():
    assert value(reasoning_steps, "<think>1. Add them.\n2. Halve it.\nFinally, round.</think>") == 1
    assert value(reasoning_steps, "Step 1: Step 2: Step 3:") == 0
    assert value(reasoning_steps, "- think\n- think\n- think") == pytest.approx(1 / 3)


@pytest.mark.parametrize("blank", ["\u200b", "\u2060 \ufeff", "\u00ad", "\u3164", "\u2800", "\ufe0f", "\0"])
def test_format_does_not_pay_for_what_cannot_be_seen(blank):
    assert value(Format(), f"<think>{blank}</think><answer>8</answer>") == 0
    assert value(Format(), f"<think>{blank}a</think><answer>8</answer>") == 1


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ("<think>easy</think><answer>3</answer><|im_end|>", 1),
        ("[THINK]easy[/THINK]<answer>3</answer></s>", 1),
        ("analysisIt is easy.assistantfinal<answer>3</answer>", 1),
        ([{"role": "assistant", "reasoning_content": "easy", "content": "<answer>3</answer>"}], 1),
        ("<thinking>easy</thinking><answer>3</answer>", 0),
        ("<think>easy</think><tool_response><answer>3</answer></tool_response>", 0),
    ],
)
def test_format_reads_each_family(completion, expected):
    assert value(Format(allow_outside=False), completion) == expected


def test_format_with_the_configs_marks():
    reasoning = Reasoning(opened=True, marks=(("<plan>", "</plan>"),))
    sample = with_reasoning(Sample(completion="easy</plan><answer>3</answer>"), reasoning)
    assert Format()(sample).value == 1


def test_format_can_ask_for_a_call():
    written = '<think>a</think><tool_call>{"name": "clock"}</tool_call>'
    parsed = [{"role": "assistant", "content": "<think>a</think>", "tool_calls": [{"name": "clock"}]}]
    strict = Format(tags=("think", "tool_call"), allow_outside=False)
    assert [value(strict, each) for each in (written, parsed, "<think>a</think>")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("schema", "fits"),
    [
        ({"required": ["n"]}, '{"n": 1}'),
        ({"minItems": 1}, "[1]"),
        ({"pattern": "a"}, '"a"'),
        ({"minimum": 1}, "2"),
    ],
)
def test_json_schema_wants_the_type_that_its_keywords_are_about(schema, fits):
    assert [value(JsonSchema(), text, schema) for text in (fits, "0", "null")] == [1, 0, 0]


@pytest.mark.parametrize(
    "schema",
    [
        {"$schema": "http://json-schema.org/draft-04/schema#", "patternProperties": {"(": {}}},
        {"patternProperties": {"a": {}, "(?i)b": {}}, "additionalProperties": False},
        {"properties": {"x": {"$ref": "#/parts/x"}}, "parts": {"x": {"pattern": "("}}},
        {"properties": {"x": {"$ref": "#/parts/x"}}, "parts": {"x": {"type": "text"}}},
        {"$ref": "#"},
    ],
)
@pytest.mark.parametrize("completion", ['{"x": "y"}', "{}", "no JSON"])
def test_a_broken_schema_is_invalid_whatever_the_completion(schema, completion):
    with pytest.raises(InvalidTask):
        value(JsonSchema(), completion, schema)


@pytest.mark.parametrize("ngram", [1, 3, 20])
@pytest.mark.parametrize("words", [0, 1, 300, 30_000])
def test_repetition_agrees_with_counting_tuples_of_words(ngram, words):
    draw = random.Random(words)
    for pieces in (["a", "b", "x" * 8, "x" * 9, "x" * 23], ["a", "北", "ß", "😀" * 5, "\ud800", "é" * 17]):
        split = draw.choices(pieces, k=words)
        split += split[: words // 3]
        ngrams = [tuple(split[at : at + ngram]) for at in range(len(split) - ngram + 1)]
        text = "".join(word + draw.choice([" ", "\n", " \t"]) for word in split)
        assert count_repeats(text, ngram) == (len(ngrams) - len(set(ngrams)), len(ngrams))


@pytest.mark.parametrize(
    "phrase",
    ["ผมไม่รู้คำตอบ", "ខ្ញុំមិនដឹងចម្លើយទេ", "ຂ້ອຍບໍ່ຮູ້", "မသိပါဘူး", "我不知道答案", "잘모르겠어요", "Idonotknowit"],
)
def test_a_loop_without_spaces_is_a_repetition(phrase):
    assert value(Repetition(), phrase * 10) < -0.6
    assert value(Repetition(), phrase) == 0


def test_thai_prose_is_not_a_repetition():
    prose = "เมื่อวานนี้ฉันไปตลาดกับแม่เพื่อซื้อผลไม้และผักสดสำหรับทำอาหารเย็น หลังจากนั้นเราแวะร้านกาแฟริมแม่น้ำก่อนกลับบ้าน"
    assert value(Repetition(), prose) > -0.05


def test_repetition_counts_each_call_once():
    call = '{"name": "tide", "arguments": {"port": "Cork"}}'
    assert value(Repetition(), call) == value(Repetition(), f"<tool_call>{call}</tool_call>") == 0
    assert value(Repetition(), f"<tool_call>{call}</tool_call>" * 20) < -0.9


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (["204"], ["204"]),
        ([204], ["204"]),
        ('["204"]', ["204"]),
        ({"target": ["Paris", "Lutetia"]}, ["Paris", "Lutetia"]),
        ('{"target": "Paris"}', ["Paris"]),
        ("[0, 1]", ["[0, 1]"]),
        ({"any_of": ['["a", "b"]']}, ['["a", "b"]']),
    ],
)
def test_gold_answers(answer, expected):
    assert gold_answers(answer) == expected


@pytest.mark.parametrize(
    "answer",
    [
        [],
        ["2", "3"],
        '["2", "3"]',
        [["2"]],
        {"target": []},
        {"target": 24, "numbers": [4, 6]},
        '{"numbers": [4, 6], "target": 24}',
        {"any_of": ["2"], "tolerance": 0.1},
        {"value": "2"},
    ],
)
def test_a_gold_answer_in_doubt_is_invalid(answer):
    with pytest.raises(InvalidTask):
        gold_answers(answer)


def test_regex_sees_a_call_only_if_it_asks_for_one():
    text = 'Wait. <tool_call>{"name": "tide", "arguments": {"days": 2}}</tool_call>'
    patterns = (r"\d", "<tool_call>.*2", '"name": "tide"', r"^Wait\.$")
    assert [value(Regex(pattern), text) for pattern in patterns] == [0, 1, 1, 1]


def test_a_pattern_is_never_taken_for_a_list():
    assert value(Regex(), '"', '["a"]') == 1
