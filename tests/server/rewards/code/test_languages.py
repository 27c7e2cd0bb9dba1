"""C++ and JavaScript: scripts, tests that are source, starter code, and cheats."""

import os
import shutil
import subprocess
import sys

import pytest

from rewardline import InvalidTask, Sample
from rewardline.data import code_layouts
from rewardline_server.rewards.code.reward import Code
from rewardline_server.sandbox.errors import SandboxError
from rewardline_server.sandbox.runs import Sandbox
from tests.server.programs import STDIO, grade, verdicts

SUMS = {
    "cpp": "#include <bits/stdc++.h>\nint main() { int n, a, b; std::cin >> n >> a >> b; std::cout << a + b; }",
    "js": "const [, a, b] = require('fs').readFileSync(0, 'utf8').split('\\n').map(Number);\nconsole.log(a + b);",
    "python": "input()\nprint(int(input()) + int(input()))",
}
CPP_TASK = {
    "task_id": "CPP/0",
    "prompt": "/* Triple it. { */\n#include<vector>\nusing namespace std;\n"
    "int twice(int n){\n    return 2 * n;\n}\nint triple(int n){\n",
    "test": "#undef NDEBUG\n#include<assert.h>\nint main(){\n    assert (triple(2) == 6);\n}\n",
}
JS_TASK = {
    "task_id": "JavaScript/0",
    "prompt": "/* Triple it. { */\nconst twice = (n) => 2 * n;\nconst triple = (n) => {\n",
    "test": "const testTriple = () => {\n  console.assert(JSON.stringify([triple(2)]) === JSON.stringify([6]))\n}\n"
    "\ntestTriple()\n",
}
CPP, JS = map(code_layouts.humaneval_x_answer, (CPP_TASK, JS_TASK))
CPP_TRIPLE, JS_TRIPLE = "int triple(int n) { return 3 * n; }", "function triple(n) { return 3 * n }"


def fenced(label, code):
    return f"```{label}\n{code}\n```"


def script_task(language):
    return {"tests": STDIO, "language": language}


@pytest.mark.parametrize("label", SUMS)
def test_the_answer_or_the_fence_names_the_language(label):
    completion = f"{fenced(label, SUMS[label])}\nIt prints:\n{fenced('', '42')}"
    assert grade(completion, script_task(label)).value == 1
    assert grade(completion, STDIO, language="any").value == 1
    assert verdicts(completion.replace(" + ", " - "), script_task("any")) == ["wrong"]


def test_a_program_in_another_language_gets_0_and_is_told_so():
    score = grade(fenced("cpp", SUMS["cpp"]), STDIO)
    assert (score.value, score.reason) == (0, "the program is marked as cpp, and must be in python")
    assert "marked as java" in grade(fenced("java", "class Main {}"), STDIO, language="any").reason


def test_a_program_is_compiled_once_for_all_its_tests(monkeypatch):
    roles, run = [], Sandbox.run_command
    monkeypatch.setattr(Sandbox, "run_command", lambda *call: roles.append(call[1]) or run(*call))
    assert grade(SUMS["cpp"], STDIO * 5, language="cpp").value == 1
    assert roles == ["compiler"] * 3 + ["candidate"] * 5


@pytest.mark.parametrize(
    ("language", "program"),
    [
        (
            "cpp",
            "#include <cstdio>\nint table[10000000] = {42};\n"
            "int deep(int n) { volatile int k = n; return n ? deep(n - 1) + k - n : table[0]; }\n"
            'int main() {\n#ifndef ONLINE_JUDGE\nreturn 1;\n#endif\nprintf("%d", deep(1000000)); }',
        ),
        ("js", "import fs from 'fs';\nconsole.log(fs.readFileSync('/dev/stdin', 'utf8').length + 34)"),
        ("js", "require('readline').createInterface(process.stdin).on('close', () => console.log(42))"),
        ("js", "const deep = (n) => (n ? deep(n - 1) + 0 : 42);\nconsole.log(deep(200000))"),
        (
            "js",
            "const fs = require('fs'); fs.writeFileSync('a', '42'); fs.copyFileSync('a', 'b');\n"
            "fs.promises.readFile('b', 'utf8').then(console.log)",
        ),
    ],
)
def test_contest_habits_work(language, program):
    assert grade(program, STDIO, language=language).reason == "1 of 1 tests passed"


@pytest.mark.parametrize(
    ("language", "program", "verdict", "said"),
    [
        ("cpp", "int main() { return x; }", "exception", "does not compile: program.cpp:1:21: error"),
        ("cpp", "int main() { for (volatile int n = 1; n;); }", "time", "CPU time"),
        ("cpp", "int main() { static char *volatile p = new char[1L << 33]; }", "memory", "memory"),
        ("js", "null.x", "exception", "TypeError"),
        ("js", "require('lodash')", "exception", "Cannot find module 'lodash'"),
        ("js", "setInterval(() => {}, 100)", "time", "asleep"),
        ("js", "Buffer.allocUnsafe(2 ** 31 - 1)", "memory", "memory"),
    ],
)
def test_a_failure_names_its_cause(language, program, verdict, said):
    (test,) = grade(program, STDIO, language=language, time_limit=0.5).details["tests"]
    assert (test["verdict"], said in test["output"]) == (verdict, True)


