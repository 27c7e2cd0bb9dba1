"""The `code` reward: the completion's program, run against the tests in `answer`."""

import asyncio
import platform
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rewardline import ConfigError, InvalidTask, Sample, Score, reward
from rewardline_server.rewards.built_in import CONFIG_ONLY, LIMIT, BuiltIn, ignores
from rewardline_server.rewards.code import plans, programs, sandbox_fusion, scores
from rewardline_server.rewards.code.outputs import OutputJudge
from rewardline_server.rewards.code.suites import Suite, read_suite
from rewardline_server.sandbox.inside.confinement import FILE_BYTES
from rewardline_server.sandbox.launcher import Launcher, SandboxError
from rewardline_server.sandbox.limits import Budget
from rewardline_server.sandbox.runs import Program, Sandbox, TestResult

VERSION = 1

_Outcomes = Generator[TestResult, None, None]


def _is_installed(package: str) -> str:
    if not (package.isidentifier() and find_spec(package)):
        raise ValueError(f"no package is importable as {package!r}")
    return package


@reward
@ignores("prompt", "info")
@dataclass
class Code(BuiltIn):
    """1 if the program passes all the tests in `answer`; with `fraction`, the share that it passes."""

    fraction: bool = False
    float_tolerance: Annotated[
        float | None, Field(ge=0, description="Absolute or relative, where a real number is expected.")
    ] = 1e-5
    time_limit: Annotated[float, Field(gt=0, le=3600, description="CPU seconds for each test."), LIMIT] = 10.0
    total_time_limit: Annotated[
        float,
        Field(gt=0, le=3600, description="Seconds for all the tests, and never less than time_limit."),
        LIMIT,
    ] = 120.0
    memory_mb: Annotated[int, Field(ge=64), LIMIT] = 1024
    language: Annotated[str, Field(pattern=r"^\w+$", description="Any but python needs sandbox_url.")] = (
        "python"
    )
    sandbox: Annotated[Literal["landlock", "none"], CONFIG_ONLY] = "landlock"
    shared_process: Annotated[
        bool, Field(description="Run the tests in the program's process, where it could cheat."), CONFIG_ONLY
    ] = False
    packages: Annotated[tuple[Annotated[str, AfterValidator(_is_installed)], ...], CONFIG_ONLY] = ("numpy",)
    sandbox_url: Annotated[str | None, Field(pattern="^https?://"), CONFIG_ONLY] = None

    timeout = 60.0  # for the worker's own CPU time, which goes on reading tests and comparing outputs

    def __post_init__(self) -> None:
        if self.is_remote and not self.sandbox_url:
            raise ConfigError(
                "only python is built in; name a SandboxFusion server as `sandbox_url`", "language"
            )

    @property
    def is_remote(self) -> bool:
        return self.language != "python"

    @property
    def versions(self) -> Any:
        return _versions(self.packages)

    def __call__(self, sample: Sample) -> Score:
        suite, source = self._read(sample)
        run = self._run_script if suite.is_stdio else self._run_tests
        try:
            score = run(suite, source)
        except SandboxError:  # it may have been killed; a new one gets one try
            _launcher.cache_clear()
            score = run(suite, source)
        return score if source.strip() else Score(0.0, "no program", score.details)

    async def call_remote(self, samples: Sequence[Sample], seconds: float) -> list[Score]:
        suite, source = self._read(samples[0])
        if not suite.is_stdio:
            raise InvalidTask(f"tests for {self.language} must be inputs and outputs")
        run_on = partial(sandbox_fusion.run, self.sandbox_url or "", source, self.language)
        runs = (run_on(stdin, self.time_limit, self.memory_mb) for stdin, _ in suite.cases)
        judge = OutputJudge.for_suite(suite, self.float_tolerance)
        outcomes = []
        for run, case in zip(await asyncio.gather(*runs, return_exceptions=True), suite.cases, strict=True):
            if isinstance(run, BaseException):
                raise run
            outcomes.append(judge(run, case.expected))
        return [scores.score(outcomes, _describe_cases(suite), self.fraction)]

    def _read(self, sample: Sample) -> tuple[Suite, str]:
        suite = read_suite(sample.answer)
        if suite.language and not suite.language.lower().startswith(self.language):
            raise InvalidTask(
                f"the tests are for {suite.language!r:.50}, and this reward runs {self.language}"
            )
        return suite, programs.find_program(sample.final_text, suite, self.language)

    def _run_script(self, suite: Suite, source: str) -> Score:
        if any(len(expected) > FILE_BYTES for _, expected in suite.cases):
            raise InvalidTask(
                f"an expected output is longer than the {FILE_BYTES >> 20} MB that a program may write"
            )
        sandbox, program = self._sandbox(with_pytest=False), Program(source, suite.imports, prelude=True)
        judge = OutputJudge.for_suite(suite, self.float_tolerance)
        outcomes = (judge(sandbox.run_script(program, stdin), expected) for stdin, expected in suite.cases)
        return scores.score(self._collect(outcomes, sandbox), _describe_cases(suite), self.fraction)

    def _run_tests(self, suite: Suite, source: str) -> Score:
        helpers, stub = programs.split_starter(suite)
        if helpers:
            suite = replace(suite, setup=[helpers, *suite.setup])
        if suite.cases:
            plan = plans.plan_calls(suite, programs.function_to_call(suite, source), self.float_tolerance)
        else:
            plan = plans.plan_sources(suite, self.shared_process)
        source = programs.complete_stub(stub, source, suite.entry_point)
        preamble = "\n".join(filter(None, (suite.imports, helpers)))
        program = Program(source, preamble, prelude=bool(suite.cases) or programs.is_leetcode_style(source))
        sandbox = self._sandbox(plan.needs_pytest)
        outcomes = sandbox.run_tests(
            program, plan.job, plan.messages, self.shared_process and not suite.cases
        )
        return scores.score(self._collect(outcomes, sandbox), plan.tests, self.fraction)

    def _sandbox(self, with_pytest: bool) -> Sandbox:
        budget = Budget(self.time_limit, max(self.time_limit, self.total_time_limit))
        return Sandbox(_launcher(self.sandbox != "none", self.packages, with_pytest), budget, self.memory_mb)

    def _collect(self, outcomes: _Outcomes, sandbox: Sandbox) -> list[TestResult]:
        """Run tests until the score is settled or the time is spent."""
        collected = []
        with closing(outcomes):
            for outcome in outcomes:
                collected.append(outcome)
                if sandbox.budget.is_spent or (scores.is_failure(outcome) and not self.fraction):
                    break
        for failure in set(filter(scores.is_failure, collected)):
            sandbox.check_disk(failure.message)
        return collected


def _describe_cases(suite: Suite) -> list[scores.Description]:
    return [scores.Description({"input": stdin, "expected": expected}) for stdin, expected in suite.cases]


_launcher = cache(Launcher)


@cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    owners = packages_distributions() if packages != ("numpy",) else {"numpy": ["numpy"]}
    names = ["pytest", "sortedcontainers", *(name for each in packages for name in owners.get(each, ()))]
    return {"python": platform.python_version()} | {name: version(name) for name in names}
