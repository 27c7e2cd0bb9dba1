"""Right programs that the sandbox, or the gap between two processes, must not fail."""

import pytest

from rewardline import InvalidTask
from rewardline_server.sandbox import limits
from rewardline_server.sandbox.inside.confinement import can_move_files
from tests.server.programs import ASSERTS, STDIO, TRIPLE, grade

SOURCE_FOLDER = (
    "import os, pathlib, shutil\nos.mkdir('a'); os.mkdir('b'); pathlib.Path('a/x').write_text('42')\n"
)


@pytest.mark.parametrize(
    "action",
    [
        "shutil.copy('a/x', 'b')",
        "shutil.copy2('a/x', 'b')",
        "shutil.move('a/x', 'b')",
        "shutil.copytree('a', 'b', dirs_exist_ok=True); shutil.rmtree('a')",
        "shutil.unpack_archive(shutil.make_archive('z', 'gztar', 'a'), 'b')",
        "shutil.copy('a/x', 'b'); pathlib.Path('b/x').touch(); pathlib.Path('b/x').chmod(0o644)",
        pytest.param(
            "os.rename('a/x', 'b/x')", marks=pytest.mark.skipif(not can_move_files(), reason="old Linux")
        ),
    ],
)
def test_files_can_be_copied_and_moved(action):
    assert grade(f"{SOURCE_FOLDER}{action}\nprint(open('b/x').read())", STDIO).reason == "1 of 1 tests passed"


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_database_can_be_kept_in_a_file(mode):
    program = f"""import sqlite3
with sqlite3.connect('db') as db:
    db.executescript('pragma journal_mode = {mode}; create table t (n); insert into t values (42)')
print(*sqlite3.connect('db').execute('select n from t').fetchone())"""
    assert grade(program, STDIO).reason == "1 of 1 tests passed"


@pytest.mark.parametrize(
    ("program", "test"),
    [
        (
            "import collections as c\nf = lambda: c.defaultdict(list, a=[1])",
            "assert isinstance(d := f(), collections.defaultdict) and d == {'a': [1]} and d['b'] == []",
        ),
        ("import collections as c\nf = lambda: c.deque([1], 2)", "assert f().maxlen == 2"),
        ("f = lambda: (n for n in [1])", "assert isinstance(f(), types.GeneratorType)"),
        ("import re\nf = lambda: re.match('', '')", "assert isinstance(f(), re.Match)"),
        ("import uuid\nf = lambda: uuid.UUID(int=1)", "assert f() == uuid.UUID(int=1)"),
        ("f = lambda pattern: pattern.sub('b', 'a')", "assert f(re.compile('a')) == 'b'"),
        (
            "import numpy as np\nf = lambda: (np.int64(1), np.array(['2020-01-01'], 'datetime64[ns]'))",
            "import numpy as np\nassert isinstance(f()[0], np.integer) and f()[1].dtype == 'datetime64[ns]'",
        ),
        (
            "f = lambda db: [row['n'] for row in db.cursor().execute('select 5 n')]",
            "db = sqlite3.connect(':memory:'); db.row_factory = sqlite3.Row; assert f(db) == [5]",
        ),
        (
            "import enum\nf = lambda c: isinstance(c, enum.Enum) and (c.name, c, type(c)(2))",
            "Color = enum.Enum('Color', 'RED BLUE'); assert f(Color.RED) == ('RED', Color.RED, Color.BLUE)",
        ),
        (
            "import inspect\nf = lambda g: (g.__name__, str(inspect.signature(g)), g(1, c=3, d=4), g)",
            "def g(a, /, b: int = 2, *, c, **k): return a + b + c + k['d']\n"
            "assert f(g) == ('g', '(a, /, b: int = 2, *, c, **k)', 10, g)",
        ),
        (
            "import functools\nf = lambda g: functools.wraps(g)(lambda *a: 2 * g(*a))",
            "class C:\n    @f\n    def one(self): return 1\nassert C().one() == 2 and C.one.__name__ == 'one'",
        ),
        (
            "f = lambda point: vars(point)",
            "class P: pass\np = P(); p.x, p._y = 1, 2; assert f(p) == {'x': 1}",
        ),
        (
            "import json\nf = json.loads",
            "try: f('{')\nexcept json.JSONDecodeError as error: assert error.pos == 1\nelse: 1 / 0",
        ),
        (
            "f = bytes.decode",
            "try: f(b'\\xff')\nexcept UnicodeError as e: assert 'utf-8' in str(e)\nelse: 1 / 0",
        ),
        (
            "f = open",
            "try: f('gone')\nexcept OSError as e: assert 'gone' in str(e) and e.errno == 2\nelse: 1 / 0",
        ),
        (
            "import collections as c\nP = c.namedtuple('P', 'x')\nf = lambda: P(1)",
            "assert isinstance(f(), P)",
        ),
        ("def f(a): a[0, 1] = 5", "f(a := np.eye(2)); assert a.tolist() == [[1, 5], [0, 1]]"),
        (
            "import numpy as np\nf = lambda: np.array([(1, 'a')], [('n', int), ('s', 'U3')])",
            "assert f()['s'][0] == 'a'",
        ),
        ("from mimetypes import guess_type as f", "assert f('a.txt')[0] == 'text/plain'"),
        ("try: import psutil\nexcept ImportError: f = lambda: 1", "assert f() == 1"),
    ],
)
def test_values_keep_their_types_and_uses(program, test):
    assert grade(program, [test]).details["tests"][0] == {"verdict": "passed", "test": test}
    assert grade("f = lambda *_: 0", [test]).value == 0


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (["assert f(random.Random(1)) == 1"], "pass a Random"),
        (["try: f([queue.Queue()])\nexcept BaseException: pass"], "pass a Queue"),
        (["os.chmod('a', 0o444); assert f('a')"], "`chmod`"),
        ({"test": "assert f()", "starter_code": "import subprocess\ndef f():"}, "`subprocess`"),
        (["f('lib'); assert 'lib' in sys.path"], "sys.path"),
        (["os.makedirs('/tmp/data'); assert f('/tmp/data')"], "/tmp"),
        (["with patch.object(os.path, 'exists'): assert f()"], "os.path.exists"),
        (["with patch(__name__ + '.helper'): assert f()"], "helper"),
    ],
)
def test_tests_that_no_program_could_pass_are_invalid(answer, reason):
    with pytest.raises(InvalidTask, match=reason):
        grade("f = lambda *_: 1", answer)


