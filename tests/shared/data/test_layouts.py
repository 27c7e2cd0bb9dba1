import json

import pyarrow.parquet as pq
import pytest

from rewardline import ConfigError, DataError
from rewardline.data.columns import to_sample
from rewardline.data.conversations import split_episode
from rewardline.data.reader import Reader
from rewardline.data.source import Source
from rewardline.data.writer import write_records
from tests.shared.data.published import ASKED, LAYOUTS, gym_response

CALL = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "add", "arguments": {}}}]}
RESULT = {"role": "tool", "content": "4"}
REPLY = {"role": "assistant", "content": "4"}


def read(path, records, need="completion", **options):
    write_records(records, path)
    return Reader(Source(path=path, **options), need)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_tells_a_right_completion_from_a_wrong_one(command, tmp_path, name, suffix):
    reward, task, right, wrong = LAYOUTS[name]
    write_records([task | {"completion": right}, task | {"completion": wrong}], tmp_path / f"in{suffix}")
    done = command("score", f"in{suffix}", rewards=[reward])
    assert [json.loads(line)["score"] for line in done.stdout.splitlines()] == [1, 0], done.stdout
    assert name.partition(" (")[0] in done.stderr.partition("Recognised the layout of")[2]


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_a_prompt_to_train_on(name):
    sample = to_sample(LAYOUTS[name].task, "prompt")
    assert "Add" in str(sample.prompt)
    assert sample.answer is not None


@pytest.mark.parametrize(
    ("name", "needed"),
    [
        ("MMLU-Pro", "A. three\nB. four"),
        ("MMLU", "A. 1\nB. 4"),
        ("LiveCodeBench (rLLM)", "def add(self, a: int, b: int)"),
        ("KodCode", "def add(a, b):"),
        ("MBPP", "assert add(2, 2) == 4"),
    ],
)
def test_the_prompt_holds_what_a_policy_needs_to_answer(name, needed):
    assert needed in to_sample(LAYOUTS[name].task, "prompt").prompt


def test_one_table_may_mix_layouts(tmp_path):
    names = ["Search-R1", "IFEval", "HumanEval", "FlashRAG"]
    tasks = [LAYOUTS[name].task | {"prompt": "Add."} for name in names]
    rows = list(read(tmp_path / "in.parquet", tasks, "prompt"))
    assert [[layout.name for layout in row.layouts] for row in rows] == [[name] for name in names]


def test_the_padding_of_parquet_is_no_argument(tmp_path):
    calls = [{"name": "add", "arguments": {"a": 2}}, {"name": "negate", "arguments": {"b": 1}}]
    tasks = [{"responses_create_params": {"input": ASKED}, "expected_answers": [call]} for call in calls]
    rows = read(tmp_path / "in.parquet", tasks, "prompt")
    assert [row.sample.answer["calls"] for row in rows] == [[call] for call in calls]


def test_the_padding_of_parquet_hides_no_result(tmp_path):
    call = {"type": "function_call", "call_id": "a", "name": "add", "arguments": "{}"}
    output = [
        call,
        {"type": "function_call_output", "call_id": "a", "output": "4"},
        *gym_response("4")["output"],
    ]
    rollout = {"responses_create_params": {"input": ASKED}, "response": {"output": output}}
    (row,) = read(tmp_path / "in.parquet", [rollout])
    assert row.sample.turns[0].calls[0].result == "4"


def test_a_gym_rollout():
    request = {
        "instructions": "Be brief.",
        "input": [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "2+2?"}]}],
        "tools": [{"type": "function", "name": "add", "parameters": {"type": "object"}, "strict": False}],
    }
    response = gym_response("It is") | {
        "incomplete_details": {"reason": "max_output_tokens"},
        "usage": {"output_tokens": 2},
    }
    sample = to_sample({"responses_create_params": request, "response": response, "expected_answer": "4"})
    assert sample.prompt == [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "2+2?"}]
    assert (sample.text, sample.answer, sample.finish_reason, sample.num_tokens) == (
        "It is",
        "4",
        "length",
        2,
    )
    assert sample.info == {
        "expected_answer": "4",
        "tools": [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}],
    }


def test_bfcl_gives_json_schemas_and_knows_when_no_call_is_right():
    task = LAYOUTS["BFCL"].task
    (tool,) = to_sample(task, "prompt").info["tools"]
    assert tool["function"]["parameters"] == {
        "type": "object",
        "properties": {"a": {"type": "number"}, "b": {}},
    }
    assert to_sample(task | {"ground_truth": []}, "prompt").answer == []
    assert to_sample(task | {"ground_truth": None}, "prompt").answer is None
    with pytest.raises(ConfigError, match="several turns"):
        to_sample(task | {"question": [ASKED, ASKED]}, "prompt")


def test_sharegpt():
    turns = [
        ("human", "2+2?"),
        ("function_call", '{"name": "add", "arguments": {}}'),
        ("observation", "4"),
        ("gpt", "4"),
    ]
    record = {"system": "Be brief.", "conversations": [{"from": who, "value": text} for who, text in turns]}
    sample = to_sample(record)
    assert [message["role"] for message in sample.prompt] == ["system", "user"]
    assert [(turn.text, [call.result for call in turn.calls]) for turn in sample.turns] == [
        ("", ["4"]),
        ("4", []),
    ]
    assert to_sample(record, "prompt").prompt == sample.prompt
    with pytest.raises(ConfigError, match="needs `from` and `value`"):
        to_sample({"conversations": ["hello"]})


def test_a_rows_own_answer_and_the_users_columns_outrank_a_layout(tmp_path):
    task = LAYOUTS["DeepCoder"].task
    sample = to_sample(task | {"answer": "4"}, "prompt")
    assert (sample.answer, sample.info["tests"]) == ("4", task["tests"])
    (row,) = read(tmp_path / "in.jsonl", [task | {"gold": "5"}], "prompt", columns={"answer": "gold"})
    assert row.sample.answer == "5"


@pytest.mark.parametrize(
    ("prompt", "episode", "turns"),
    [
        ([*ASKED, REPLY, *ASKED], [CALL, RESULT, REPLY], None),
        (ASKED, [REPLY, {"role": "user", "content": "<tool_response>4</tool_response>"}, REPLY], None),
        (ASKED, [REPLY, {"role": "user", "content": [{"type": "tool_result", "content": "4"}]}, REPLY], None),
        ([*ASKED, REPLY, *ASKED], [REPLY, *ASKED, REPLY], 2),
        (ASKED, [], None),
    ],
)
def test_where_an_episode_starts(prompt, episode, turns):
    assert split_episode(prompt + episode, turns) == (prompt, episode)


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz", "new/out.parquet"])
def test_records_are_written_back_as_they_were(tmp_path, name):
    tasks = [LAYOUTS["verl"].task | {"index": at} for at in range(3)]
    records = [row.record for row in read(tmp_path / "in.parquet", tasks, "prompt")]
    assert [row.record for row in read(tmp_path / name, records, "prompt")] == tasks


def test_writing_loses_no_column_and_no_earlier_file(tmp_path):
    write_records([{"a": 1}, {"b": 2}], path := tmp_path / "out.parquet")
    with pytest.raises(DataError, match="Parquet cannot hold these rows"):
        write_records([{"a": 1}, {"a": "one"}], path)
    assert pq.read_table(path).to_pylist() == [{"a": 1, "b": None}, {"a": None, "b": 2}]
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ConfigError, match="must end in"):
        write_records([], tmp_path / "out.csv")
