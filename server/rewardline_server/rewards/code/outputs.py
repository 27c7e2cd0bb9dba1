"""Compares what a script wrote with what was expected, as a contest's judge does."""

import math
import re
from dataclasses import dataclass
from typing import Self

from rewardline_server.rewards.code.suites import Suite
from rewardline_server.sandbox.runs import SHOWN, TestResult

_REAL = re.compile(rb"[+-]?(\d++\.\d++(e[+-]?\d++)?|\d++e[+-]\d++)", re.IGNORECASE)
_NUMBER = re.compile(rb"[+-]?(\d++\.?\d*+|\.\d++)(e[+-]?\d++)?", re.IGNORECASE)
_INTEGER = re.compile(rb"-?\d+")
_DECIMALS = re.compile(r"\.\d")


@dataclass(frozen=True)
class OutputJudge:
    tolerance: float | None
    by_lines: bool
    task_has_reals: bool
    """Some expected output is a real number, so `3.0` is right for `3`."""

    @classmethod
    def for_suite(cls, suite: Suite, tolerance: float | None) -> Self:
        return cls(tolerance, suite.by_lines, any(_DECIMALS.search(expected) for _, expected in suite.cases))

    def __call__(self, run: bytes | TestResult, expected: str) -> TestResult:
        """`run` is what the script wrote, or how it failed."""
        if isinstance(run, TestResult):
            return run
        wanted = expected.encode(errors="replace")
        if self._same_tokens(wanted, run) and (not self.by_lines or _layout(wanted) == _layout(run)):
            return TestResult("passed")
        return TestResult("wrong", run[:SHOWN].decode(errors="replace"))

    def _same_tokens(self, expected: bytes, written: bytes) -> bool:
        wanted = expected.split()
        tokens = written.split(maxsplit=len(wanted))
        if tokens == wanted:
            return True
        return len(tokens) == len(wanted) and all(map(self._same_token, wanted, tokens))

    def _same_token(self, expected: bytes, written: bytes) -> bool:
        if expected == written or not self.tolerance:
            return expected == written
        if _INTEGER.fullmatch(expected):
            comparable = self.task_has_reals and _REAL.fullmatch(written)
        else:
            comparable = _REAL.fullmatch(expected) and _NUMBER.fullmatch(written)
        if not comparable or math.isinf(float(expected)):
            return False
        return math.isclose(float(expected), float(written), rel_tol=self.tolerance, abs_tol=self.tolerance)


def _layout(output: bytes) -> list[int]:
    """The number of tokens on each line."""
    return [len(line.split()) for line in output.strip().split(b"\n")]
