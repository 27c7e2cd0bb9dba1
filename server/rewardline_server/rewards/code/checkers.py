"""A task's own judge of outputs, for tasks that have more than one right output."""

import hashlib
from dataclasses import dataclass, replace

from rewardline import InvalidTask
from rewardline_server.rewards.code.suites import Case, Suite
from rewardline_server.sandbox.limits import Budget
from rewardline_server.sandbox.runs import SHOWN, Sandbox, TestResult

SECONDS = 30.0
MEMORY_MB = 2048
REMEMBERED = 10_000

_FULL_MARKS = (1, 100)
_full_marks: dict[bytes, float] = {}
"""Maps each validated task to the number that its checker prints for a right output."""


@dataclass(frozen=True)
class Checker:
    sandbox: Sandbox
    source: str
    full_marks: float

    @classmethod
    def for_suite(cls, suite: Suite, sandbox: Sandbox) -> "Checker":
        """Every expected output is checked first, so that whether a task is invalid depends on no program."""
        key = hashlib.sha256(repr((suite.checker, suite.cases)).encode(errors="replace")).digest()
        if key not in _full_marks:
            if len(_full_marks) >= REMEMBERED:
                _full_marks.clear()
            _full_marks[key] = max(_validate(sandbox, suite.checker, case) for case in suite.cases)
        return cls(sandbox, suite.checker, _full_marks[key])

    def __call__(self, run: bytes | TestResult, case: Case) -> TestResult:
        """`run` is what the script wrote, or how it failed."""
        if isinstance(run, TestResult):
            return run
        is_expected = run == case.expected.encode(errors="replace")
        if is_expected or _ask(self.sandbox, self.source, case, run) == self.full_marks:
            return TestResult("passed")
        return TestResult("wrong", run[:SHOWN].decode(errors="replace"))


def _validate(sandbox: Sandbox, source: str, case: Case) -> float:
    said = _ask(sandbox, source, case, case.expected.encode(errors="replace"))
    if isinstance(said, str) or said not in _FULL_MARKS:
        sandbox.check_disk(str(said))
        raise InvalidTask(f"the checker does not accept an expected output: {said}")
    return said


def _ask(sandbox: Sandbox, source: str, case: Case, output: bytes) -> float | str:
    """The number that the checker prints, or else what went wrong."""
    texts = {"input.txt": case.given, "expected.txt": case.expected}
    files = {name: text.encode(errors="replace") for name, text in texts.items()} | {"output.txt": output}
    file_bytes = max(sandbox.file_bytes, *map(len, files.values()))
    own = replace(sandbox, budget=Budget(SECONDS, SECONDS), memory_mb=MEMORY_MB, file_bytes=file_bytes)
    run = own.run_ungraded(source, "", files, arguments=list(files), role="tests")
    if run.exceeded:
        return run.exceeded.message
    if run.exit_code:
        return run.stderr[-SHOWN:].decode(errors="replace").strip().rpartition("\n")[2] or "it failed"
    try:
        return float(run.stdout)
    except ValueError:
        return f"it prints {run.stdout[:50].decode(errors='replace')!r}"
