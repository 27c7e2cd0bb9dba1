"""Test files in the styles of pytest and unittest."""

import pytest

from rewardline import InvalidTask
from tests.server.programs import TRIPLE, grade, verdicts

HEAD = """import io, os, sys, unittest, pytest
from contextlib import redirect_stdout
from unittest.mock import MagicMock, patch
"""
HOLDS = "assert triple(2) == 6"
ALWAYS = "def test_always(): assert triple(0) == 0\n"

FILES = {
    "import": f"from solution import triple\ndef test_it(): {HOLDS}",
    "import all": f"from solution import *\ndef test_it(): {HOLDS}",
    "module": "import solution\ndef test_it(): assert solution.triple(2) == 6",
    "plain class": f"class TestIt:\n    def test_it(self): {HOLDS}",
    "class of any name": f"class Checks:\n    def test_it(self): {HOLDS}",
    "set-up": "class TestIt:\n    def setup_method(self): self.n = 2\n"
    "    def test_it(self): assert triple(self.n) == 6",
    "mixin": "class Base:\n    def test_it(self): assert triple(self.n) == 6\nclass TestIt(Base): n = 2",
    "async": f"async def test_it(): {HOLDS}",
    "async method": f"class TestIt:\n    @pytest.mark.asyncio\n    async def test_it(self): {HOLDS}",
    "returned": "def test_it(): return triple(2) == 6",
    "approx": "def test_it(): assert [triple(0.1)] == pytest.approx([0.3])",
    "raises": "def test_it():\n    with pytest.raises(TypeError, match='NoneType'): triple(None)",
    "fail": "def test_it():\n    if triple(2) != 6: pytest.fail('no')",
    "skip in the middle": "def test_it():\n    if triple(2) != 6: pytest.skip('no')",
    "parametrize": "@pytest.mark.parametrize('n', [0, 2, 0])\ndef test_it(n): assert triple(n) == 3 * n",
    "fixture": "@pytest.fixture\ndef test_n(): yield 2\ndef test_it(test_n): assert triple(test_n) == 6",
    "helper": "def test_with(n): assert triple(n) == 3 * n\ndef test_it(): test_with(2)",
    "generated": "for n in (0, 2): globals()[f'test_{n}'] = lambda n=n: triple(n) == 3 * n",
    "imported test": f"from heapq import merge as test_merge\ndef test_it(): {HOLDS}",
    "unittest": f"class It(unittest.TestCase):\n    def test_it(self): {HOLDS}\nunittest.main()",
    "subtest": f"class It(unittest.TestCase):\n    def test_it(self):\n        with self.subTest(): {HOLDS}",
    "async unittest": f"class It(unittest.IsolatedAsyncioTestCase):\n    async def test_it(self): {HOLDS}",
    "main starts pytest": f"def test_it(): {HOLDS}\nif __name__ == '__main__': sys.exit(pytest.main())",
    "main asserts": f"if __name__ == '__main__':\n    {HOLDS}",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("params", [{}, {"shared_process": True}], ids=["apart", "shared"])
def test_every_test_in_a_file_is_run(name, params):
    source = HEAD + ALWAYS + FILES[name]
    for answer in (source, {"tests": source}):
        assert grade(TRIPLE, answer, **params).value == 1
        assert grade("triple = lambda n: n", answer, **params).value == 0


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(capsys):\n    with patch('builtins.input', return_value='2'): f()\n"
        "    assert capsys.readouterr().out == '6\\n'",
        "def test_it(monkeypatch):\n    monkeypatch.setattr('sys.stdin', io.StringIO('2'))\n"
        "    with redirect_stdout(io.StringIO()) as out: f()\n    assert out.getvalue() == '6\\n'",
        "@patch('builtins.input', side_effect=['2'])\n@patch('builtins.print')\n"
        "def test_it(shown, asked):\n    f()\n    shown.assert_called_once_with(6)",
    ],
)
def test_the_tests_can_capture_output_and_fake_input(test):
    assert grade("def f(): print(3 * int(input()))", HEAD + test).value == 1
    assert grade("def f(): print(int(input()))", HEAD + test).value == 0


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (f"class TestIt:\n    def __init__(self): pass\n    def test_it(self): {HOLDS}", "would not run"),
        (f"def test_outer():\n    def test_inner(): {HOLDS}", "would not run"),
        (f"def test_it():\n    yield\n    {HOLDS}", "cannot collect"),
        (f"def test_it(unknown): {HOLDS}", "fixture 'unknown'"),
        (f"class It(unittest.TestCase):\n    async def test_it(self): {HOLDS}", "is async"),
        (f"def test_it():\n    import psutil\n    {HOLDS}", "'psutil', which the config's `packages` lack"),
    ],
)
def test_a_test_that_cannot_be_run_is_never_a_pass(source, reason):
    with pytest.raises(InvalidTask, match=reason):
        grade(TRIPLE, HEAD + ALWAYS + source)


