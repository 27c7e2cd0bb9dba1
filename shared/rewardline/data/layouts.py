"""What is particular to each published data set: the columns that mark it, and where its fields are.

Answers are passed on as they are stored. Reading them is the rewards' work.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from rewardline.data import code_layouts, conversations
from rewardline.data.records import ArrowRecord, Record, without_nulls
from rewardline.errors import ConfigError
from rewardline.internal.dotted_path import look_up, parsed, plain_name

Rule = str | Callable[[Record], Any]
"""A column's dotted path, or a function of the row. `None` leaves the field to the usual columns."""


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    marks: tuple[str, ...]
    """The columns, or paths inside them, that a row of this layout fills."""
    rules: Mapping[str, Rule] = field(default_factory=dict)
    """How to read each of a sample's fields. Any other name is a key of `info`, for rows that have no such column."""
    rewards: tuple[str, ...] = ()
    """The verifiers that can read its answers. Empty if that differs from row to row."""
    replaces: tuple[str, ...] = ()
    """Columns that stay out of `info`, since the row holds them in another form."""
    unless: tuple[str, ...] = ("answer", "ground_truth")
    """Columns that rule the layout out. Beside a row's own answer, tests are there for `answer_from`."""

    def fits(self, record: Record) -> bool:
        # A table that mixes several data sets has all their columns, and fills each row's others with nulls.
        is_marked = all(look_up(record, mark) is not None for mark in self.marks)
        return is_marked and _first(record, *self.unless) is None

    def read(self, name: str, record: Record) -> Any:
        rule = self.rules[name]
        return look_up(record, rule) if isinstance(rule, str) else rule(record)


def _columns(*paths: str, **renamed: str) -> Rule:
    """An object of those of these columns that a row fills."""
    named = {path.rpartition(".")[2]: path for path in paths} | renamed
    return lambda row: {
        key: value for key, path in named.items() if (value := look_up(row, path)) is not None
    }


def _first(row: Record, *columns: str) -> Any:
    return next((row[column] for column in columns if row.get(column) is not None), None)


def _task_with(addition: Callable[[Record], str]) -> Rule:
    """The task's text, and then what a policy needs to answer it. A row's own `prompt` is left as it is."""

    def prompt(row: Record) -> Any:
        task = _first(row, "question", "problem", "question_content", "text")
        if row.get("prompt") is not None or not isinstance(task, str):
            return None
        return f"{task}\n\n{more}" if (more := addition(row)) and more not in task else task

    return prompt


def _starter_code(row: Record) -> str:
    code = str(row.get("starter_code") or "").strip()
    return f"```python\n{code}\n```" if code else ""


def _declarations(row: Record) -> str:
    functions = parsed(row.get("test_info"))
    lines = (
        [look_up(each, "function_declaration") for each in functions] if isinstance(functions, list) else []
    )
    return _starter_code({"starter_code": "\n".join(str(line) for line in lines if line)})


def _first_test(row: Record) -> str:
    tests = parsed(row["test_list"])
    return f"It must pass tests such as:\n{tests[0]}" if isinstance(tests, list) and tests else ""


def _options(row: Record) -> list[Any]:
    options = parsed(_first(row, "options", "choices"))
    if isinstance(options, dict):  # ARC has {text, label}, and others {A, B}
        options = options.get("text", list(options.values()))
    return (
        options
        if isinstance(options, list) and all(isinstance(each, str | int | float) for each in options)
        else []
    )


def _lettered_options(row: Record) -> str:
    return "\n".join(
        f"{letter}. {text}" for letter, text in zip(ascii_uppercase, _options(row), strict=False)
    )


def _letter_of_index(row: Record) -> str | None:
    """MMLU stores the right option's place, counted from 0. A table holds that number as text."""
    index, options = _first(row, "answer", "label"), _options(row)
    if not options or not re.fullmatch(r"[0-9]{1,2}", str(index)):
        return None
    if int(index) < min(len(options), len(ascii_uppercase)):
        return ascii_uppercase[int(index)]
    raise ConfigError(
        f"the answer {index} is not the index of one of its {len(options)} choices, counted from 0; "
        "write the answers as letters, or give --column answer=NAME to take them as they are"
    )


