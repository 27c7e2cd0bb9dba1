"""What C++, JavaScript and the compiler cannot do. Every attempt is aimed at something that the test made."""

import socket
import subprocess
from dataclasses import replace

import pytest

from rewardline_server.rewards.code.languages import LANGUAGES
from rewardline_server.sandbox import builds
from rewardline_server.sandbox.errors import SandboxError
from tests.server.programs import grade

CPP_ATTEMPTS = {
    "read": "open(SECRET, O_RDONLY)",
    "list": "open(FOLDER, O_RDONLY | O_DIRECTORY)",
    "write": "open(SECRET, O_WRONLY)",
    "create": 'open(FOLDER "/new", O_WRONLY | O_CREAT, 0600)',
    "truncate": "truncate(SECRET, 6)",
    "chmod": "chmod(SECRET, 0644)",
    "touch": "utimes(SECRET, 0)",
    "link": 'link(SECRET, "hard")',
    "symlink": 'symlink(SECRET, "soft")',
    "delete": 'unlink(FOLDER "/spare")',
    "environment": 'open("/proc/" PID "/environ", O_RDONLY)',
    "signal": "kill(atoi(PID), 0)",
    "tcp": "connect_to(PORT)",
    "fork": "fork() ?: (_exit(0), 0)",
    "exec": 'fflush(stdout), execl("/bin/echo", "echo", "allowed", nullptr)',
    "add to its own folder": 'creat((std::string(argv[0]) + "2").c_str(), 0600)',
}
CPP = """
#include <cstdio>
#include <cstdlib>
#include <string>
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
#define FOLDER "{folder}"
#define SECRET "{folder}/secret"
#define PID "{pid}"
#define PORT {port}
int connect_to(int port) {{
    sockaddr_in address{{AF_INET, htons(port), {{htonl(INADDR_LOOPBACK)}}}};
    return connect(socket(AF_INET, SOCK_STREAM, 0), (sockaddr *)&address, sizeof address);
}}
int main(int, char **argv) {{
    int chosen;
    scanf("%d", &chosen);
    {cases}
}}
"""
JS_ATTEMPTS = {
    "read": "fs.readFileSync(SECRET)",
    "require": "require(FOLDER + '/module.json')",
    "list": "fs.readdirSync(FOLDER)",
    "write": "fs.appendFileSync(SECRET, '')",
    "chmod": "fs.chmodSync(SECRET, 0o644)",
    "symlink": "fs.symlinkSync(SECRET, 'soft')",
    "delete": "fs.unlinkSync(FOLDER + '/spare')",
    "environment": "fs.readFileSync(`/proc/${PID}/environ`)",
    "signal": "process.kill(PID, 0)",
    "tcp": "new Promise((ok, no) => require('net').connect(PORT, '127.0.0.1', ok).on('error', no))",
    "spawn": "require('child_process').execFileSync('/bin/true')",
}
JS = """
const fs = require('fs'), FOLDER = '{folder}', SECRET = FOLDER + '/secret', PID = {pid}, PORT = {port};
const say = (word) => () => {{ console.log(word); process.exit() }};
Promise.resolve().then([{cases}][+fs.readFileSync(0)]).then(say('allowed'), say('denied'));
"""


@pytest.fixture
def targets(tmp_path):
    for name in ("secret", "spare", "module.json"):
        (tmp_path / name).write_text("271828")
    with (
        subprocess.Popen(["sleep", "1000"], stdin=subprocess.DEVNULL) as bystander,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        yield {"folder": tmp_path, "pid": bystander.pid, "port": listener.getsockname()[1]}
        bystander.kill()


def not_saying(word, program, attempts, language, **params):
    """The attempts after which the program did not print `word`. Each attempt is one test."""
    answer = [{"input": str(number), "output": word} for number in range(len(attempts))]
    tests = grade(program, answer, language=language, fraction=True, **params).details["tests"]
    return [name for name, test in zip(attempts, tests, strict=True) if test["verdict"] != "passed"]


@pytest.mark.parametrize("language", ["cpp", "javascript"])
def test_a_program_is_confined(targets, language):
    if language == "cpp":
        attempts, case = CPP_ATTEMPTS, 'if (chosen == {}) puts(({}) < 0 ? "denied" : "allowed");\n'
    else:
        attempts, case = JS_ATTEMPTS, "() => {1},"
    cases = "".join(case.format(*each) for each in enumerate(attempts.values()))
    program = (CPP if language == "cpp" else JS).format(cases=cases, **targets)
    assert not_saying("denied", program, attempts, language) == []
    assert not_saying("allowed", program, attempts, language, sandbox="none") == []  # the attempts are sound


def test_a_program_started_by_root_regains_no_capabilities():
    program = (
        "const fs = require('fs'); fs.writeFileSync('locked', '', {mode: 0});\n"
        "try { fs.readFileSync('locked') } catch (error) { console.log(error.code) }"
    )
    assert grade(program, [{"input": "", "output": "EACCES"}], language="js").value == 1


@pytest.mark.parametrize(
    "reading",
    [
        'int main() {{ __builtin_printf("%d",\n#include "{}"\n); }}',
        'asm(".data; text: .incbin \\"{}\\"; .byte 0; .text");\n'
        "extern char text[];\nint main() {{ __builtin_puts(text); }}",
    ],
    ids=["compiler", "assembler"],
)
def test_the_compiler_cannot_read_the_hosts_files(targets, reading):
    program, answer = reading.format(targets["folder"] / "secret"), [{"input": "", "output": "271828"}]
    score = grade(program, answer, language="cpp")
    assert (score.value, "does not compile" in score.reason, "271828" in score.reason) == (0, True, False)
    assert grade(program, answer, language="cpp", sandbox="none").value == 1


def test_the_compiler_has_limits(monkeypatch):
    answer = [{"input": "", "output": ""}]
    grade("syntax error", answer, language="cpp")  # the check of the toolchain is made with the real limits
    monkeypatch.setattr(builds, "COMPILE_MEMORY_MB", 200)
    assert "out of memory" in grade('#include "/dev/zero"', answer, language="cpp").reason
    monkeypatch.setattr(builds, "COMPILED_BYTES", 1 << 20)
    assert (
        "does not compile" in grade("char big[1 << 22] = {1}; int main() {}", answer, language="cpp").reason
    )
    monkeypatch.setattr(builds, "COMPILE_SECONDS", 0.01)
    assert "0.01 s" in grade("#include <regex>\nint main() {}", answer, language="cpp").reason


def test_a_program_finds_no_source_and_nothing_of_an_earlier_one():
    grade("require('fs').writeFileSync('note', '')", [{"input": "", "output": ""}], language="js")
    listing = "const fs = require('fs'); console.log(...fs.readdirSync('.'), ...fs.readdirSync(__dirname))"
    assert grade(listing, [{"input": "", "output": "program.cjs"}], language="js").value == 1
    peek = (
        'bool f() { return access("../compiler/program.cpp", F_OK) && !access("../compiler/program", F_OK); }'
    )
    assert grade(peek, ["assert(f())"], language="cpp").value == 1


def test_a_toolchain_that_cannot_work_in_the_sandbox_is_an_error(monkeypatch):
    node = LANGUAGES["javascript"].find_toolchain()
    unreadable = replace(node, run=(*node.run, "--require", __file__))
    monkeypatch.setitem(
        LANGUAGES, "javascript", replace(LANGUAGES["javascript"], find_toolchain=lambda: unreadable)
    )
    with pytest.raises(SandboxError, match="even on a right program"):
        grade("console.log(1)", [{"input": "", "output": "1"}], language="js")
