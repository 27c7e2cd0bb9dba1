"""From the outcome of each test to a score that explains itself."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rewardline import InvalidTask, Score
from rewardline_server.sandbox.runs import SHOWN, TestResult

TESTS_LISTED = 1000
TESTS_NAMED = 32
TESTS_EXPLAINED = 10
"""Number of first tests, and of failures, that are shown in full."""
TEXT_BYTES = 32_000
"""Maximum size of all the texts in `details`."""

_CAUSES = {
    r"ModuleNotFoundError: No module named '(\w+)'": r"the program imports '\1', which the config's `packages` lack",
    r"Error: Cannot find module ('.*')": r"the program imports \1, which is not part of Node",
    r"(?:Syntax|Indentation)Error: (.*)": r"the program has a syntax error, or is in another language: \1",
    r"PermissionError: (.*)": r"the sandbox refused something: \1",
    r"the program does not compile.*": r"\g<0>",
}


class Description(NamedTuple):
    texts: dict[str, str]
    """`test`, `input` and `expected`, where they apply."""
    source: str = ""


def is_failure(outcome: TestResult) -> bool:
    return outcome.verdict not in ("passed", "skipped")


def score(outcomes: Sequence[TestResult], tests: Sequence[Description], fraction: bool) -> Score:
    """The tests after the last of `outcomes` were not run."""
    counts = Counter(outcome.verdict for outcome in outcomes)
    passed, total = counts.pop("passed", 0), len(tests) - counts["skipped"]
    if not total:
        raise InvalidTask("every test is skipped")
    reason = ", ".join(
        [f"{passed} of {total} tests passed", *(f"{count} {name}" for name, count in counts.items())]
    )
    if cause := next(filter(None, map(_cause, outcomes)), None):
        reason += f": {_shown(cause)}"
    value = passed / total if fraction else float(passed == total)
    return Score(value, reason, {"tests": _list_tests(outcomes, tests)})


def _list_tests(outcomes: Sequence[TestResult], tests: Sequence[Description]) -> list[dict[str, str]]:
    outcomes = [*outcomes, *[TestResult("not run")] * (len(tests) - len(outcomes))][:TESTS_LISTED]
    entries = [{"verdict": outcome.verdict} for outcome in outcomes]
    failures = [at for at, each in enumerate(outcomes) if is_failure(each) and each.verdict != "not run"]
    failures = failures[:TESTS_EXPLAINED]
    room = TEXT_BYTES
    for at in dict.fromkeys([*failures, *range(min(TESTS_NAMED, len(outcomes)))]):
        texts = _texts(outcomes[at], tests[at])
        if at >= TESTS_EXPLAINED and at not in failures:
            texts = {key: text for key, text in texts.items() if key == "test"}
        if (room := room - len(json.dumps(texts))) >= 0:
            entries[at] |= texts
    return entries


def _texts(outcome: TestResult, test: Description) -> dict[str, str]:
    texts = test.texts | ({"output": outcome.message} if outcome.message else {})
    lines = test.source.split("\n") if outcome.line else []
    if 0 < outcome.line <= len(lines) and (line := lines[outcome.line - 1].strip()) != texts["test"]:
        texts["line"] = line
    return {key: _shown(text) for key, text in texts.items()}


def _shown(text: str) -> str:
    # An error's message may hold half of a surrogate pair, which JSON cannot carry.
    return text[:SHOWN].encode(errors="replace").decode()


def _cause(outcome: TestResult) -> str | None:
    """A cause of failure that may lie in the set-up, and so belongs in the reason."""
    if outcome.verdict != "exception":
        return None
    matches = ((re.match(pattern, outcome.message), text) for pattern, text in _CAUSES.items())
    return next((match.expand(text) for match, text in matches if match), None)