@pytest.mark.parametrize("mark", ["pytest.mark.skip", "pytest.mark.xfail", "unittest.skip('why')"])
def test_a_test_that_its_author_excuses_is_not_counted(mark):
    excused = f"@{mark}\ndef test_it(): assert triple(2) == 7\n"
    score = grade(TRIPLE, HEAD + excused + ALWAYS)
    assert (score.value, score.reason) == (1, "1 of 1 tests passed, 1 skipped")
    with pytest.raises(InvalidTask, match="skipped"):
        grade(TRIPLE, HEAD + excused)


def test_a_program_cannot_get_a_test_skipped():
    source = (
        f"{HEAD}import solution\n@pytest.mark.skipif(not hasattr(solution, 'triple'), reason='')\n{ALWAYS}"
    )
    assert [grade(program, source).value for program in (TRIPLE, "pass")] == [1, 0]


def test_the_programs_data_cannot_empty_or_break_a_parametrized_test():
    source = f"{HEAD}@pytest.mark.parametrize('n', PRIMES)\ndef test_it(n): assert n % 4"
    assert [grade(f"PRIMES = {value}", source).value for value in ("[2, 3]", "[]", "5", "len")] == [
        1,
        0,
        0,
        0,
    ]


def test_each_function_of_a_file_has_its_own_verdict_even_after_a_crash():
    source = "".join(f"class Test{n}:\n    def test_it(self): assert f({n})\n" for n in range(4))
    program = "import os\nf = lambda n: os._exit(0) if n == 1 else n != 2"
    assert verdicts(program, source, fraction=True) == ["passed", "exception", "wrong", "passed"]
    assert verdicts(program, {"tests": source}, fraction=True) == ["exception"]


def test_a_copy_of_the_solution_in_the_tests_is_not_what_is_tested():
    source = f"{TRIPLE}def test_it(): {HOLDS}"
    named = {"test": source, "entry_point": "triple"}
    assert [grade(program, named).value for program in (TRIPLE, "triple = abs")] == [1, 0]
    assert [grade(program, source).value for program in (TRIPLE, "triple = abs")] == [1, 0]
    with pytest.raises(InvalidTask, match="never use the program"):
        grade("triple = abs", f"def helper(): pass\n{source}")


