"""Run a program on its input, or against its tests. Every verdict is made out of its reach."""

import errno
import math
import os
import signal
import socket
import struct
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from rewardline import InvalidTask
from rewardline_server.sandbox import scratch
from rewardline_server.sandbox.errors import SandboxError
from rewardline_server.sandbox.inside import wire
from rewardline_server.sandbox.inside.candidate import OUT_OF_MEMORY
from rewardline_server.sandbox.inside.confinement import FILE_BYTES
from rewardline_server.sandbox.launcher import Child, Launcher
from rewardline_server.sandbox.limits import OVERHEAD_SECONDS, Budget, LimitExceeded, LimitMonitor

SHOWN = 300
NEVER_USED = "the tests never use the program; is its name a builtin's, with no entry_point?"
_STALL_SECONDS = 30
_REUSE_SECONDS = 10
"""A tester is replaced after this much CPU time, long before its own limit."""


class Program(NamedTuple):
    source: str
    preamble: str = ""
    """Source that the task supplies, run first."""
    prelude: bool = False
    """It may use LeetCode's usual names without importing them, and recurse deeply."""
    arguments: tuple[str, ...] = ()


class TestResult(NamedTuple):
    verdict: str
    """`passed`, `wrong`, `exception`, `time`, `memory`, `skipped` or `not run`."""
    message: str = ""
    line: int = 0
    """Where in the test's source it failed, if that is known."""


@dataclass(frozen=True)
class ScriptRun:
    exit_code: int
    stdout: bytes
    stderr: bytes
    exceeded: LimitExceeded | None
    files: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class _Report:
    """The tester's report on one step. Its verdict is a test's, or else `invalid` or `disconnected`."""

    verdict: str
    message: str = ""
    line: int = 0
    contacted: bool = True
    used: bool = True
    reusable: bool = False


