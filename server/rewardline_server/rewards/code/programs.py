"""Finds the program in a completion, and fits it to the task's starter code."""

import ast
import re
import textwrap
import warnings
from collections.abc import Container, Sequence
from typing import Any

from rewardline import Sample
from rewardline_server.rewards.answers import CodeBlock, find_code
from rewardline_server.rewards.code.languages import LANGUAGES, canonical_name, labels_of, starter
from rewardline_server.rewards.code.sources import undefined_names
from rewardline_server.rewards.code.suites import Suite

MAX_BLOCKS = 20
"""Only the last blocks are considered."""

_DEFINITION = re.compile(r"(?m)^[ \t]*(?:async +)?(?:def|class) +(\w+)")
_READS = re.compile(r"\b(input|stdin|fileinput)\b|\b(open|read)\(\s*0\b")
_WRITES = re.compile(r"\b(print|stdout|write)\b")
_UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


def find_program(sample: Sample, suite: Suite, languages: Sequence[str]) -> tuple[str, CodeBlock]:
    """The last code block that is no demonstration or excerpt, and which of `languages` to run it as."""
    blocks = find_code(sample, labels_of(*languages))[-MAX_BLOCKS:] or [CodeBlock("")]
    labels = (canonical_name(block.language) for block in blocks)
    found = list(
        zip((label if label in languages else languages[0] for label in labels), blocks, strict=True)
    )
    if len(blocks) == 1 or not blocks[-1].closed:  # before an unfinished block, any other is a draft
        return found[-1]
    codes = [block.code for block in blocks]
    whole = (each for at, each in enumerate(found) if _is_program(each[0], codes[at], codes[:at], suite))
    return [found[-1], *whole][-1]


def stubbed_function(suite: Suite) -> str:
    """The starter code's last function, if the tests' source names it."""
    names = re.findall(r"(?m)^def +(\w+)", suite.starter_code)
    is_tested = names and any(re.search(rf"\b{names[-1]}\b", source) for source in suite.sources)
    return names[-1] if is_tested else ""


def function_to_call(suite: Suite, program: str) -> str:
    """LiveCodeBench's tests do not name it, so it may have to come from the starter code or the program."""
    if suite.entry_point:
        return suite.entry_point
    if stub := re.search(r"(?m)^[ \t]*def +(?!_)(\w+)", suite.starter_code):
        return stub[1]
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(program).body
    except _UNREADABLE:
        return "Solution"
    classes = [node for node in body if isinstance(node, ast.ClassDef) and node.name == "Solution"]
    functions = [
        node
        for node in (classes[-1].body if classes else body)
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and node.name != "main"
    ]
    helpers = {name for function in functions for name in _names_called(function) - {function.name}}
    outermost = [function for function in functions if function.name not in helpers] or functions
    return outermost[0].name if outermost else "Solution"


def is_leetcode_style(program: str) -> bool:
    """Whether it was written for a judge that supplies the imports. For any other, a missing one is a fault."""
    if re.search(r"\b(class +Solution|ListNode|TreeNode)\b", program):
        return True
    return "typing" not in program and bool(re.search(r"\b(List|Optional|Dict|Tuple|Set)\[", program))


def split_starter(suite: Suite) -> tuple[str, str]:
    """A prompt in HumanEval's style, as its imports and helpers, and the stub of the function to write."""
    for stub in re.finditer(r"(?m)^(?:@.*\n)*def +(\w+)", suite.starter_code):
        if stub[1] == suite.entry_point:
            return suite.starter_code[: stub.start()], suite.starter_code[stub.start() :]
    return "", ""


def complete_stub(stub: str, program: str, entry_point: str) -> str:
    """A completion may be only the function's body."""
    if not stub or not program.strip() or _defines(program, {entry_point, "Solution"}, entry_point):
        return program
    body = program if program.lstrip("\n")[0] in " \t" else textwrap.indent(program, "    ")
    return f"{stub.rstrip()}\n{body}"


def _is_program(language: str, block: str, earlier: list[str], suite: Suite) -> bool:
    if language == "python":
        if suite.is_stdio:
            return _is_whole_script(block, earlier)
        return _defines(block, _tested_names(suite), suite.entry_point)
    if language not in LANGUAGES:
        return bool(re.search(r"\b[mM]ain\s*\(", block))
    if suite.is_stdio:
        return bool(LANGUAGES[language].script.search(block))
    definition, tests = LANGUAGES[language].definition, "\n".join(suite.sources)
    wanted = starter.defined_names(suite.starter_code, definition)[-1:]
    called = set(re.findall(r"([\w$]+)\s*\(", tests)) - set(starter.defined_names(tests, definition))
    return not set(wanted or called - {"main"}).isdisjoint(starter.defined_names(block, definition))


def _tested_names(suite: Suite) -> set[str]:
    text = "\n".join([suite.entry_point, *suite.setup, *suite.sources])
    names = set(re.findall(r"[^\W\d]\w*", text)) - set(_DEFINITION.findall(text))
    return names | {suite.entry_point, "Solution", *_DEFINITION.findall(suite.starter_code)}


def _defines(block: str, names: Container[str], entry_point: str) -> bool:
    is_assigned = bool(entry_point and re.search(rf"(?m)^{re.escape(entry_point)} *[:=]", block))
    return is_assigned or any(name in names for name in _DEFINITION.findall(block))


def _is_whole_script(block: str, earlier: list[str]) -> bool:
    if not (_READS.search(block) and _WRITES.search(block)):
        return False
    try:
        missing = undefined_names(block)
    except _UNREADABLE:
        return True  # a broken program is still the policy's last word
    bound = (re.findall(r"(?m)^(?:def|class) +(\w+)|\b(\w++) *=", each) for each in earlier)
    return missing.isdisjoint(name for pairs in bound for pair in pairs for name in pair)


def _names_called(function: ast.FunctionDef) -> set[Any]:
    callees = (node.func for node in ast.walk(function) if isinstance(node, ast.Call))
    return {getattr(callee, "attr", None) or getattr(callee, "id", None) for callee in callees}
