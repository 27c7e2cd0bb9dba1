import csv
import gzip
import json
import shutil
import tracemalloc
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewardline import ConfigError, DataError, Sample
from rewardline.data.reader import Reader
from rewardline.data.source import Source
from rewardline.internal.config import Section, dump_yaml, load_config
from tests.shared.data.rows import (
    ARRAY,
    LINES,
    RELEASED,
    ROWS,
    SAMPLES,
    VERL,
    parquet,
    read_samples,
    table,
    workbook,
)


@pytest.fixture
def reader(tmp_path):
    def make(name, content, need="completion", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Reader(Source(path=tmp_path / name, **options), need)

    return make


def samples(reader):
    return [row.sample for row in reader]


TEXTS = {
    "in.jsonl": LINES,
    "lines.json": LINES,
    "in.json": ARRAY,
    "array.jsonl": json.dumps(ROWS),
    "indented.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "in.csv": table(),
    "IN.TSV": table(delimiter="\t"),
    "semicolons.csv": table(delimiter=";"),
    "quoted.txt": table(quoting=csv.QUOTE_ALL),
    "titled.csv": '[Draft] My "answers, v2\nQuestion,42\n\n' + table(),
    "excel.csv": "sep=;\n" + table([row | {"": ""} for row in ROWS], delimiter=";") + ";;;;;;\n \n",
    "capitals.csv": table().replace("question,response,answer", "QUESTION ,Response,Ground Truth"),
    "joined.csv": table(ROWS[:1]) + "\ufeff" + table(ROWS[1:]),
}
SAVES = {
    "plain": (str.encode, None),
    "bom": (lambda text: text.encode("utf-8-sig"), None),
    "crlf": (lambda text: text.replace("\n", "\r\n").encode(), None),
    "cr": (lambda text: text.replace("\n", "\r").encode(), None),
    "utf-16": (lambda text: text.encode("utf-16"), None),
    "utf-16, no mark": (lambda text: text.encode("utf-16-le"), None),
    "windows, named": (lambda text: text.replace("\ufeff", "").encode("cp1252"), "cp1252"),
    "gzip": (lambda text: gzip.compress(text.encode()), None),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("name", TEXTS)
def test_every_form_gives_the_same_samples(reader, name, save):
    encode, encoding = SAVES[save]
    assert samples(reader(name, encode(TEXTS[name]), encoding=encoding)) == SAMPLES


def test_a_code_page_is_never_guessed(reader):
    content = "\n".join(["completion", *["x" * 1000] * 100, "Łódź"]).encode("cp1250")
    with pytest.raises(DataError, match=r"line 102: not UTF-8 text.*--encoding.*cp1250"):
        list(reader("in.csv", content))
    assert samples(reader("in.csv", content, encoding="cp1250"))[-1].completion == "Łódź"


def test_a_workbook(reader):
    rows = [["My title"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]
    assert samples(reader("in.xlsx", workbook(train=rows))) == SAMPLES
    numbers = [["response", "answer"], *(["r", each] for each in (72, 0.1 + 0.2, -2.5, 123456789012, 1e-7))]
    read = reader("in.xlsx", workbook(train=rows, test=numbers), split="test")
    assert [sample.answer for sample in samples(read)] == ["72", "0.3", "-2.5", "123456789012", "0.0000001"]


@pytest.mark.parametrize(
    ("written", "with_comma"),
    [
        ("2,5", "2.5"),
        ("-0,125", "-0.125"),
        ("1.234,5", "1234.5"),
        ("1 234,5", "1234.5"),
        ("1.500", "1500"),
        ("12,5 %", "12.5 %"),
    ],
)
def test_a_decimal_comma_is_never_guessed(reader, written, with_comma):
    text = f"response;answer;bonus\na;7;1\nb;{written};0,5\nc;(1, 2);2\n"
    with pytest.raises(DataError, match=r"line 3: .*decimal comma.*--decimal comma"):
        list(reader("in.csv", text))
    converted = samples(reader("in.csv", text, decimal="comma"))
    assert [sample.answer for sample in converted] == ["7", with_comma, "(1, 2)"]
    assert converted[1].info == {"bonus": 0.5}
    assert samples(reader("in.csv", text, decimal="point"))[1].answer == written


@pytest.mark.parametrize("answers", [["1,3", "0.5"], ["10,000", "1.500"]])
def test_answers_that_show_their_decimal_point_stay_as_written(reader, answers):
    text = table([{"response": "r", "answer": answer} for answer in answers])
    assert [sample.answer for sample in samples(reader("in.csv", text))] == answers


@pytest.mark.parametrize(
    ("columns", "answer"),
    [
        ({"solution": ["Add them."], "final_answer": ["2"]}, ["2"]),
        ({"Golden Answer": "2"}, "2"),
        ({"target": "2", "gold": "2", "label": True}, "2"),
        ({"answer": None, "label": "2"}, "2"),
        ({"answer": "2", "final_answer": "3", "model_answer": "4"}, "2"),
    ],
)
def test_the_answers_column(reader, columns, answer):
    assert samples(reader("in.jsonl", json.dumps({"response": "r"} | columns)))[0].answer == answer


def test_parquet(reader):
    assert samples(reader("in.parquet", parquet(ROWS))) == SAMPLES
    odd = {"completion": b"text", "answer": Decimal("1.50"), "day": date(2020, 1, 2), "image": b"\xff"}
    assert samples(reader("odd", parquet([odd]))) == [
        Sample(completion="text", answer="1.50", info={"day": "2020-01-02", "image": "/w=="})
    ]


def test_verl_layout(reader):
    (sample,) = samples(reader("in.parquet", parquet([VERL]), "prompt"))
    assert (sample.prompt, sample.answer) == (VERL["prompt"], "4")
    assert sample.info == {key: VERL[key] for key in ("data_source", "reward_model", "extra_info")}
    assert samples(reader("pandas.csv", table([VERL]), "prompt")) == [sample]

    assert samples(reader("in.jsonl", json.dumps(VERL), "prompt")) == [sample]
    named = reader("in.jsonl", json.dumps(VERL), "prompt", columns={"answer": "reward_model.ground_truth"})
    assert samples(named) == [sample]


def test_it_says_what_it_took_and_passed_over(reader):
    rows = reader("in.csv", "My \x1b[31mtitle\nproblem;question;label;Note\np;q;0.5;n\n", "prompt")
    assert samples(rows) == [
        Sample(prompt="q", completion="", answer="0.5", info={"problem": "p", "Note": "n"})
    ]
    columns, title = rows.describe().splitlines()
    assert columns.endswith("in.csv: prompt = question; answer = label; info = problem, Note")
    assert title.endswith(r"the header is on line 2; not read: My \x1b[31mtitle")


def test_numbers_that_stay_text_are_reported(reader):
    rows = reader("in.csv", "response;bonus;level\na;1;1\nb;0,5;2\n")
    assert [sample.info for sample in samples(rows)] == [
        {"bonus": "1", "level": 1},
        {"bonus": "0,5", "level": 2},
    ]
    assert rows.describe().endswith("in.csv: the column 'bonus' stays text, since line 3 has '0,5'")


def test_a_list_that_is_too_short_is_named(tmp_path):
    class Judge(Section):
        scale: tuple[float, float]

    (tmp_path / "in.yaml").write_text("scale: [1e-5]")
    with pytest.raises(ConfigError, match=r"scale\[1\]: is required"):
        load_config(Judge, tmp_path / "in.yaml")


def test_a_config_copied_from_a_web_page(tmp_path):
    (tmp_path / "in.yaml").write_text("path: a\nsplit:\xa0b\nsubset: c\n")
    with pytest.raises(ConfigError, match="Line 2 has a no-break space"):
        load_config(Source, tmp_path / "in.yaml")


def test_options_name_other_columns(reader):
    text = "Task Text,solution,label,gold,id\nq,s,l,12,1.5\n"
    columns = {
        "prompt": "task_text",
        "completion": "solution",
        "answer": "gold",
        "group": "Task Text",
        "id": None,
    }
    assert samples(reader("in.csv", text, columns=columns)) == [
        Sample(prompt="q", completion="s", answer="12", group="q", info={"label": "l", "id": 1.5})
    ]


def test_a_conversation_ends_with_its_completion(reader):
    turns = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
    assert samples(reader("in.jsonl", json.dumps({"messages": turns}))) == [
        Sample(prompt=turns[:1], completion=turns[1:])
    ]


def test_table_dialects(reader):
    expected = [Sample(prompt="a, b", completion="c")]
    assert samples(reader("in.csv", 'prompt, response\n"a, b", "c"\n')) == expected
    assert samples(reader("in.csv", "prompt~response\na, b~c\n", delimiter="~")) == expected
    assert samples(reader("in.tsv", 'response\n"Hi" he said\n', quoted=False))[0].text == '"Hi" he said'


def test_rows_under_a_key(reader):
    document = json.dumps({"version": 1, "train": [{"response": "x"}], "test": ROWS})
    assert samples(reader("in.json", document, split="test")) == SAMPLES
    with pytest.raises(DataError, match="if the rows are under 'train', give --split train"):
        list(reader("in.json", document))


BROKEN = [
    *(
        ("in.csv", f"completion\nx\n{text}\n".encode(encoding), {}, "line 3: not UTF-8 text.*--encoding")
        for text, encoding in {
            "Сколько?": "cp1251",
            "法国的首都是哪里？": "gbk",
            "フランスの首都はどこですか": "cp932",
            "l’élève": "cp1252",
        }.items()
    ),
    ("in.csv", "completion\né\n".encode() + "é\n".encode("cp1252"), {}, "line 3: not UTF-8 text"),
    ("in.csv", "prompt,response\n\nq,1,000\n", {}, "line 3: the header has 2 cells, and this row 3"),
    ("in.csv", 'prompt,response\n"a\nb",c\nq\n', {}, "line 4: the header has 2 cells, and this row 1"),
    ("in.csv", 'prompt,response\nq,"open\nr,s\n', {}, "line 2: a quoted cell does not end"),
    ("in.csv", "id,prompt,response\nTotal,,\n", {}, "line 2: prompt, response are empty"),
    ("in.csv", "Response,response\na,b\n", {}, "line 1: two columns are named 'response'"),
    ("in.csv", "text,key\na,b\n", {}, "no header names.*text,key.*--column prompt=NAME"),
    ("in.csv", table(), {"columns": {"answer": "levl"}}, "unknown column 'levl'; did you mean 'level'"),
    ("in.csv", table(), {"split": "test"}, "is one table, so it has no split"),
    ("in.json", ARRAY[:-2], {}, "the file is cut short"),
    ("in.json", ARRAY.replace('"b"', "b"), {}, "line 11: not valid JSON"),
    ("in.json", '[{"response": "a"},\n 5]', {}, "row 2 must be one JSON object"),
    ("in.json", '[{"response": "a"}, {"text": "b"}]', {}, "row 2: no completion.*The row has text"),
    ("in.json", '{"train": []}', {"split": "trian"}, "did you mean 'train'"),
    ("in.jsonl.gz", gzip.compress(LINES.encode())[:-9], {}, "gzip data is damaged or cut short"),
    ("in.parquet", parquet(ROWS)[:-9], {}, "Parquet data is damaged or cut short"),
    ("in.xlsx", b"PK\x03\x04...", {}, "cannot be read as a workbook"),
    ("in.xlsx", workbook(a=[["response"]], b=[["response"]]), {}, "has the sheets 'a', 'b'.*--split"),
    (
        "in.xlsx",
        workbook(a=[["response", "answer"], ["r", date(2020, 1, 2)]]),
        {},
        "line 2: .*stored as a date",
    ),
    ("in.csv", "prompt,response,answer\nq,r,1\nTotal,,1\n", {}, "line 3: it has only 'Total' and numbers"),
    ("in.csv", "id,prompt,response,answer\n1,q,r,1\nRazem,,,1\n", {}, "line 3: prompt, response are empty"),
    (
        "in.jsonl",
        '{"response": "r", "target": 1, "gold": 2}',
        {},
        "'target' or in 'gold'.*--column answer=gold",
    ),
    ("in.jsonl", '{"response": "r", "solution": 1, "short_answer": 2}', {}, "--column answer=short_answer"),
    (
        "in.jsonl",
        '{"response": "r", "choices": ["a", "b"], "answer": 2}',
        {},
        "not the index of one of its 2",
    ),
]


@pytest.mark.parametrize(("name", "content", "options", "message"), BROKEN, ids=[case[3] for case in BROKEN])
def test_what_is_broken_is_named(reader, name, content, options, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        list(reader(name, content, **options))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(answers=st.lists(JSON, max_size=4), indent=st.sampled_from([None, 1]))
def test_an_array_holds_whatever_python_writes(tmp_path_factory, answers, indent):
    path = tmp_path_factory.getbasetemp() / "array.json"
    path.write_text(json.dumps([{"completion": "", "answer": each} for each in answers], indent=indent))
    assert [sample.answer for sample in read_samples(path)] == answers


def test_rows_that_follow_a_nan_are_read_once_each(reader):
    rows = [{"completion": "x" * 1000, "id": at} for at in range(200)]
    rows[150] |= {"score": float("nan"), "answer": 10**30}
    read = samples(reader("in.json", json.dumps({"test": rows}), split="test"))
    assert ([sample.id for sample in read], read[150].answer) == (list(range(200)), 10**30)


@pytest.mark.slow
def test_a_large_table_is_not_held_in_memory(reader):
    rows = reader("large", table([{"response": "x" * 10_000, "n": 1}] * 1000))
    tracemalloc.start()
    count = sum(1 for _ in rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 3_000_000) == (1000, True)


def test_a_pattern_reads_files_in_order(tmp_path):
    (tmp_path / "b.csv").write_text(table(ROWS[1:]))
    (tmp_path / "a.csv").write_text(table(ROWS[:1]))
    assert [sample.id for sample in read_samples(tmp_path / "*.csv")] == ["a", "b", "c"]


def test_what_the_first_release_read_gives_the_same_samples():
    """`released/` was written by version 0.1.0: a run, a score file, and its reader's samples."""
    for key, expected in json.loads((RELEASED / "samples.json").read_text()).items():
        name, need = key.split(":")
        for each in expected:  # that version left verl's answer out of JSON Lines, which was a fault
            if verl := each.get("info", {}).get("reward_model"):
                each["answer"] = verl["ground_truth"]
            if each.get("info") == {
                "question": "shadowed",
                "label": 1,
            }:  # and it let a null column hide these
                each |= {"prompt": "shadowed", "answer": 1, "info": {}}
            for key_of_line in ("result", "step", "format_version"):  # these are now in `Row.rollout`
                each.get("info", {}).pop(key_of_line, None)
        assert list(read_samples(RELEASED / name, need)) == [Sample(**each) for each in expected], key
    assert len(list(read_samples(RELEASED / "run"))) == 14


def test_a_source_in_a_config(tmp_path):
    class Data(Section):
        train: Source
        eval: Source

    (path := tmp_path / "run.yaml").write_text("train: a/b\neval: a/b")
    config = load_config(Data, path, ["eval.split=test", "eval.columns.answer=gold"])
    assert config.eval == Source(path="a/b", split="test", columns={"answer": "gold"})
    path.write_text(dump_yaml(config))
    assert (load_config(Data, path), path.read_text().startswith("train: a/b\n")) == (config, True)
    with pytest.raises(ConfigError, match="did you mean 'split'"):
        load_config(Data, path, ["train.spilt=test"])
    with pytest.raises(ConfigError, match="did you mean 'answer'"):
        load_config(Data, path, ["train.columns.anwser=gold"])


def test_a_growing_run_gives_the_same_rows_on_every_pass(tmp_path):
    run = shutil.copytree(RELEASED / "run", tmp_path / "run")
    file = run / "rollouts/train-000001.jsonl"
    whole = file.read_bytes()
    file.write_bytes(whole[:-20])
    rows = Reader(run)
    file.write_bytes(whole * 2)
    assert len(samples(rows)) == 13
    assert "line 6 is not finished" in rows.describe()


def test_a_rollouts_own_columns_may_have_the_names_of_the_runs(reader):
    line = json.loads((RELEASED / "run/rollouts/train-000001.jsonl").read_text().splitlines()[0])
    info, context = {"step": "two", "result": "mine"}, {"step": 0, "max_steps": 9}
    (row,) = reader("in.jsonl", json.dumps(line | {"info": info, "context": context, "source": "math"}))
    assert (row.sample.info, row.rollout.context, row.rollout.step) == (info, context, 1)
