"""One made-up task in each published layout, with a right and a wrong completion."""

import base64
import json
import pickle
import zlib
from typing import NamedTuple


class Example(NamedTuple):
    reward: str
    task: dict
    right: str
    wrong: str


def gym_response(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"output": [{"type": "message", "role": "assistant", "content": content}]}


def _programs(source):
    return [f"```python\n{source.format(sign)}\n```" for sign in "+-"]


def _calls(**arguments):
    right, wrong = ({"name": name, "arguments": arguments} for name in ("add", "subtract"))
    return [f"<tool_call>{json.dumps(call)}</tool_call>" for call in (right, wrong)]


def _verl(ground_truth):
    return {"prompt": ASKED, "reward_model": {"style": "rule", "ground_truth": ground_truth}}


TASK = "Add two numbers."
ASKED = [{"role": "user", "content": TASK}]
_GYM = {"responses_create_params": {"input": ASKED}}

_BOXED = (r"So it is \boxed{4}.", r"So it is \boxed{5}.")
_TAGGED = ("<answer>four</answer>", "<answer>five</answer>")
_LETTERS = ("The answer is (B).", "The answer is (A).")
_COMMAS = ("It is four.", "Well, four.")
_FUNCTIONS = _programs("def add(a, b):\n    return a {} b")
_METHODS = _programs("class Solution:\n    def add(self, a: int, b: int) -> int:\n        return a {} b")
_SCRIPTS = _programs("a, b = map(int, input().split())\nprint(a {} b)")

_NO_COMMA = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{"N": None}]}
_CHECK = "def check(candidate):\n    assert candidate(a=2, b=2) == 4\n"
_STARTER = "class Solution:\n    def add(self, a: int, b: int) -> int:\n        "
_FUNCTIONAL = [{"input": "2\n2", "output": "4", "testtype": "functional"}]
_STDIO = {"inputs": ["2 2\n"], "outputs": ["4\n"]}
_ADD = {
    "name": "add",
    "parameters": {"type": "dict", "properties": {"a": {"type": "float"}, "b": {"type": "any"}}},
}
_ADD_CALL = [{"name": "add", "arguments": {"a": 2}}]
_PYTEST = "from solution import add\n\ndef test_add():\n    assert add(2, 2) == 4\n"
_PACKED = base64.b64encode(zlib.compress(pickle.dumps(json.dumps(_FUNCTIONAL)))).decode()