def _letter_of_key(row: Record) -> str | None:
    """Some of ARC's options are labelled with digits."""
    labels, key = look_up(row, "choices.label"), _first(row, "answerKey", "answerkey")
    return ascii_uppercase[labels.index(key)] if key in labels[: len(ascii_uppercase)] else None


def _question_with_tables(row: Record) -> str:
    tables = parsed(row.get("db_tables"))
    if not isinstance(tables, dict):
        return str(row["query"])
    listed = (f"{name}({', '.join(columns)})" for name, columns in tables.items() if columns)
    return "\n".join([str(row["query"]), "", "Tables:", *listed])


def _strict_schema(schema: Any) -> Any:
    """Gym requires every property that a schema lists, and allows no other."""
    if not isinstance(schema, dict):
        return schema
    strict = {key: _strict_schema(value) for key, value in schema.items()}
    if isinstance(properties := schema.get("properties"), dict):
        strict["properties"] = {name: _strict_schema(each) for name, each in properties.items()}
        strict |= {"required": list(properties), "additionalProperties": False}
    return strict


def _bfcl_prompt(row: Record) -> Any:
    first, *later = parsed(row["question"])
    if later:
        raise ConfigError(
            "BFCL's tasks of several turns need its own environments; only single turns are read"
        )
    return first


def _bfcl_answer(row: Record) -> Any:
    # Accepted values are always in lists, so a null is only the padding of a Parquet struct.
    return without_nulls(parsed(row.get("ground_truth")))


def _gym_finish_reason(row: Record) -> str | None:
    if look_up(row, "response.incomplete_details.reason") == "max_output_tokens":
        return "length"
    return "stop" if look_up(row, "response.status") == "completed" else None


def _unpadded(row: Record, path: str) -> Any:
    """A value without the nulls that Parquet adds. They would count as a call's arguments or hide a tool's result."""
    value = look_up(row, path)
    return without_nulls(value) if isinstance(row, ArrowRecord) else value


def _gym_calls(row: Record) -> Record:
    """Gym grades the calls of every turn, and passes over arguments beyond those that it expects."""
    return {"calls": parsed(_unpadded(row, "expected_answers")), "scope": "episode", "extra_arguments": True}


def _gym_grading_mode(row: Record) -> str | None:
    """Gym's default for a choice is a box with one letter. Its rollouts drop the mode, so the prompt must ask."""
    is_choice = row["expected_answer"] in list("ABCDEFGHIJ")
    asks_for_box = "boxed" in str(look_up(row, f"{_GYM}.input"))
    return "strict_single_letter_boxed" if is_choice and asks_for_box else None


def _tools_in(path: str) -> Rule:
    return lambda row: conversations.chat_tools(parsed(look_up(row, path)))


_GYM, _VERL = "responses_create_params", "reward_model.ground_truth"
_CHOICE, _SQL = ("multiple_choice",), ("sql",)
_CODE, _SHORT_ANSWER, _TOOL_CALL = ("code",), ("exact_match", "f1"), ("tool_call",)
_WITH_STARTER_CODE = _task_with(_starter_code)
_GYM_ANSWER: dict[str, Rule] = {"answer": "expected_answer", "grading_mode": _gym_grading_mode}

# fmt: off
CONVERSATIONS = (
    Layout("a run's rollouts", ("format_version", "step", "result.components"), unless=(),
           replaces=("format_version", "step", "result", "context", "source", "request")),
    Layout("NeMo Gym", (f"{_GYM}.input",), {
        "prompt": lambda row: conversations.from_responses_request(parsed(row[_GYM])),
        "completion": lambda row: _unpadded(row, "response.output"),
        "finish_reason": _gym_finish_reason,
        "num_tokens": "response.usage.output_tokens",
        "tools": _tools_in(f"{_GYM}.tools"),
    }, replaces=(_GYM, "response"), unless=()),
    Layout("ShareGPT", ("conversations.0",), {
        "prompt": lambda row: conversations.from_sharegpt(row)[0],
        "completion": lambda row: conversations.from_sharegpt(row)[1],
    }, unless=("prompt", "question", "problem", "messages")),
)
"""Layouts that say only where the prompt and the completion are. They combine with those below."""

