"""A program in a toolchain's language: compiled once, confined, and then run on each input."""

import re
import signal
from collections.abc import Generator, Iterable
from dataclasses import replace
from pathlib import Path

from rewardline_server.sandbox import scratch
from rewardline_server.sandbox.errors import SandboxError
from rewardline_server.sandbox.limits import Budget
from rewardline_server.sandbox.runs import SHOWN, Sandbox, ScriptRun, TestResult
from rewardline_server.sandbox.toolchains import Toolchain

COMPILE_SECONDS = 30.0
COMPILE_MEMORY_MB = 2048
COMPILED_BYTES = 256 << 20
"""An array with an initial value is stored whole in the executable."""

_ERROR = re.compile(r"^(?:\w*Error\b|.*(?:\berror:|undefined reference|what\(\):)).*", re.MULTILINE)
_OUT_OF_MEMORY = re.compile(r"bad_alloc|out of memory|allocation failed", re.IGNORECASE)


def build_and_run(
    sandbox: Sandbox, toolchain: Toolchain, file_name: str, source: str, inputs: Iterable[str]
) -> Generator[bytes | TestResult, None, None]:
    """Yield the program's output, or its failure, for each input."""
    folder = Path(sandbox.launcher.folder("compiler"))
    try:
        try:
            (folder / file_name).write_text(source, encoding="utf-8", errors="replace")
        except OSError as error:
            raise SandboxError(f"the program could not be written: {error.strerror}") from None
        failure = _compile(sandbox, toolchain, folder) if toolchain.compile else None
        interpreter = [part.replace("{memory_mb}", str(sandbox.memory_mb)) for part in toolchain.run]
        command = [*interpreter, str(folder / ("program" if toolchain.compile else file_name))]
        sandbox = replace(sandbox, memory_mb=sandbox.memory_mb + toolchain.reserved_mb)
        for stdin in inputs:
            yield failure or _result(sandbox.run_command("candidate", command, stdin))
    finally:
        scratch.empty(str(folder))


def _compile(sandbox: Sandbox, toolchain: Toolchain, folder: Path) -> TestResult | None:
    budget = Budget(COMPILE_SECONDS, COMPILE_SECONDS)
    compiler = Sandbox(sandbox.launcher, budget, COMPILE_MEMORY_MB, COMPILED_BYTES)
    for step in toolchain.compile:
        if isinstance(result := _result(compiler.run_command("compiler", step)), TestResult):
            return TestResult("exception", f"the program does not compile: {result.message}")
    for path in folder.iterdir():
        if path.name == "program":
            path.chmod(0o500)  # the linker may not set a mode
        else:
            path.unlink()  # the source may hold the tests
    return None


def _result(run: ScriptRun) -> bytes | TestResult:
    if run.exceeded:
        return TestResult(run.exceeded.verdict, run.exceeded.message)
    if run.exit_code == 0:
        return run.stdout
    stderr = run.stderr[: 1 << 16].decode(errors="replace").strip()
    if _OUT_OF_MEMORY.search(stderr):
        return TestResult("memory", "out of memory")
    if error := _ERROR.search(stderr):
        return TestResult("wrong" if error[0].startswith("AssertionError") else "exception", error[0].strip())
    ending = signal.strsignal(-run.exit_code) if run.exit_code < 0 else f"exit code {run.exit_code}"
    return TestResult("exception", "; ".join(filter(None, (ending, stderr.rpartition("\n")[2][:SHOWN]))))
