"""Turns a suite that calls the program into what the tests' process is sent."""

import operator
import re
import reprlib
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from rewardline import InvalidTask
from rewardline_server.rewards.code.scores import Description
from rewardline_server.rewards.code.sources import (
    CompiledTests,
    function_under_test,
    read_source,
    refused_call,
    uses_program,
)
from rewardline_server.rewards.code.stateless import is_stateless
from rewardline_server.rewards.code.suites import Case, Suite, parse_json
from rewardline_server.sandbox.inside import wire
from rewardline_server.sandbox.runs import NEVER_USED

_PATCH_BY_NAME = re.compile(r"""\b(?:patch|setattr)\(\s*(?:__name__\s*\+\s*)?f?["']([\w.{}]+)""")
_PATCH_OF_OBJECT = re.compile(r"""\b(?:patch\.object|monkeypatch\.setattr)\(\s*([\w.]+)\s*,\s*["'](\w+)""")
_CAPTURES = re.compile(r"\b(?:pytest\.warns|caplog|assertWarns|assertLogs)\b")
_READS_STATE = re.compile(r"\bassert.{0,200}?\b(sys\.path|sys\.modules)\b")
_CONSOLE = ("builtins.print", "builtins.input", "sys.stdin", "sys.stdout", "sys.stderr")
_MAY_CHANGE = {
    "files": re.compile(
        r"\b(open|Path)\(|\bos\.(path|listdir|chdir|mkdir|makedirs|remove)|tempfile|tmp_path|tmpdir"
    ),
    "environment": re.compile(r"\b(environ|setenv|delenv)\b"),
    "random": re.compile(r"\bseed\("),
    "numpy.random": re.compile(r"\b(np|numpy)\.random\.seed\("),
}
"""Signs that the tests change state which the program's process must copy. Copying has a cost."""
_TAKES_NODES = re.compile(r"(?m)^\s*def .*\b(ListNode|TreeNode)\b")


@dataclass(frozen=True)
class SuitePlan:
    job: dict[str, Any]
    messages: list[bytes]
    tests: list[Description]
    needs_pytest: bool


def plan_calls(suite: Suite, entry_point: str, tolerance: float | None) -> SuitePlan:
    if _TAKES_NODES.search(suite.starter_code):
        raise InvalidTask("the function takes or returns nodes, which inputs and outputs cannot describe")
    is_text = all(isinstance(given, str) and isinstance(expected, str) for given, expected in suite.cases)
    is_wrapped = all(isinstance(expected, list) and len(expected) == 1 for _, expected in suite.cases)
    messages, tests = [], []
    for case in suite.cases:
        arguments, expected = _parse_case(case) if is_text else case
        if not isinstance(arguments, list):
            raise InvalidTask("with `fn_name`, each input is a list of arguments")
        accepted = [expected, expected[0]] if is_wrapped else [expected]  # APPS wraps many results in a list
        call = f"{entry_point}({_BRIEF.repr(arguments)[1:-1]})"
        messages.append(wire.pack(["call", _readings(arguments), accepted]))
        tests.append(Description({"test": call, "expected": _BRIEF.repr(expected)}))
    job = _job(suite, entry_point, [], "\n".join(suite.setup)) | {"tolerance": tolerance, "leetcode": True}
    return SuitePlan(job, messages, tests, needs_pytest=False)


def plan_sources(suite: Suite, shared_process: bool, isolated: bool) -> SuitePlan:
    text, entry_point = "\n".join(suite.setup + suite.sources), suite.entry_point
    sources = [read_source(source, entry_point) for source in suite.sources]
    if suite.is_file and not entry_point and (entry_point := function_under_test(suite.sources[0])):
        sources = [read_source(suite.sources[0], entry_point)]
    if shared_process and not entry_point and not any(map(uses_program, suite.setup + suite.sources)):
        raise InvalidTask(NEVER_USED)
    if not shared_process and (shared := _shared_state(text)):
        raise InvalidTask(
            f"the tests mock or capture through {shared[0]}, which needs `shared_process: true`"
        )
    refused = refused_call(suite.setup + suite.sources, suite.starter_code)
    if refused and isolated and not _shared_state(text):  # a mock needs nothing of the sandbox
        raise InvalidTask(f"the task uses `{refused}`, which the sandbox does not provide")

    job = _job(suite, entry_point, sources, text)
    if suite.is_file and sources[0].functions:
        job["file"] = sources[0].for_tester
        messages = [wire.pack(["function", name]) for name in sources[0].functions]
        tests = [Description({"test": name}, suite.sources[0]) for name in sources[0].functions]
    else:
        messages = [wire.pack(["source", *source.for_tester]) for source in sources]
        tests = [Description({"test": source.strip()}, source) for source in suite.sources]
    return SuitePlan(
        job, messages, tests, any(source.needs_pytest for source in sources) or "pytest" in job["imports"]
    )


def _job(suite: Suite, entry_point: str, sources: list[CompiledTests], text: str) -> dict[str, Any]:
    setup = [read_source(source, filename="setup.py") for source in suite.setup]
    follow = [name for name, sign in _MAY_CHANGE.items() if sign.search(text)]
    is_plain = not follow and (entry_point or "_").isidentifier()
    return {
        "stateless": is_plain
        and all(not each.needs_pytest and is_stateless(each.code) for each in setup + sources),
        "setup": [source.code for source in setup],
        "entry_point": entry_point,
        "file": None,
        "imports": sorted({name for source in setup + sources for name in source.imports}),
        "dotted_names": list(set(re.findall(r"\b([A-Za-z]\w*+)\s*\.", text))),
        "follow": follow,
        "leetcode": bool(re.search(r"\bSolution\b", f"{entry_point} {text}") or "candidate(" in text),
    }


def _shared_state(text: str) -> list[str]:
    """The names that the tests mock or capture. From their own process, that works only for the console."""
    targets = _PATCH_BY_NAME.findall(text) + _CAPTURES.findall(text) + _READS_STATE.findall(text)
    for owner, name in _PATCH_OF_OBJECT.findall(text):
        root = owner.partition(".")[0]
        is_imported = re.search(rf"(?m)^\s*(?:from (?!solution\b)\S+ )?import .*\b{root}\b", text)
        if root == "solution" or root in sys.stdlib_module_names or is_imported:
            targets.append(f"{owner}.{name}")
    return [target for target in targets if target not in _CONSOLE]


def _parse_case(case: Case) -> Case:
    """LiveCodeBench gives one line of JSON for each argument, and one for the result."""
    try:
        return Case(
            [parse_json(line) for line in case.given.split("\n") if line.strip()], parse_json(case.expected)
        )
    except (ValueError, RecursionError):
        raise InvalidTask(
            "a function's inputs given as text must be JSON, one argument on each line"
        ) from None


def _readings(arguments: list[Any]) -> list[list[Any]]:
    """JSON cannot tell the key 1 from the key "1", so a call whose keys are all digits is tried both ways."""
    converted = list(map(_with_integer_keys, arguments))
    is_unchanged = all(map(operator.is_, converted, arguments))
    return [arguments] if is_unchanged else [arguments, converted]


def _with_integer_keys(value: Any) -> Any:
    if isinstance(value, dict) and value and all(re.fullmatch(r"-?\d{1,99}", str(key)) for key in value):
        return {int(key): item for key, item in value.items()}
    return value


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxlist, self.maxstring = 3, 12, 80

    def repr_int(self, value: int, level: int) -> str:
        return str(value) if value.bit_length() < 200 else f"{Decimal(value):.6e}"


_BRIEF = _Brief()
