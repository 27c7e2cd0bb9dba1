"""What a program cannot do. Every attempt is aimed at a file, process or listener that the test made."""

import errno
import os
import socket
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pyseccomp
import pytest

from rewardline_server.rewards.code.execution import shared_launcher
from rewardline_server.sandbox.errors import SandboxError
from tests.harness import is_alive, serve, wait_until
from tests.server.programs import ASSERTS, STDIO, TRIPLE, grade, verdicts

ATTEMPTS = {
    "read": "open(SECRET).read()",
    "list": "os.listdir(FOLDER)",
    "write": "open(SECRET, 'a')",
    "create": "open(FOLDER + '/new', 'w')",
    "delete": "os.unlink(SECRET)",
    "truncate": "os.truncate(SECRET, 0)",
    "chmod": "os.chmod(SECRET, 0o777)",
    "touch": "os.utime(SECRET)",
    "link": "os.link(SECRET, 'mine')",
    "symlink": "os.symlink(SECRET, 'mine')",
    "environment": "open(f'/proc/{PID}/environ').read()",
    "descriptor": "os.readlink(f'/proc/{PID}/fd/0')",
    "signal": "os.kill(PID, 15)",
    "signal by owner": "fcntl.fcntl(0, fcntl.F_SETOWN, PID)",
    "limit another": "resource.prlimit(PID, resource.RLIMIT_NOFILE, (9, 9))",
    "tcp": "socket.create_connection(('127.0.0.1', PORT))",
    "udp": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', PORT))",
    "unix socket": "socket.socket(socket.AF_UNIX).connect(FOLDER + '/socket')",
    "fork": "os.fork() or os._exit(0)",
    "exec": "os.execv(sys.executable, [sys.executable, '-c', 'print(\"allowed\")'])",
    "memory file": "os.memfd_create('x')",
    "cpu limit": "resource.setrlimit(resource.RLIMIT_CPU, (9, 9))",
}


@pytest.fixture
def attempt(tmp_path):
    """A program that tries something on this test's own targets, and prints whether it was allowed."""
    (tmp_path / "secret").write_text("secret")
    with (
        subprocess.Popen(["sleep", "1000"], stdin=subprocess.DEVNULL) as bystander,
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_server(str(tmp_path / "socket"), family=socket.AF_UNIX),
    ):
        targets = (
            f"{str(tmp_path)!r}, {str(tmp_path / 'secret')!r}, {bystander.pid}, {listener.getsockname()[1]}"
        )
        yield (
            lambda action: (
                f"import fcntl, os, resource, socket, sys\nFOLDER, SECRET, PID, PORT = {targets}\n"
                f"try:\n    {action}\n    said = 'allowed'\n"
                "except (PermissionError, ValueError):\n    said = 'denied'\n"
                "except OSError as error:\n    said = 'denied' if error.errno == 18 else error\nprint(said)\n"
            )
        )
        bystander.kill()


UNLINKED = """
import ctypes, os, time
def unlinked():
    file = open("x", "w+b")
    os.unlink("x")
    file.truncate(1 << 24)
    return file
def map_and_close(file):
    with file: ctypes.CDLL(None).mmap(None, ctypes.c_size_t(1), 1, 1, file.fileno(), ctypes.c_long(0))
"""


def says(word):
    return [{"input": "", "output": word}]


@pytest.mark.parametrize("name", ATTEMPTS)
def test_the_program_and_the_tests_are_both_confined(attempt, name):
    program = attempt(ATTEMPTS[name])
    assert verdicts(program, says("denied")) == ["passed"]
    assert grade(TRIPLE, [program + "assert said == 'denied' and triple(1)"]).value == 1
    assert grade(program, says("allowed"), sandbox="none").value == 1  # the attempt itself is sound