@dataclass(frozen=True)
class Sandbox:
    """Runs one sample's program."""

    launcher: Launcher
    budget: Budget
    memory_mb: int
    file_bytes: int = FILE_BYTES

    def run_script(self, program: Program, stdin: str) -> bytes | TestResult:
        """Return the program's output, or its failure."""
        run = self._run("candidate", {"task": "script", "program": program._asdict()}, stdin)
        if run.exceeded:
            return TestResult(run.exceeded.verdict, run.exceeded.message)
        return _failure(run.exit_code, run.stderr) or run.stdout

    def run_command(self, role: str, command: Sequence[str], stdin: str = "") -> ScriptRun:
        """Run one of a toolchain's commands. Only the compiler's folder is kept for the next."""
        return self._run(role, {"task": "execute", "command": list(command)}, stdin)

    def run_ungraded(
        self,
        source: str,
        stdin: str,
        files: Mapping[str, bytes],
        fetch: Iterable[str] = (),
        arguments: Sequence[str] = (),
        role: str = "candidate",
    ) -> ScriptRun:
        """Run it as plain Python would, among `files`. All paths must be inside the scratch folder."""
        folder = self.launcher.folder(role)
        try:
            for name, content in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
        except OSError as error:
            scratch.empty(folder)
            raise SandboxError(f"the files could not be written: {error.strerror}") from None
        program = Program(source, arguments=tuple(arguments))
        return self._run(
            role, {"task": "script", "program": program._asdict(), "graded": False}, stdin, fetch
        )

    def run_tests(
        self, program: Program, suite: dict[str, Any], tests: Sequence[bytes], shared: bool
    ) -> Generator[TestResult, None, None]:
        """An outcome for each test, which is a message for `tester`. After a crash, new processes take the rest."""
        done = 0
        while done < len(tests):
            with ExitStack() as stack:
                session = self._start_session(stack, program, suite, shared)
                for outcome in session.run(tests[done:], is_first=done == 0):
                    done += 1
                    yield outcome

    def check_disk(self, complaint: str) -> None:
        """Raise if a full disk could have caused a failure. Call it once the program's own files are gone."""
        complains = os.strerror(errno.ENOSPC) in complaint
        if not scratch.has_room(self.launcher.root, scratch.MAX_BYTES if complains else 1 << 20):
            raise SandboxError("the disk that holds the sandbox's scratch folders (TMPDIR) is full")

    def _run(self, role: str, job: dict[str, Any], stdin: str, fetch: Iterable[str] = ()) -> ScriptRun:
        with ExitStack() as stack:
            streams = _streams(stack, stdin.encode(errors="replace"))
            child = self._spawn(stack, role, job, streams)
            monitor = LimitMonitor(self.budget, child)
            child.wait_until_confined()
            try:
                code = _wait_for_exit(child, monitor)
            except LimitExceeded as exceeded:
                return ScriptRun(child.stop(), _read(streams[1]), _read(streams[2]), exceeded)
            paths = {name: Path(child.folder, name) for name in fetch}
            files = {name: path.read_bytes() for name, path in paths.items() if os.path.isfile(path)}
            return ScriptRun(code, _read(streams[1]), _read(streams[2]), None, files)

    def _start_session(
        self, stack: ExitStack, program: Program, suite: dict[str, Any], shared: bool
    ) -> "_Session":
        streams = _streams(stack, b"")
        job = suite | {"task": "test", "program": program._asdict() if shared else None}
        if shared:
            tester = self._spawn(stack, "tests", job, streams)
            # The program can reach this socket, and could leave a message half written or unread.
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                tester.control.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _STALL_SECONDS, 0))
            return _Session(self.budget, tester, tester, streams[2])
        left, right = socket.socketpair()
        with left, right, open(os.devnull, "r+b", buffering=0) as nowhere:
            shares_folder = "files" in suite["follow"]
            serve = {"task": "serve", "program": program._asdict(), "shares_folder": shares_folder}
            role = "tests" if shares_folder else "candidate"
            candidate = self._spawn(stack, role, serve, streams, left.fileno())
            is_stateless = bool(job["stateless"]) and self.launcher.isolated
            tester = self._start_tester(job, nowhere.fileno(), right.fileno(), is_stateless)
        session = _Session(self.budget, candidate, tester, streams[2])
        stack.callback(lambda: self._release(tester, is_stateless and session.is_reusable))
        stack.callback(candidate.stop)  # before a folder that it may be writing to is emptied
        return session

    def _start_tester(self, job: dict[str, Any], stream: int, peer: int, is_stateless: bool) -> Child:
        if is_stateless and (tester := self.launcher.idle_testers.pop(self._limits, None)):
            tester.resume(job, peer)
            return tester
        return self.launcher.spawn("tests", self._limited(job), [stream] * 3, peer)

    def _release(self, tester: Child, is_reusable: bool) -> None:
        if is_reusable and tester.cpu_seconds() < _REUSE_SECONDS:
            while self.launcher.idle_testers:
                self.launcher.idle_testers.popitem()[1].stop()
            self.launcher.idle_testers[self._limits] = tester
        else:
            tester.finish()

    @property
    def _limits(self) -> tuple[int, ...]:
        cpu_seconds = math.ceil(self.budget.total_seconds + OVERHEAD_SECONDS) + 60
        return self.memory_mb << 20, cpu_seconds, self.file_bytes

    def _limited(self, job: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(("memory_bytes", "cpu_seconds", "file_bytes"), self._limits, strict=True)) | job

    def _spawn(
        self, stack: ExitStack, role: str, job: dict[str, Any], streams: list[int], peer: int | None = None
    ) -> Child:
        child = self.launcher.spawn(role, self._limited(job), streams, peer)
        stack.callback(child.stop if role == "compiler" else child.finish)
        return child