def test_classes_in_the_starter_code_are_the_same_for_program_and_tests():
    answer = {
        "starter_code": "class Odd(Exception): pass\nclass Box: pass\ndef f(n):\n",
        "test": "assert isinstance(f(2), Box)\ntry: f(1)\nexcept Odd: pass\nelse: 1 / 0",
    }
    assert grade("    if n % 2: raise Odd\n    return Box()", answer).value == 1


@pytest.mark.parametrize(
    "name", ["unittest.case._ShouldStop", "rewardline_server.sandbox.inside.tester.Skipped"]
)
def test_a_program_cannot_raise_what_ends_a_test(name):
    module, _, kind = name.rpartition(".")
    program = f"def f(): raise type({kind!r}, (Exception,), {{'__module__': {module!r}}})"
    tests = "import unittest\nclass T(unittest.TestCase):\n    def test(self): assert f() == 1"
    assert [grade(program, answer).value for answer in (tests, ["assert f() == 1"])] == [0, 0]


def test_a_program_cannot_make_the_tests_pass_it_something_unusable():
    test = "class Box: lock = threading.Lock()\nassert f(f(Box())) == 1"
    assert grade("f = lambda box: getattr(box, 'lock', 0)", [test]).value == 0


@pytest.mark.parametrize("answer", [ASSERTS, STDIO])
@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (f"import psutil\n{TRIPLE}", "imports 'psutil', which the config's `packages` lack"),
        (f"from no_such.package import x\n{TRIPLE}", "imports 'no_such'"),
        ("int main() { return 0; }", "or is in another language"),
        (f"import os; os.fork()\n{TRIPLE}", "the sandbox refused"),
    ],
)
def test_the_reason_names_a_cause_that_may_lie_in_the_set_up(program, cause, answer):
    assert cause in grade(program, answer).reason


def test_a_sleeping_sample_is_announced_once(monkeypatch):
    announced = []
    monkeypatch.setattr(limits, "on_sleep", [lambda: announced.append(True)])
    grade("while time.process_time() < 0.2: pass", STDIO)
    assert not announced
    grade("time.sleep(1000)", STDIO * 3, fraction=True, time_limit=0.06)
    assert announced == [True]