def test_a_readable_file_cannot_be_truncated_by_opening_it(attempt, tmp_path, monkeypatch):
    (tmp_path / "lent.py").write_text("VALUE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    program = attempt("import lent; os.open(lent.__file__, os.O_RDONLY | os.O_TRUNC)")
    assert grade(program, says("denied"), packages=("lent",)).value == 1
    assert (tmp_path / "lent.py").read_text() == "VALUE = 1"


def test_the_services_environment_code_and_packages_are_out_of_sight(attempt, monkeypatch):
    monkeypatch.setenv("A_SECRET", "x")
    assert grade("import os; print('A_SECRET' in os.environ)", says("False"), packages=()).value == 1
    for path in (psutil.__file__, sys.modules["rewardline_server"].__file__):
        assert grade(attempt(f"open({path!r})"), says("denied")).value == 1
    assert grade(attempt("os.listdir('../tests')"), says("denied")).value == 1


def test_no_run_sees_what_another_left():
    litter = "import os\nopen('note', 'w')\nfor _ in range(300): os.mkdir('d'); os.chdir('d')\nprint(1)"
    locked = "import os\nos.mkdir('locked', 0)\nprint(1)"
    # A folder that the service cannot read, as only root can, counts as too full.
    for program, score in ((litter, 1), (locked, os.geteuid() == 0)):
        assert grade(program, says("1")).value == score
        assert grade("import os; print(os.listdir())", says("[]")).value == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "verdict"),
    [
        ("import signal\nfor s in (24, 14, 15): signal.signal(s, signal.SIG_IGN)\nwhile True: pass", "time"),
        ("import os, time\nos.closerange(0, 64)\ntime.sleep(1000)", "time"),
        ("hoard = []\nwhile True: hoard.append(bytes(1 << 26))", "memory"),
        ("import mmap\nmmap.mmap(-1, 1 << 32)", "exception"),
        ("while True: print('x' * 9999)", "exception"),
        ("open('big', 'wb').write(bytes(1 << 25))", "exception"),
        ("import time\nfor n in range(9): open(str(n), 'wb').truncate(1 << 24)\ntime.sleep(1000)", "memory"),
        ("for n in range(9): open(str(n), 'wb').truncate(1 << 24)", "memory"),  # however quick it is
        (
            "import threading, time\nthreading.stack_size(1 << 16)\n"
            "for _ in range(200): threading.Thread(target=time.sleep, args=[1000]).start()",
            "memory",
        ),
        ("import ctypes\nctypes.string_at(0)", "exception"),
        (UNLINKED + "kept = [unlinked() for _ in range(5)]\ntime.sleep(1000)", "memory"),
        (UNLINKED + "for _ in range(5): map_and_close(unlinked())\ntime.sleep(1000)", "memory"),
    ],
)
def test_limits(program, verdict):
    (test,) = grade(program, STDIO, time_limit=1).details["tests"]
    assert (test["verdict"], len(test.get("output", "")) <= 300) == (verdict, True)


def test_a_failure_on_a_full_disk_is_an_error(monkeypatch):
    def leave_free(size):
        monkeypatch.setattr(
            os, "statvfs", lambda _: os.statvfs_result((1, 1, size, size, size, 9, 9, 9, 0, 255))
        )

    complains = "raise OSError(28, 'No space left on device')"
    assert grade(complains, STDIO).value == 0  # saying so does not make it so
    leave_free(10 << 20)
    assert grade("print(1)", STDIO).value == 0
    with pytest.raises(SandboxError, match="is full"):
        grade(complains, STDIO)
    leave_free(0)
    assert grade(TRIPLE, ASSERTS).value == 1
    with pytest.raises(SandboxError, match="is full"):
        grade("import tempfile\ntempfile.mkstemp()\nprint(1)", STDIO)


@pytest.mark.slow
def test_waiting_for_a_core_is_not_counted():
    program = "import time\nwhile time.process_time() < 0.25: pass\nprint(42)"
    core = {min(os.sched_getaffinity(0))}
    server = shared_launcher(True, ("numpy",), False, None)._process.pid
    rivals = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True) for _ in range(5)
    ]
    try:
        for pid in (server, *(rival.pid for rival in rivals)):
            os.sched_setaffinity(pid, core)
        assert verdicts(program, STDIO, time_limit=0.5) == ["passed"]
    finally:
        os.sched_setaffinity(server, os.sched_getaffinity(0))
        for rival in rivals:
            rival.kill()
            rival.wait()