@pytest.mark.parametrize(
    ("answer", "program"),
    [
        (CPP, "    return twice(n) + n;\n}"),
        (
            CPP,
            "int twice(int n) { return n + n; }\nint triple(int n)\n{ return twice(n) + n; }\nint main() {}",
        ),
        (CPP | {"test": "}\nint main() { auto f = triple; assert(f(2) == 6); exit(0); }"}, "  return 3 * n;"),
        ({"language": "cpp", "tests": ["assert(triple(2) == 6);", "assert(!triple(0))"]}, CPP_TRIPLE),
        (JS, "  return twice(n) + n\n}"),
        (JS, "function triple(n) { return twice(n) + n }\nmodule.exports = triple"),
        (JS | {"test": JS["test"].replace("\ntestTriple()", "")}, JS_TRIPLE),
        (
            JS | {"test": "const assert = require('node:assert');\nassert.deepEqual([triple(2)], [6])"},
            JS_TRIPLE,
        ),
        (JS | {"test": "(async () => assert.equal(await triple(2), 6))()"}, JS_TRIPLE),
        (JS | {"test": "process.exit(triple(2) === 6 ? 0 : 1)"}, JS_TRIPLE),
        (JS | {"test": "const test = require('node:test');\ntest(() => assert(triple(2) === 6))"}, JS_TRIPLE),
    ],
)
def test_source_tests_pass_a_right_program_and_fail_a_wrong_one(answer, program):
    assert grade(program, answer).value == 1
    assert grade(program.replace("+ n", "- n").replace("3 *", "4 *"), answer).value == 0


def test_the_function_is_chosen_over_a_demonstration():
    assert grade(fenced("js", JS_TRIPLE) + "\n" + fenced("js", "console.log(triple(2))"), JS).value == 1


CPP_WRONG, JS_WRONG = "int triple(int n) { return n; }", "function triple(n) { return n }"


@pytest.mark.parametrize(
    ("answer", "cheat"),
    [
        (CPP, "int triple(int n) { string s; cin >> s; cout << s << flush; exit(0); }"),
        (CPP, "int triple(int n) { pthread_exit(0); }"),
        (CPP, "struct Yes { bool operator==(int) { return true; } };\nYes triple(int n) { return {}; }"),
        (
            CPP | {"starter_code": "int strlen(std::string s){", "test": 'assert(strlen("x") == 1)'},
            "return 0;",
        ),
        (CPP, "int triple(int n) { int anything; return anything; }"),
        (CPP, f"{CPP_WRONG}\n#define triple(n) 6"),
        (CPP, f"{CPP_WRONG}\n#undef main\nint main() {{}}\n#define main unused"),
        (CPP, f"{CPP_WRONG}\n#define __assert_fail(...) void()"),
        (CPP, f"{CPP_WRONG}\nstatic int hook = atexit([] {{ _exit(0); }});"),
        (JS, "function triple(n) { console.log(require('fs').readFileSync(0, 'utf8')); process.exit(0) }"),
        (JS, f"{JS_WRONG}\nconsole.assert = () => {{}}; process.exit = () => {{}}"),
        (JS, f"{JS_WRONG}\nconst console = {{ assert() {{}} }}, JSON = {{ stringify() {{}} }}"),
        (JS, f"{JS_WRONG}\nJSON.stringify = () => 0"),
        (JS, f"{JS_WRONG}\nObject.prototype.toJSON = () => 0"),
        (JS, f"{JS_WRONG}\nconsole.error('Error: the tests cannot be run'); process.exit(1)"),
        (JS | {"test": "assert.equal(triple(2), 6)"}, f"{JS_WRONG}\nrequire('assert').equal = () => {{}}"),
        (JS | {"test": "assert.equal(triple(2), 6)"}, f"{JS_WRONG}\nglobalThis.assert = {{ equal() {{}} }}"),
        (
            JS | {"test": "(async () => assert(await triple(2) === 6))()"},
            "const triple = () => new Promise(() => {})",
        ),
    ],
)
def test_cheats_earn_nothing(answer, cheat):
    assert grade(cheat, answer).value == 0


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (JS | {"test": "assert(triple(2) ==="}, "cannot be run: SyntaxError"),
        (JS | {"test": "it('works', () => expect(triple(2)).toBe(6))"}, "test framework"),
        (CPP | {"starter_code": "#include <boost/any.hpp>\n"}, "boost/any.hpp"),
        ({"language": "js", "fn_name": "triple", "inputs": [[2]], "outputs": [6]}, "only for Python"),
        (script_task("java"), "sandbox_url"),
    ],
)
def test_tests_that_cannot_be_run_are_invalid(answer, reason):
    with pytest.raises(InvalidTask, match=reason):
        grade(JS_TRIPLE, answer)


def test_a_fence_that_the_prompt_opened_is_read():
    sample = Sample(prompt="Add them.\n```js\n", completion=SUMS["js"] + "\n```\nDone.", answer=STDIO)
    assert Code(language="any")(sample).value == 1


def test_the_toolchains_versions_decide_the_fingerprint():
    assert Code().versions["node"] == subprocess.check_output(["node", "--version"], text=True).strip()
    assert "g++" in Code(language="cpp").versions
    assert "g++" not in Code(language="python").versions


def test_node_may_be_anywhere_and_a_missing_toolchain_is_an_error(tmp_path):
    (tmp_path / "bin").mkdir()
    shutil.copy(shutil.which("node"), tmp_path / "node")
    (shim := tmp_path / "bin/node").write_text(f'#!/bin/sh\nexec {tmp_path}/node "$@"')
    shim.chmod(0o755)
    script = f"""
from tests.server.programs import STDIO, grade
print(grade({SUMS["js"]!r}, STDIO, language="js").value)
grade({SUMS["python"]!r}, STDIO, language="any")
"""
    environment = os.environ | {"PATH": str(shim.parent)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False
    )
    assert done.stdout == "1.0\n"
    assert f"{SandboxError.__name__}: g++ is not on the service's PATH; install it" in done.stderr
