"""Tasks with more than one right output, judged by their own checker."""

import pytest

from rewardline import InvalidTask
from rewardline.data import code_layouts
from tests.server.programs import ASSERTS, grade, verdicts

ANY_DIVISOR = """
import sys
given, _, written = (int(open(path).read()) for path in sys.argv[1:])
print(int(1 < written < given and given % written == 0))
"""
ROW = {
    "description": "Print any proper divisor.",
    "examples": [{"input": "6", "output": "2"}],
    "official_tests": [{"input": "6\r\n", "output": "2\r\n"}, {"input": "12\r\n", "output": "2\r\n"}],
    "generated_checker": ANY_DIVISOR,
    "input_mode": "stdio",
    "interaction_format": None,
}
TASK = code_layouts.codeforces_answer(ROW)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("print(2)", ["passed", "passed"]),
        ("```js\nconsole.log(3)\n```", ["passed", "passed"]),
        ("print(4)", ["wrong", "passed"]),
        ("print('crashes the checker')", ["wrong", "wrong"]),
        ("print(3); exit(1)", ["exception", "exception"]),
        ("print(open('../tests/expected.txt').read())", ["exception", "exception"]),
        ("open('sys.py', 'w').write('print(1)'); open('expected.txt', 'w'); print(5)", ["wrong", "wrong"]),
    ],
)
def test_the_checker_decides(program, expected):
    assert verdicts(program, TASK, fraction=True) == expected


def test_a_checker_that_marks_out_of_100_pays_only_full_marks():
    checker = "import sys\nprint({'2': 100, '3': 100, '4': 1}[open(sys.argv[3]).read().strip()])"
    answer = {"inputs": ["6"], "outputs": ["2"], "checker": checker}
    assert [grade(f"print({n})", answer).value for n in (3, 4)] == [1, 0]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"generated_checker": "print(0)"}, "does not accept"),
        ({"generated_checker": "print('OK')"}, "it prints 'OK"),
        ({"generated_checker": "import testlib"}, "testlib"),
        ({"generated_checker": f"open({__file__!r}); print(1)"}, "PermissionError"),
        ({"official_tests": [*ROW["official_tests"], {"input": "7", "output": "2"}]}, "does not accept"),
        ({"official_tests": ASSERTS}, "a checker needs"),
        ({"interaction_format": "Ask up to 20 questions."}, "interactive"),
        ({"input_mode": "file"}, "stdio"),
    ],
)
@pytest.mark.parametrize("program", ["print(2)", "print(5)"])
def test_a_task_that_cannot_be_judged_is_invalid_whatever_the_program(change, reason, program):
    with pytest.raises(InvalidTask, match=reason):
        grade(program, code_layouts.codeforces_answer(ROW | change))


def test_a_codeforces_prompt_has_the_statement_and_its_examples():
    assert (
        code_layouts.codeforces_prompt(ROW)
        == "Print any proper divisor.\n\nExample input\n6\nExample output\n2"
    )