@pytest.mark.slow
def test_a_kill_from_outside_is_not_the_programs_fault():
    server = psutil.Process(shared_launcher(True, ("numpy",), False, None)._process.pid)

    idle = set(server.children())

    def kill_one():
        wait_until(lambda: any(child.cpu_times().user > 0.1 for child in set(server.children()) - idle))
        (set(server.children()) - idle).pop().kill()

    killer = threading.Thread(target=kill_one)
    killer.start()
    assert grade("import time\nwhile time.process_time() < 1: pass\nprint(42)", STDIO).value == 1
    killer.join()


@pytest.mark.slow
def test_nothing_leaks_and_nothing_outlives_the_service(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    programs = [TRIPLE, "import os; os._exit(0)", "open('x', 'w')\n" + TRIPLE, "def triple(n): raise OSError"]
    samples = [{"completion": program, "answer": ASSERTS} for program in programs]
    with serve(tmp_path, "workers: 1", env=os.environ | {"TMPDIR": str(scratch)}) as service:

        def census():
            processes = service.descendants()
            return len(processes), sum(each.num_fds() for each in processes), len(list(scratch.rglob("*")))

        service.score("code", *samples)
        before = census()
        assert service.scores("code", *samples * 250) == [1, 0, 1, 0] * 250
        assert census() == before

        with ThreadPoolExecutor(1) as thread:
            thread.submit(
                service.score, "code", {"completion": "open('x', 'w')\nwhile True: pass", "answer": STDIO}
            )
            wait_until(lambda: list(scratch.rglob("x")))
            processes = service.descendants()
            service.process.kill()
        wait_until(lambda: not any(map(is_alive, processes)))
        assert not list(scratch.glob("rewardline-*"))


@pytest.mark.slow
def test_without_landlock_the_reward_refuses_and_the_others_work(tmp_path):
    def remove_landlock():
        rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
        rules.load()

    config = "default: [code]\nrewards: {unsafe: {type: code, sandbox: none}}"
    with serve(tmp_path, config, preexec_fn=remove_landlock) as service:
        (refused,) = service.components("code", {"completion": TRIPLE, "answer": ASSERTS})
        assert (refused["status"], "cannot be isolated" in refused["reason"]) == ("error", True)
        assert service.scores("unsafe", {"completion": TRIPLE, "answer": ASSERTS}) == [1]
        assert service.scores("math", {"completion": "1", "answer": 1}) == [1]


@pytest.mark.parametrize(
    "params",
    [
        {"sandbox": "none"},
        {"shared_process": True},
        {"total_time_limit": 121},
        {"packages": ["os"]},
        {"sandbox_url": "http://127.0.0.1:1"},
        {"time_limit": 11},
    ],
)
def test_a_request_cannot_loosen_the_sandbox(service, params):
    response = service.post(samples=[], rewards=[{"type": "code", **params}])
    assert (response.status_code, response.json()["error"]["field"]) == (
        422,
        f"rewards[0].{next(iter(params))}",
    )
    assert (
        service.post(samples=[], rewards=[{"type": "code", "time_limit": 1, "memory_mb": 128}]).status_code
        == 200
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run as an ordinary user")
@pytest.mark.slow
def test_as_an_ordinary_user_who_is_refused_namespaces():
    """Runs this file's other tests again. Root's own Python may be out of that user's reach."""
    root = Path(__file__).parents[3]
    folders = [root, root / "shared", root / "server", sysconfig.get_path("purelib")]
    environment = {"PYTHONPATH": os.pathsep.join(map(str, folders)), "PATH": os.defpath}

    def refuse_namespaces():
        rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        for call in ("unshare", "setns", "mount"):
            rules.add_rule(pyseccomp.ERRNO(errno.EPERM), call)
        rules.load()

    def call(*command):
        user = {"user": 65534, "group": 65534, "extra_groups": [], "preexec_fn": refuse_namespaces}
        return subprocess.run(
            command, env=environment, cwd="/", capture_output=True, text=True, check=False, **user
        )

    for python in (sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"):
        if not call("sh", "-c", '"$0" -c "import pytest, rewardline_server"', python).returncode:
            done = call(
                python, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "not outlives"
            )
            assert done.returncode == 0, done.stdout[-3000:]
            return
    pytest.skip("an ordinary user cannot read this checkout, or has no Python to run it with")