# fmt: off
LAYOUTS = {
    "verl": Example("math", _verl("4"), *_BOXED),
    "verl (DeepScaleR)": Example("math", _verl(["4"]), *_BOXED),
    "verl (Skywork-OR1)": Example("math", _verl('["4"]'), *_BOXED),
    "verl (Eurus)": Example("code", _verl(json.dumps(_STDIO)), *_SCRIPTS),
    "Search-R1": Example("exact_match", _verl({"target": ["4", "four"]}), *_TAGGED),
    "FlashRAG": Example("exact_match", {"question": TASK, "golden_answers": ["4", "four"]}, *_TAGGED),
    "MMLU-Pro": Example(
        "multiple_choice", {"question": TASK, "options": ["three", "four"], "answer": "B", "answer_index": 1}, *_LETTERS
    ),
    "MMLU": Example("multiple_choice", {"question": TASK, "choices": ["1", "4"], "answer": 1}, *_LETTERS),
    "ARC": Example("multiple_choice", {
        "question": TASK, "choices": {"text": ["three", "four"], "label": ["1", "2"]}, "answerKey": "2",
    }, *_LETTERS),
    "BIG-Bench": Example("multiple_choice", {"input": f"{TASK}\n(A) three\n(B) four", "target": "(B)"}, *_LETTERS),
    "IFEval": Example("ifeval", {"prompt": TASK, **_NO_COMMA}, *_COMMAS),
    "Tulu's RLVR for instructions": Example("ifeval", {
        "messages": ASKED, "ground_truth": '{"func_name": "validate_no_commas", "N": null}', "constraint_type": "",
    }, *_COMMAS),
    "BFCL": Example("tool_call", {
        "id": "simple_0", "question": [ASKED], "function": [_ADD],
        "ground_truth": [{"add": {"a": [2], "b": ["", "0"]}}],
    }, *_calls(a=2)),
    "xLAM": Example(
        "tool_call", {"query": TASK, "answers": json.dumps(_ADD_CALL), "tools": json.dumps([_ADD])}, *_calls(a=2)
    ),
    "ShareGPT": Example("math", {"conversations": [{"from": "human", "value": TASK}], "answer": "4"}, *_BOXED),
    "NeMo Skills": Example("math", {"problem": TASK, "expected_answer": "4"}, *_BOXED),
    "NeMo Gym": Example("math", _GYM | {"expected_answer": "4"}, *_BOXED),
    "NeMo Gym's mcqa": Example(
        "multiple_choice", _GYM | {"expected_answer": "B", "options": [{"A": "three"}, {"B": "four"}]}, *_LETTERS
    ),
    "NeMo Gym's xlam_fc": Example("tool_call", _GYM | {"expected_answers": _ADD_CALL}, *_calls(a=2, b=0)),
    "NeMo Gym's code_gen": Example("code", _GYM | {"verifier_metadata": {"unit_tests": _STDIO}}, *_SCRIPTS),
    "NeMo Gym's instruction_following": Example("ifeval", _GYM | {"verifier_metadata": _NO_COMMA}, *_COMMAS),
    "LeetCodeDataset": Example(
        "code", {"prompt": "import math", "query": TASK, "test": _CHECK, "entry_point": "Solution().add"}, *_METHODS
    ),
    "BigCodeBench": Example("code", {
        "instruct_prompt": TASK, "code_prompt": "def add(a, b):\n", "entry_point": "add",
        "test": "import unittest\nclass TestCases(unittest.TestCase):\n"
                "    def test_add(self):\n        self.assertEqual(add(2, 2), 4)\n",
    }, *_FUNCTIONS),
    "HumanEval": Example(
        "code", {"prompt": f'def add(a, b):\n    """{TASK}"""\n', "test": _CHECK, "entry_point": "add"}, *_FUNCTIONS
    ),
    "MBPP": Example("code", {"text": TASK, "test_list": ["assert add(2, 2) == 4"], "test_setup_code": ""}, *_FUNCTIONS),
    "KodCode": Example("code", {
        "question_id": "a", "question": TASK, "solution": "def add(a, b): return a + b", "test": _PYTEST,
        "test_info": [{"function_name": "add", "function_declaration": "def add(a, b):"}],
    }, *_FUNCTIONS),
    "KodCode (demo files)": Example("code", {"question": TASK, "test_code": _PYTEST}, *_FUNCTIONS),
    "LiveCodeBench": Example("code", {
        "question_content": TASK, "starter_code": _STARTER, "public_test_cases": "[]", "private_test_cases": _PACKED,
        "metadata": '{"func_name": "add"}',
    }, *_METHODS),
    "LiveCodeBench (rLLM)": Example(
        "code", {"problem": TASK, "starter_code": _STARTER, "tests": _FUNCTIONAL}, *_METHODS
    ),
    "DeepCoder": Example(
        "code", {"problem": TASK, "tests": {"functional": f"{_CHECK}\ncheck(Solution().add)"}}, *_METHODS
    ),
    "APPS": Example("code", {"question": TASK, "input_output": json.dumps(_STDIO), "starter_code": ""}, *_SCRIPTS),
    "CodeContests": Example(
        "code", {"description": TASK, "public_tests": {"input": ["2 2\n"], "output": ["4\n"]}}, *_SCRIPTS
    ),
    "SYNTHETIC-1": Example("code", {"prompt": TASK, "verification_info": {
        "language": "python", "test_cases": [{"type": "stdin_stdout", "input": "2 2\n", "output": "4\n"}],
    }}, *_SCRIPTS),
}
# fmt: on