FOLLOWED = {
    "the tests' file": (
        "f = lambda path: open(path).read()",
        "(tmp_path / 'a').write_text('6'); assert f(tmp_path / 'a') == '6'",
    ),
    "a file with a fixed name": (
        "f = lambda _: open('a').read()",
        "print(6, file=open('a', 'w'), flush=True); assert f(0) == '6\\n'",
    ),
    "the program's file": (
        "import pathlib\nf = lambda name: pathlib.Path(name).write_text('6')",
        "f('out'); assert open('out').read() == '6'",
    ),
    "tmpdir": (
        "f = lambda path: open(path).read()",
        "tmpdir.join('a').write('6'); assert f(tmpdir / 'a') == '6'",
    ),
    "an open file": ("f = lambda file: file.read()", "assert f(io.StringIO('6')) == '6'"),
    "a mock": (
        "f = lambda store: store.get('a') + store.size",
        "store = MagicMock(size=1); store.get.return_value = 5; assert f(store) == 6; "
        "store.get.assert_called_with('a')",
    ),
    "working folder": (
        "f = lambda name: open(name, 'w').close()",
        "monkeypatch.chdir(tmp_path); f('out'); assert (tmp_path / 'out').exists()",
    ),
    "variable": (
        "from os import getenv as f",
        "monkeypatch.setenv('N', '6'); assert f('N') == '6'; monkeypatch.delenv('N'); assert f('N') is None",
    ),
    "seed": (
        "import random\nf = lambda _: random.random()",
        "import random; random.seed(1); a, b = f(0), f(0); random.seed(1)\n"
        "    assert f(0) == a == random.Random(1).random() != b",
    ),
    "NumPy's seed": (
        "import numpy as np\nf = lambda _: np.random.rand()",
        "import numpy as np; np.random.seed(1); assert f(0) == np.random.RandomState(1).rand()",
    ),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_the_program_follows_the_tests_files_variables_and_seeds(name):
    program, body = FOLLOWED[name]
    source = f"{HEAD}def test_it(tmp_path, tmpdir, monkeypatch):\n    {body}"
    assert [grade(each, source).value for each in (program, "f = lambda _: 0")] == [1, 0]


def test_a_program_cannot_void_its_score_through_a_shared_folder():
    tests = "import time\ntime.sleep(0.3)\nopen('a', 'w').close()\nassert f() == 6"
    assert grade("import os\nos.mkdir('a')\nf = int", tests).value == 0
    busy = "import itertools, os, threading\nf = int\n"
    busy += "def fill():\n    for n in itertools.count(): os.makedirs(f'{n % 99}/b', exist_ok=True)\n"
    busy += "threading.Thread(target=fill).start()"
    assert grade(busy, tests).value == 0


@pytest.mark.parametrize(
    "cheat",
    ["store.get.configure_mock(called=True)", "setattr(store.get, 'called', True)", "store._mock_children"],
)
def test_a_program_cannot_rewrite_what_a_mock_has_recorded(cheat):
    source = f"{HEAD}def test_it():\n    f(store := MagicMock())\n    assert store.get.called"
    assert [grade(f"f = lambda store: {body}", source).value for body in ("store.get()", cheat)] == [1, 0]


def test_a_program_cannot_choose_what_the_tests_draw():
    program = "import random\ndef f(): random.seed(2)"
    tests = "import random\nrandom.seed(1)\nf()\nassert random.random() == random.Random(1).random()"
    assert grade(program, tests).value == 1


SHARING = {
    "mock": (
        "import time\nf = lambda _: time.time()",
        "with patch('time.time', return_value=6): assert f(0) == 6",
    ),
    "object": (
        "import os\nf = lambda _: os.getpid()",
        "with patch.object(os, 'getpid', lambda: 6): assert f(0) == 6",
    ),
    "warning": ("from warnings import warn as f", "with pytest.warns(UserWarning): f('old')"),
    "own helper": (
        "g = int\nf = lambda _: g()",
        "with patch('solution.g', return_value=6): assert f(0) == 6",
    ),
}


@pytest.mark.parametrize("name", SHARING)
def test_tests_that_share_mocks_need_a_shared_process(name):
    program, body = SHARING[name]
    source = f"{HEAD}def test_it(tmp_path):\n    {body}"
    assert grade(program, source, shared_process=True).value == 1
    for wrong in (
        "f = g = lambda _: 0",
        "import os\nf = g = lambda _: os._exit(0)",
        "exit()",
        "import nothing",
    ):
        assert grade(wrong, source, shared_process=True).value == 0
    with pytest.raises(InvalidTask, match="shared_process"):
        grade(program, source)


def test_a_shared_process_shares_seeds_and_is_still_confined(tmp_path):
    seeded = "random.seed(1)\ndrawn = f()\nrandom.seed(1)\nassert drawn == random.random()"
    assert grade("from random import random as f", seeded, shared_process=True).value == 1
    (tmp_path / "secret").touch()
    score = grade(f"f = lambda: open({str(tmp_path / 'secret')!r})", "assert f()", shared_process=True)
    assert score.details["tests"][0]["output"].startswith("PermissionError")