TASKS = (
    Layout("Search-R1", (f"{_VERL}.target",), {"answer": _VERL}, _SHORT_ANSWER, unless=()),
    Layout("verl", (_VERL,), {"answer": _VERL}, unless=()),
    Layout("SkyRL", ("reward_spec.ground_truth",), {"answer": "reward_spec.ground_truth"}, unless=()),
    Layout("reasoning-gym", ("metadata.source_dataset",), {}, ("reasoning_gym",), unless=()),
    Layout("FlashRAG", ("golden_answers",), {
        "answer": lambda row: {"target": parsed(row["golden_answers"])},
    }, _SHORT_ANSWER),
    Layout("MMLU-Pro", ("options", "answer_index"), {
        "prompt": _task_with(_lettered_options),
    }, _CHOICE, unless=()),
    Layout("ARC", ("choices.text", "choices.label.0"), {
        "prompt": _task_with(_lettered_options), "answer": _letter_of_key,
    }, _CHOICE),
    Layout("MMLU", ("choices.1",), {
        "prompt": _task_with(_lettered_options), "answer": _letter_of_index,
    }, _CHOICE, unless=()),
    Layout("BIG-Bench", ("input", "target"), {"prompt": "input"}, unless=("prompt", "question", "instruction")),
    Layout("IFEval", ("instruction_id_list",), {"answer": _columns("instruction_id_list", "kwargs")}, ("ifeval",)),
    Layout("Tulu's RLVR for instructions", ("ground_truth", "constraint_type"), {}, ("ifeval",), unless=()),
    Layout("BFCL", ("function", "question.0.0.role"), {
        "prompt": _bfcl_prompt, "answer": _bfcl_answer, "tools": _tools_in("function"),
    }, _TOOL_CALL, unless=("answer",)),
    Layout("xLAM", ("query", "answers", "tools"), {
        "prompt": "query", "answer": lambda row: _unpadded(row, "answers"),
    }, _TOOL_CALL),

    Layout("BIRD", ("db_id", "SQL"), {
        "prompt": _task_with(lambda row: str(row.get("evidence") or "")), "answer": "SQL",
    }, _SQL),
    Layout("NeMo Gym's bird_sql", ("db_id", "gt_sql"), {"answer": "gt_sql"}, _SQL),
    Layout("NeMo Gym's spider2_lite", ("db_id", "gold_sql"), {"answer": "gold_sql"}, _SQL),
    Layout("Spider", ("db_id", "query"), {"answer": "query"}, _SQL),
    Layout("InterCode's Spider", ("db", "gold", "query"), {
        "prompt": _question_with_tables, "answer": "gold", "db_id": "db",
    }, _SQL),
    Layout("Gretel's text-to-SQL", ("sql_prompt", "sql_context", "sql"), {
        "prompt": lambda row: f"{row['sql_prompt']}\n\n{row['sql_context']}",
        "answer": _columns(query="sql", setup="sql_context"),
    }, _SQL),

    Layout("NeMo Gym's structured_outputs", ("schema_str",), {
        "answer": lambda row: _strict_schema(parsed(str(row["schema_str"]).strip())),
    }, ("json_schema",)),
    Layout("NeMo Gym's mcqa", ("expected_answer", "options"), _GYM_ANSWER, _CHOICE),
    Layout("NeMo Gym", ("expected_answer", _GYM), _GYM_ANSWER),
    Layout("NeMo Skills", ("expected_answer",), {"answer": "expected_answer"}),
    Layout("NeMo Gym's xlam_fc", ("expected_answers", _GYM), {"answer": _gym_calls}, _TOOL_CALL),
    Layout("NeMo Gym's code_gen", ("verifier_metadata.unit_tests",), {
        "answer": lambda row: {"unit_tests": look_up(row, "verifier_metadata.unit_tests"), "compare": "lines"},
    }, _CODE),
    Layout("NeMo Gym's instruction_following", ("verifier_metadata.instruction_id_list",), {
        "answer": _columns("verifier_metadata.instruction_id_list", "verifier_metadata.kwargs"),
    }, ("ifeval",)),

    Layout("HumanEval-X", ("task_id", "prompt", "declaration", "test"), {
        "answer": code_layouts.humaneval_x_answer,
    }, _CODE),
    Layout("MultiPL-E", ("prompt", "tests", "language", "stop_tokens"), {
        "answer": code_layouts.multipl_e_answer,
    }, _CODE),
    Layout("Codeforces", ("official_tests",), {
        "prompt": code_layouts.codeforces_prompt, "answer": code_layouts.codeforces_answer,
    }, _CODE, replaces=("official_tests",)),
    Layout("LeetCodeDataset", ("query", "test", "entry_point"), {
        "prompt": "query", "answer": _columns("test", "entry_point"),
    }, _CODE),
    Layout("BigCodeBench", ("instruct_prompt", "test"), {
        "prompt": "instruct_prompt", "answer": _columns("test", "entry_point", starter_code="code_prompt"),
    }, _CODE),
    Layout("HumanEval", ("test", "entry_point"), {
        "answer": _columns("test", "entry_point", starter_code="prompt"),
    }, _CODE),
    Layout("MBPP", ("test_list",), {
        "prompt": _task_with(_first_test), "answer": _columns("test_list", "test_setup_code", "test_imports", "test"),
    }, _CODE),
    Layout("KodCode", ("test_code",), {"prompt": _task_with(_declarations), "answer": "test_code"}, _CODE),
    Layout("KodCode", ("test", "question_id"), {"prompt": _task_with(_declarations), "answer": "test"}, _CODE),
    Layout("LiveCodeBench", ("public_test_cases",), {
        "prompt": _WITH_STARTER_CODE,
        "answer": _columns("public_test_cases", "private_test_cases", "metadata", "starter_code"),
    }, _CODE, replaces=("private_test_cases",)),
    Layout("LiveCodeBench", ("tests", "starter_code"), {
        "prompt": _WITH_STARTER_CODE, "answer": _columns("tests", "starter_code", "metadata"),
    }, _CODE),
    Layout("DeepCoder", ("tests", "problem"), {"answer": "tests"}, _CODE),
    Layout("APPS", ("input_output",), {
        "prompt": _WITH_STARTER_CODE, "answer": _columns("input_output", "starter_code"),
    }, _CODE),
    Layout("CodeContests", ("description", "public_tests"), {
        "prompt": "description", "answer": _columns("public_tests", "private_tests", "generated_tests"),
    }, _CODE),
    Layout("SYNTHETIC-1", ("verification_info.test_cases",), {"answer": "verification_info"}, _CODE),
)
"""Layouts that say where the answer is. The first that fits a row is taken."""
# fmt: on

MARKING_COLUMNS = {plain_name(mark.partition(".")[0]) for layout in TASKS for mark in layout.marks}


def recognise(record: Record) -> list[Layout]:
    """A row's layouts: at most one for its conversation, and one for its task."""
    tables = _candidates(tuple(record))
    fitting = (next((layout for layout in table if layout.fits(record)), None) for table in tables)
    return [layout for layout in fitting if layout]


@lru_cache(maxsize=64)
def _candidates(columns: tuple[str, ...]) -> list[list[Layout]]:
    return [
        [layout for layout in table if all(mark.partition(".")[0] in columns for mark in layout.marks)]
        for table in (CONVERSATIONS, TASKS)
    ]
