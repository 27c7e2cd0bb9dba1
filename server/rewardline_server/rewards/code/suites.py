"""The forms in which data sets give a program's tests."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from rewardline import InvalidTask


@dataclass(frozen=True)
class StdioSuite:
    cases: list[tuple[str, str]]

    def __len__(self) -> int:
        return len(self.cases)


@dataclass(frozen=True)
class CallSuite:
    """Python `sources` that use the program, or `cases` of arguments and accepted results for `entry_point`."""

    sources: list[str] = field(default_factory=list)
    cases: list[tuple[list[Any], list[Any]]] = field(default_factory=list)
    setup: str = ""
    entry_point: str | None = None

    def __len__(self) -> int:
        return len(self.sources) + len(self.cases)


def read_suite(answer: Any) -> StdioSuite | CallSuite:
    match answer:
        case {"inputs": list(inputs), "outputs": list(outputs)} if len(inputs) == len(outputs):
            name = _optional_text(answer, "fn_name")
            suite = _calls(inputs, outputs, name) if name else _stdio(inputs, outputs)
        case {"inputs": _, "outputs": _}:
            raise InvalidTask("`inputs` and `outputs` must be lists of one length")
        case {"tests": [{"input": _}, *_] as cases}:
            return read_suite(cases)
        case {"tests": str() | list() as tests}:
            setup, entry_point = _optional_text(answer, "setup"), _optional_text(answer, "entry_point")
            suite = CallSuite(
                _sources([tests] if isinstance(tests, str) else tests), [], setup, entry_point or None
            )
        case list() if all(isinstance(case, dict) and {"input", "output"} <= case.keys() for case in answer):
            suite = _stdio([case["input"] for case in answer], [case["output"] for case in answer])
        case list():
            suite = CallSuite(_sources(answer))
        case _:
            raise InvalidTask(
                "the answer must be a list of tests, {tests, setup, entry_point} or {inputs, outputs}"
            )
    if not suite:
        raise InvalidTask("the answer has no tests")
    return suite


def same_output(expected: bytes, written: bytes, tolerance: float | None) -> bool:
    """Token by token. The tolerance applies only where the expected token is not an integer."""
    wanted = expected.split()
    tokens = written.split(maxsplit=len(wanted))
    if tokens == wanted or not tolerance or len(tokens) != len(wanted):
        return tokens == wanted
    try:
        return all(
            a == b
            or (
                not a.lstrip(b"-").isdigit()
                and math.isclose(float(a), float(b), rel_tol=tolerance, abs_tol=tolerance)
            )
            for a, b in zip(wanted, tokens, strict=True)
        )
    except ValueError:
        return False


def _optional_text(answer: dict[str, Any], key: str) -> str:
    if not isinstance(value := answer.get(key) or "", str):
        raise InvalidTask(f"`{key}` must be text")
    return value


def _sources(tests: list[Any]) -> list[str]:
    if not all(isinstance(test, str) for test in tests):
        raise InvalidTask("each test must be Python source, or else each an {input, output} object")
    return [test for test in tests if test.strip()]


def _stdio(inputs: list[Any], outputs: list[Any]) -> StdioSuite:
    def text(value: Any) -> str:
        if isinstance(value, list):  # APPS gives some as lists of lines
            return "".join(f"{text(line)}\n" for line in value)
        if not isinstance(value, str | int | float):
            raise InvalidTask("a test's input and output must be text")
        return str(value)

    return StdioSuite([(text(given), text(wanted)) for given, wanted in zip(inputs, outputs, strict=True)])


def _calls(inputs: list[Any], outputs: list[Any], name: str) -> CallSuite:
    if all(
        isinstance(each, str) for each in inputs + outputs
    ):  # LiveCodeBench: one line of JSON for each value
        try:
            inputs = [[json.loads(line) for line in given.split("\n") if line.strip()] for given in inputs]
            outputs = list(map(json.loads, outputs))
        except ValueError:
            raise InvalidTask(
                "with `fn_name`, inputs given as text must be JSON, one argument on each line"
            ) from None
    if not all(isinstance(arguments, list) for arguments in inputs):
        raise InvalidTask("with `fn_name`, each input is a list of arguments")
    wrapped = all(isinstance(wanted, list) and len(wanted) == 1 for wanted in outputs)  # as much of APPS is
    accepted = [[wanted, wanted[0]] if wrapped else [wanted] for wanted in outputs]
    return CallSuite(cases=list(zip(inputs, accepted, strict=True)), entry_point=name)
