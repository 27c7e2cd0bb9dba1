"""Runs one program against a suite in the sandbox, whatever its language."""

import secrets
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache

from rewardline import InvalidTask
from rewardline_server.rewards.code import plans, programs, scores
from rewardline_server.rewards.code.checkers import Checker
from rewardline_server.rewards.code.languages import Language
from rewardline_server.rewards.code.languages.language import BROKEN_TESTS
from rewardline_server.rewards.code.outputs import OutputJudge
from rewardline_server.rewards.code.scores import Description
from rewardline_server.rewards.code.suites import Case, Suite
from rewardline_server.sandbox.builds import build_and_run
from rewardline_server.sandbox.errors import SandboxError
from rewardline_server.sandbox.inside.confinement import FILE_BYTES
from rewardline_server.sandbox.launcher import Launcher
from rewardline_server.sandbox.limits import Budget
from rewardline_server.sandbox.runs import Program, Sandbox, TestResult
from rewardline_server.sandbox.toolchains import Toolchain

Outcomes = Generator[TestResult, None, None]
Report = tuple[list[TestResult], list[Description]]
"""The outcomes of the tests that were run, and a description of every test."""

shared_launcher = cache(Launcher)


@dataclass(frozen=True)
class Execution:
    """The reward's settings for running programs."""

    isolated: bool
    packages: tuple[str, ...]
    time_limit: float
    total_time_limit: float
    memory_mb: int
    float_tolerance: float | None
    shared_process: bool
    run_all: bool
    """Go on after a test has failed."""

    def run(self, suite: Suite, source: str, language: Language | None) -> Report:
        """With no `language`, the program is Python."""
        if suite.is_stdio:
            outcomes, tests = self._run_script(suite, source, language), describe_cases(suite)
        elif language:
            outcomes = self._run_harness(suite, source, language)
            tests = [Description({"test": test.strip()}) for test in suite.sources]
        else:
            outcomes, tests = self._run_python_tests(suite, source)
        if language and all(map(scores.is_failure, outcomes)):
            _check_toolchain(language, not suite.is_stdio, self.isolated, self.memory_mb)
        return outcomes, tests

    def judge(self, suite: Suite) -> Callable[[bytes | TestResult, Case], TestResult]:
        if suite.checker:
            return Checker.for_suite(suite, self._sandbox())
        compare = OutputJudge.for_suite(suite, self.float_tolerance)
        return lambda run, case: compare(run, case.expected)

    def _run_script(self, suite: Suite, source: str, language: Language | None) -> list[TestResult]:
        if any(len(expected) > FILE_BYTES for _, expected in suite.cases):
            raise InvalidTask(
                f"an expected output is longer than the {FILE_BYTES >> 20} MB that a program may write"
            )
        judge, inputs = self.judge(suite), [case.given for case in suite.cases]
        if language:
            return self._run_built(language, source, inputs, lambda run, at: judge(run, suite.cases[at]))
        sandbox, program = self._sandbox(), Program(source, suite.imports, prelude=True)
        outcomes = (judge(sandbox.run_script(program, case.given), case) for case in suite.cases)
        return self._collect(outcomes, sandbox)

    def _run_python_tests(self, suite: Suite, source: str) -> Report:
        suite = replace(suite, entry_point=suite.entry_point or programs.stubbed_function(suite))
        helpers, stub = programs.split_starter(suite)
        if helpers:
            suite = replace(suite, setup=[helpers, *suite.setup])
        if suite.cases:
            plan = plans.plan_calls(suite, programs.function_to_call(suite, source), self.float_tolerance)
        else:
            plan = plans.plan_sources(suite, self.shared_process, self.isolated)
        source = programs.complete_stub(stub, source, suite.entry_point)
        preamble = "\n".join(filter(None, (suite.imports, helpers)))
        program = Program(source, preamble, prelude=bool(suite.cases) or programs.is_leetcode_style(source))
        sandbox, is_shared = self._sandbox(plan.needs_pytest), self.shared_process and not suite.cases
        return self._collect(
            sandbox.run_tests(program, plan.job, plan.messages, is_shared), sandbox
        ), plan.tests

    def _run_harness(self, suite: Suite, source: str, language: Language) -> list[TestResult]:
        if suite.cases:
            raise InvalidTask("tests that call a function with JSON arguments are only for Python")
        harness, token = language.add_tests(source, suite), secrets.token_hex(16)

        def judge(run: bytes | TestResult, _: int) -> TestResult:
            if isinstance(run, TestResult):
                return run
            if token.encode() in run:
                return TestResult("passed")
            return TestResult("exception", "the program exited before the tests had finished")

        inputs = [f"{token}\n{each}" for each in harness.inputs]
        outcomes = self._run_built(language, harness.source, inputs, judge)
        for outcome, test in zip(outcomes, suite.sources, strict=False):
            if outcome.message.startswith(BROKEN_TESTS):
                if not source:
                    raise InvalidTask(outcome.message.removeprefix("Error: "))
                # A program could write that message, so the test is tried without one.
                self._run_harness(replace(suite, sources=[test]), "", language)
        return outcomes

    def _run_built(
        self,
        language: Language,
        source: str,
        inputs: list[str],
        judge: Callable[[bytes | TestResult, int], TestResult],
    ) -> list[TestResult]:
        toolchain = language.find_toolchain()
        sandbox = self._sandbox(toolchain=toolchain)
        with closing(build_and_run(sandbox, toolchain, language.file_name(source), source, inputs)) as runs:
            return self._collect((judge(run, at) for at, run in enumerate(runs)), sandbox)

    def _sandbox(self, with_pytest: bool = False, toolchain: Toolchain | None = None) -> Sandbox:
        launcher = shared_launcher(self.isolated, () if toolchain else self.packages, with_pytest, toolchain)
        budget = Budget(self.time_limit, max(self.time_limit, self.total_time_limit))
        return Sandbox(launcher, budget, self.memory_mb)

    def _collect(self, outcomes: Outcomes, sandbox: Sandbox) -> list[TestResult]:
        """Run tests until the score is settled or the time is spent."""
        collected = []
        with closing(outcomes):
            for outcome in outcomes:
                collected.append(outcome)
                if sandbox.budget.is_spent or (scores.is_failure(outcome) and not self.run_all):
                    break
        for failure in set(filter(scores.is_failure, collected)):
            sandbox.check_disk(failure.message)
        return collected


def describe_cases(suite: Suite) -> list[Description]:
    return [Description({"input": stdin, "expected": expected}) for stdin, expected in suite.cases]


@cache
def _check_toolchain(language: Language, with_tests: bool, isolated: bool, memory_mb: int) -> None:
    """A toolchain that cannot work in the sandbox would otherwise give every program 0."""
    toolchain = language.find_toolchain()
    source, (stdin,) = (
        language.add_tests("", Suite(sources=[";"])) if with_tests else (language.prints_one, [""])
    )
    sandbox = Sandbox(shared_launcher(isolated, (), False, toolchain), Budget(10, 10), memory_mb)
    (run,) = build_and_run(sandbox, toolchain, language.file_name(source), source, [f"\n{stdin}"])
    if isinstance(run, TestResult):
        raise SandboxError(f"{language.command} fails in the sandbox even on a right program: {run.message}")
