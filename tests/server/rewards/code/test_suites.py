"""The forms in which data sets give their tests."""

import base64
import json
import pickle
import zlib

import pytest

from rewardline import InvalidTask
from rewardline_server.rewards.code import suites
from tests.server.programs import ASSERTS, CALLS, CHECK, STDIO, TRIPLE, grade

METHOD = (
    "class Solution:\n    def times(self, n): return 3 * n\n    def triple(self, n): return self.times(n)"
)
STARTER = "class Solution:\n    def triple(self, n: int) -> int:\n        "
FUNCTIONAL = [{"input": "2", "output": "6", "testtype": "functional"}]
SCRIPT = "print(3 * int(input()))"


def packed(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


FORMS = {
    "bare source": (TRIPLE, ASSERTS[0]),
    "source as JSON": (TRIPLE, json.dumps(ASSERTS[0])),
    "KodCode": (TRIPLE, {"test_code": "from solution import triple\ndef test_it():\n    " + ASSERTS[0]}),
    "KodCode's online judge": (SCRIPT, {"test": "{'stdin': ['2'], 'stdout': ['6']}"}),
    "LiveCodeBench, unnamed": (METHOD, FUNCTIONAL),
    "LiveCodeBench with starter code": (METHOD, {"tests": FUNCTIONAL, "starter_code": STARTER}),
    "LiveCodeBench in rllm": (TRIPLE, [FUNCTIONAL[0] | {"metadata": {"func_name": "triple"}}]),
    "LiveCodeBench's private tests": (
        METHOD,
        {
            "public_test_cases": json.dumps([{"input": "0", "output": "0", "testtype": "functional"}]),
            "private_test_cases": packed(json.dumps(FUNCTIONAL)),
            "metadata": '{"func_name": "triple"}',
        },
    ),
    "DeepCoder": (METHOD, {"functional": CHECK["tests"] + "check(Solution().triple)"}),
    "LeetCodeDataset": (METHOD, {"test": CHECK["tests"], "entry_point": "Solution().triple"}),
    "APPS": (TRIPLE, {"input_output": json.dumps(CALLS), "starter_code": "def triple(n):\n\t"}),
    "APPS with integer keys": (
        "f = lambda table: 3 * table[1]",
        {"fn_name": "f", "inputs": [[{"1": 2}]], "outputs": [6]},
    ),
    "CodeContests": (
        SCRIPT,
        {"public_tests": {"input": [], "output": []}, "private_tests": {"input": ["2"], "output": ["6"]}},
    ),
    "MBPP": (
        TRIPLE,
        {"test_list": ["assert triple(two) == 6"], "test_imports": [], "test_setup_code": "two = 2"},
    ),
    "HumanEval's body": (
        "    return 3 * same(n)",
        {
            "test": CHECK["tests"],
            "entry_point": "triple",
            "starter_code": "same = int\ndef triple(n):\n    'Doc'\n",
        },
    ),
    "PrimeIntellect": (
        TRIPLE,
        {
            "language": "python",
            "test_cases": [{"type": "function_call", "fn_name": "triple", "input": [2], "output": [6]}],
        },
    ),
    "verl": (TRIPLE, {"assert_case": ASSERTS, "inputs": ["", ""], "outputs": [None, None]}),
    "descriptive keys": (TRIPLE, CALLS | {"task_id": 7, "difficulty": "easy", "interactor": None}),
    "huge integers": (
        "f = lambda: 3 * 10**5000",
        '{"fn_name": "f", "inputs": [[]], "outputs": [3%s]}' % ("0" * 5000),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_passes_the_right_program_and_fails_a_wrong_one(form):
    program, answer = FORMS[form]
    assert grade(program, answer).value == 1
    for wrong in (program.replace("3 *", ""), "", "def triple(:"):
        assert grade(wrong, answer).value == 0


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("42", "must be test source"),
        ('{"inputs": ["1"', "not JSON"),
        (CALLS | {"interactor": "def accept(a, b): ..."}, "'interactor' is not understood"),
        ([STDIO[0] | {"unordered": True}], "'unordered' is not understood"),
        ([STDIO[0] | {"testtype": "interactive"}], "not understood"),
        ({"tests": STDIO, "language": "rust"}, "for 'rust'"),
        ({"tests": STDIO, "compare": "sets"}, "`tokens` or `lines`"),
        (CALLS | {"entry_point": "other"}, "name both"),
        (CALLS | {"starter_code": "def triple(root: TreeNode):"}, "nodes"),
        ([*ASSERTS, *STDIO], "each test must be"),
        ([FUNCTIONAL[0] | {"input": "n = 2"}], "must be JSON"),
        ({"private_test_cases": packed(print)}, "look packed"),
        ([{"input": "", "output": "x" * (17 << 20)}], "16 MB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_answer_that_is_not_understood_is_invalid_whatever_the_program(answer, reason):
    for program in (TRIPLE, ""):
        with pytest.raises(InvalidTask, match=reason):
            grade(program, answer)


def test_packed_tests_have_a_limit(monkeypatch):
    monkeypatch.setattr(suites, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InvalidTask, match="more than 1 MB"):
        suites.read_suite(packed("x" * (2 << 20)))
