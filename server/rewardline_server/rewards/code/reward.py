"""The `code` reward: the completion's program, run against the tests in `answer`."""

import asyncio
import platform
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rewardline import ConfigError, InvalidTask, Sample, Score, reward
from rewardline_server.rewards.answers import CodeBlock, no_answer
from rewardline_server.rewards.built_in import CONFIG_ONLY, LIMIT, BuiltIn, ignores
from rewardline_server.rewards.code import sandbox_fusion, scores
from rewardline_server.rewards.code.execution import Execution, Report, describe_cases, shared_launcher
from rewardline_server.rewards.code.languages import LANGUAGES, canonical_name
from rewardline_server.rewards.code.programs import find_program
from rewardline_server.rewards.code.suites import Suite, read_suite
from rewardline_server.sandbox import toolchains
from rewardline_server.sandbox.errors import SandboxError
from rewardline_server.sandbox.inside.confinement import can_move_files

VERSION = 1

BUILT_IN_LANGUAGES = ("python", *LANGUAGES)

_JUDGING_THREAD = ThreadPoolExecutor(1, "checker")
"""Judges remote programs' outputs off the event loop. A launcher serves one thread at a time."""


def _is_installed(package: str) -> str:
    if not (package.isidentifier() and find_spec(package)):
        raise ValueError(f"no package is importable as {package!r}")
    return package


@reward
@ignores("info")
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
    language: Annotated[
        str | None,
        Field(
            pattern=r"^[\w+#]+$", description="By default the answer's, or python. `any` takes the fence's."
        ),
    ] = None
    sandbox: Annotated[Literal["landlock", "none"], CONFIG_ONLY] = "landlock"
    shared_process: Annotated[
        bool, Field(description="Run the tests in the program's process, where it could cheat."), CONFIG_ONLY
    ] = False
    packages: Annotated[tuple[Annotated[str, AfterValidator(_is_installed)], ...], CONFIG_ONLY] = ("numpy",)
    sandbox_url: Annotated[str | None, Field(pattern="^https?://"), CONFIG_ONLY] = None

    timeout = 60.0  # for the worker's own CPU time, which goes on reading tests and comparing outputs
    waits = True  # programs may sleep, and waiting for a core changes no score

    def __post_init__(self) -> None:
        if not self.sandbox_url and self._configured_language not in ("", "any", *BUILT_IN_LANGUAGES):
            raise ConfigError(
                f"only {', '.join(BUILT_IN_LANGUAGES)} are built in; name a SandboxFusion server as `sandbox_url`",
                "language",
            )

    @property
    def is_remote(self) -> bool:
        return bool(self.sandbox_url) and self._configured_language not in ("", "any", "python")

    @property
    def versions(self) -> Any:
        used = [each for name, each in LANGUAGES.items() if self._configured_language in ("", "any", name)]
        commands = [] if self.is_remote else [language.command for language in used]
        return _versions(self.packages) | {command: toolchains.version(command) for command in commands}

    def __call__(self, sample: Sample) -> Score:
        suite = read_suite(sample.answer)
        languages = self._languages(suite)
        for name in languages:  # all of them, or a policy could choose a missing one and so escape its 0
            if name in LANGUAGES:
                LANGUAGES[name].find_toolchain()
        language, block = find_program(sample, suite, languages)
        try:
            report = self._execution.run(suite, block.code, LANGUAGES.get(language))
        except SandboxError:  # it may have been killed; a new one gets one try
            shared_launcher.cache_clear()
            report = self._execution.run(suite, block.code, LANGUAGES.get(language))
        return self._score(sample, report, block, languages)

    async def call_remote(self, samples: Sequence[Sample], seconds: float) -> list[Score]:
        suite = read_suite(samples[0].answer)
        language, block = find_program(samples[0], suite, self._languages(suite))
        if not suite.is_stdio:
            raise InvalidTask(f"tests for {language} on SandboxFusion must be inputs and outputs")
        inputs = [case.given for case in suite.cases]
        runs = await sandbox_fusion.run(self.sandbox_url or "", block.code, language, inputs, self.time_limit)

        def judge() -> Report:
            return list(map(self._execution.judge(suite), runs, suite.cases)), describe_cases(suite)

        report = await asyncio.get_running_loop().run_in_executor(_JUDGING_THREAD, judge)
        return [self._score(samples[0], report, block, [language])]

    @property
    def _configured_language(self) -> str:
        return canonical_name(self.language or "")

    @property
    def _execution(self) -> Execution:
        return Execution(
            isolated=self.sandbox != "none",
            packages=self.packages,
            time_limit=self.time_limit,
            total_time_limit=self.total_time_limit,
            memory_mb=self.memory_mb,
            float_tolerance=self.float_tolerance,
            shared_process=self.shared_process,
            run_all=self.fraction,
        )

    def _languages(self, suite: Suite) -> list[str]:
        """The languages that the program may be in. The first is assumed where the fence names none."""
        configured, stated = self._configured_language, canonical_name(suite.language)
        if configured not in ("", "any"):
            if stated not in ("", "any", configured):
                raise InvalidTask(f"the tests are for {stated!r}, and this reward runs {configured}")
            return [configured]
        default = "python" if stated in ("", "any") else stated
        if default not in BUILT_IN_LANGUAGES:
            raise InvalidTask(f"the tests are for {stated!r}, which needs a reward with a `sandbox_url`")
        if suite.is_stdio and "any" in (configured, stated):  # tests that are source have their own language
            return list(dict.fromkeys((default, *BUILT_IN_LANGUAGES)))
        return [default]

    def _score(self, sample: Sample, report: Report, block: CodeBlock, languages: list[str]) -> Score:
        score = scores.score(*report, self.fraction)
        if not block.code.strip():
            return Score(0.0, no_answer(sample, "no program").reason, score.details)
        if score.value == 0 and block.language and canonical_name(block.language) not in languages:
            reason = f"the program is marked as {block.language:.20}, and must be in {' or '.join(languages)}"
            return Score(0.0, reason, score.details)
        return score


@cache
def _versions(packages: tuple[str, ...]) -> dict[str, Any]:
    owners = packages_distributions() if packages != ("numpy",) else {"numpy": ["numpy"]}
    names = ["pytest", "sortedcontainers", *(name for each in packages for name in owners.get(each, ()))]
    host = {"python": platform.python_version(), "moves_files": sys.platform == "linux" and can_move_files()}
    return host | {name: version(name) for name in names}
