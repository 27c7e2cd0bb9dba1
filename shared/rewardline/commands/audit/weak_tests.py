"""Finds the rows whose tests pass a mutant of the reference solution.

A mutant counts only if an input shows that it behaves differently, so an equivalent one is never reported.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rewardline.client.schema import Result
from rewardline.commands.audit.golds import programs
from rewardline.commands.audit.golds.gold import Form
from rewardline.commands.audit.mutants import Mutant, mutants_of, nearby_calls, nearby_stdin
from rewardline.commands.audit.probes import FULLY, Task
from rewardline.commands.audit.scorer import Scorer, Scores
from rewardline.commands.job import Connection
from rewardline.commands.terminal import Finding
from rewardline.data.reader import Row
from rewardline.sample import Sample

WEAK_TESTS = "weak tests"
WINDOW_ROWS = 16
MOST_TESTS = 40

_COMPARE = Path(__file__).with_name("compare_mutants.py").read_text()


class _Job(NamedTuple):
    row: Row
    program: str
    mutants: list[Mutant]
    untested: list[str]
    sample: Sample
    """Has the `code` reward run `compare_mutants.py`."""


class _Suspect(NamedTuple):
    mutant: Mutant
    input: str
    expected: str
    result: str


@dataclass
class WeakTests:
    connection: Connection
    scorer: Scorer
    forms: dict[str, Form]
    """For each reward that runs programs, a form in which it takes one."""
    tried: int = 0
    untried: int = 0
    findings: list[Finding] = field(default_factory=list)

    def add(self, rows: Iterable[Row]) -> None:
        sandbox = self.connection.with_rewards(["code"])
        rows = iter(rows)
        while window := list(islice(rows, WINDOW_ROWS)):
            jobs = list(filter(None, map(_job, window)))
            results = sandbox.score([job.sample for job in jobs])
            compared = [(job, _suspects(job, result)) for job, result in zip(jobs, results, strict=True)]
            tried = sum(suspects is not None for _, suspects in compared)
            self.tried += tried
            self.untried += len(window) - tried
            self._confirm([(job, suspects) for job, suspects in compared if suspects])

    def _confirm(self, suspected: Sequence[tuple[_Job, list[_Suspect]]]) -> None:
        """The tests may check more than the calls that were compared, so the rewards have the last word."""
        requests = []
        for job, suspects in suspected:
            sources = [job.program, _broken(job.program), *(each.mutant.source for each in suspects)]
            completions = [form.state(each) for form in self.forms.values() for each in sources]
            requests.append((Task(job.row, job.row.sample, None, [], []), completions))
        for (job, suspects), scores in zip(
            suspected, self.scorer.score(requests, None, again=True), strict=True
        ):
            for reward, form in self.forms.items():
                passed = [
                    each for each in suspects if _passes(each.mutant, job.program, form, reward, scores)
                ]
                self.findings += [_finding(job.row, reward, each) for each in passed[:1]]


def _broken(program: str) -> str:
    return f"raise ValueError\n{program}"


def _passes(mutant: Mutant, program: str, form: Form, reward: str, scores: Scores) -> bool:
    right, wrong, value = (
        scores.value(reward, form.state(each)) for each in (program, _broken(program), mutant.source)
    )
    if right is None or wrong is None or value is None:
        return False
    return right > wrong and value - wrong > FULLY * (right - wrong)


def _job(row: Row) -> _Job | None:
    source = programs.program_of(row.sample)
    if not source or programs.language_of(row.sample) != "python" or not (tree := programs.parse(source)):
        return None
    if calls := programs.calls_in_tests(row.sample, tree):
        tested, nearby = list(map(str, calls)), list(map(str, nearby_calls(calls)))
    elif tested := programs.stdin_of_tests(row.sample):
        nearby = nearby_stdin(tested)
    else:
        return None
    untested = sorted(set(nearby) - set(tested), key=lambda text: (len(text), text))
    mutants = mutants_of(tree)
    given = {
        "program": source,
        "mutants": [each.source for each in mutants],
        "tested": tested[:MOST_TESTS],
        "untested": untested,
        "reads_stdin": not calls,
    }
    # The output is never the expected one, so the test's details show it.
    sample = Sample(
        completion=f"```python\n{_COMPARE}```", answer=[{"input": json.dumps(given), "output": "?"}]
    )
    return _Job(row, source, mutants, untested, sample)


def _suspects(job: _Job, result: Result) -> list[_Suspect] | None:
    """`None` if the comparison did not finish."""
    with suppress(LookupError, ValueError):
        found = json.loads(result.components["code"].details["tests"][0]["output"])
        return [
            _Suspect(job.mutants[mutant], job.untested[given], *results) for mutant, given, *results in found
        ]
    return None


def _finding(row: Row, reward: str, suspect: _Suspect) -> Finding:
    details = {
        "change": suspect.mutant.change,
        "input": suspect.input,
        "reference_gives": suspect.expected,
        "mutant_gives": suspect.result,
        "completion": suspect.mutant.source,
    }
    return Finding(
        WEAK_TESTS, row.where, "its tests pass a changed solution that gives another result", reward, details
    )