class _Session:
    """The program's process and the tests' process, which may be the same, until either ends."""

    def __init__(self, budget: Budget, candidate: Child, tester: Child, stderr: int) -> None:
        self._budget, self._candidate, self._tester, self._stderr = budget, candidate, tester, stderr
        self._is_over = False
        self.is_reusable = False
        """The tests' process is waiting for a message, and has neither grown nor imported anything."""

    def run(self, tests: Sequence[bytes], is_first: bool) -> Iterator[TestResult]:
        for child in {self._candidate, self._tester}:
            child.wait_until_confined()
        if (report := self._step(None)).verdict != "passed":  # no test could fare better
            yield from [_outcome(report, is_first)] * len(tests)
            return
        has_failed = False
        for number, test in enumerate(tests, 1):
            report = self._step(test)
            has_failed |= report.verdict not in ("passed", "skipped")
            if is_first and number == len(tests) and not has_failed and not report.used:
                raise InvalidTask("every test is skipped" if report.verdict == "skipped" else NEVER_USED)
            yield _outcome(report, is_first)
            if self._is_over:
                return

    def _step(self, test: bytes | None) -> _Report:
        """Have a test run, or with `None` wait for the preparation."""
        monitor = LimitMonitor(
            self._budget, self._candidate, None if self._tester is self._candidate else self._tester
        )
        self.is_reusable = False
        try:
            report = self._run_test(test, monitor)
            if report and report.verdict != "disconnected":
                self.is_reusable = report.reusable
                return report
            result = self._explain_end(report, monitor)
        except LimitExceeded as exceeded:
            result = TestResult(exceeded.verdict, exceeded.message)
        self._is_over = True
        return _Report(*result)

    def _run_test(self, test: bytes | None, monitor: LimitMonitor) -> _Report | None:
        control = self._tester.control.fileno()
        # The tests' process may have ended, or a program that shares it may have meddled.
        with suppress(EOFError, OSError, ValueError, TypeError):
            if test:
                wire.write(control, test)
            monitor.wait_for(control)
            report = _Report(**wire.receive(control))
            return replace(
                report, verdict=str(report.verdict), message=str(report.message), line=int(report.line)
            )
        return None

    def _explain_end(self, report: _Report | None, monitor: LimitMonitor) -> TestResult:
        if report is None:
            self._tester.control.close()
            code = _wait_for_exit(self._tester, monitor)
            return _failure(code, b"") or TestResult("exception", "the tests' process ended")
        if report.message == "ended":
            code = _wait_for_exit(self._candidate, monitor)
            return _failure(code, _read(self._stderr)) or TestResult("exception", "the program exited early")
        if report.message == "memory":
            return TestResult("memory")
        return TestResult("exception", f"the program {report.message}")


def _outcome(report: _Report, is_first_session: bool) -> TestResult:
    if report.verdict == "invalid":
        raise InvalidTask(report.message)
    if is_first_session and not report.contacted and report.verdict in ("wrong", "exception"):
        raise InvalidTask(
            f"a test fails before it uses the program ({report.message}); "
            "a function with a builtin's name needs an entry_point"
        )
    return TestResult(report.verdict, report.message, report.line)


def _streams(stack: ExitStack, stdin: bytes) -> list[int]:
    """Files in memory: programs may `fstat` their input, and the file size limit bounds their output."""
    streams = []
    for name in ("stdin", "stdout", "stderr"):
        streams.append(os.memfd_create(name))
        stack.callback(os.close, streams[-1])
    os.pwrite(streams[0], stdin, 0)
    return streams


def _read(stream: int) -> bytes:
    return os.pread(stream, os.fstat(stream).st_size, 0)


def _wait_for_exit(child: Child, monitor: LimitMonitor) -> int:
    try:
        exited = os.pidfd_open(child.pid)
    except ProcessLookupError:
        raise SandboxError("the sandbox's fork server has ended") from None
    try:
        monitor.wait_for(exited)
    finally:
        os.close(exited)
    code = child.stop()
    if code == -signal.SIGKILL and child.launcher.isolated:
        # A confined process cannot signal itself, and the supervisor has not killed it.
        raise SandboxError(
            "a sandboxed process was killed from outside, perhaps for the host's lack of memory"
        )
    return code


def _failure(exit_code: int, stderr: bytes) -> TestResult | None:
    if exit_code == 0:
        return None
    if exit_code == OUT_OF_MEMORY:
        return TestResult("memory")
    if exit_code < 0:
        return TestResult("exception", signal.strsignal(-exit_code) or f"signal {-exit_code}")
    last_line = stderr[-SHOWN:].decode(errors="replace").strip().rpartition("\n")[2]
    return TestResult("exception", last_line or f"exit code {exit_code}")
