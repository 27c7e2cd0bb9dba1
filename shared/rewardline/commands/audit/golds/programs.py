"""Programs: a row's reference solution, and the calls that its tests make."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from rewardline.commands.answers import prompt_text, reference
from rewardline.commands.audit.golds.gold import THINKING, Form, Gold, Wrong, fenced
from rewardline.internal.dotted_path import look_up, parsed
from rewardline.sample import Sample

_TESTS = re.compile(r'\bassert\w* ?\W*\w+[(.]|"(?:inputs?|stdin|fn_name|entry_point)": ')
_FENCE = re.compile(r"(?ms)^```([\w+]*)[ \t]*\r?\n(.*?)^```")
_FIRST_LINES = {
    "python": ("# The solution.", "raise ValueError"),
    "cpp": ("// The solution.", "#error wrong"),
    "javascript": ("// The solution.", "throw new Error();"),
}
"""For each language, a line that changes nothing and one that breaks any program."""
_ALIASES = {"py": "python", "python3": "python", "c++": "cpp", "js": "javascript"}


class Call(NamedTuple):
    function: str
    args: list[Any]
    kwargs: dict[str, Any]

    def __str__(self) -> str:
        arguments = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.kwargs.items())]
        return f"{self.function}({', '.join(arguments)})"


def tests_text(sample: Sample) -> str:
    """The answer and the other columns, since tests may be in any of them, or in JSON text inside one."""
    text = json.dumps([sample.answer, sample.info], ensure_ascii=False)
    return re.sub(r"\\+[nrt]", "\n", text).replace('\\"', '"')


def is_code(sample: Sample) -> bool:
    defines = re.search(r"(?m)^\s*def \w+\(", f"{prompt_text(sample)}\n{reference(sample)}")
    return bool(defines or _TESTS.search(tests_text(sample)))


def language_of(sample: Sample) -> str:
    marked = [mark for mark, _ in _FENCE.findall(reference(sample) or "") if mark]
    name = str(look_up(sample.answer, "language") or (marked[-1] if marked else "python")).lower()
    return _ALIASES.get(name, name)


def program_of(sample: Sample) -> str | None:
    """The source of the row's reference solution."""
    text = reference(sample)
    blocks = [block for _, block in _FENCE.findall(text or "")]
    return max(blocks, key=len).rstrip() if blocks else text


def program_forms(language: str) -> list[Form]:
    block = fenced(language)
    return [block, Form("", "{answer}"), Form(THINKING, f"<answer>\n{block.statement}\n</answer>")]


def program_gold(sample: Sample) -> Gold | None:
    source, language = program_of(sample), language_of(sample)
    if source is None or language not in _FIRST_LINES:
        return None
    comment, failure = _FIRST_LINES[language]
    near = {}
    if language == "python" and (tree := parse(source)):
        calls = [call for call in calls_in_tests(sample, tree) if call.function.isidentifier()]
        for which, call in zip(("first", "last"), calls[:1] + calls[1:][-1:], strict=False):
            near[f"fails only the {which} test"] = Wrong(_failing_on(call, source), partly_right=True)
        if inputs := stdin_of_tests(sample):
            near["fails only the last test"] = Wrong(_failing_on_stdin(inputs[-1], source), partly_right=True)
    return Gold(
        source,
        [f"{failure}\n{source}", f"{comment}\n{failure}\n{source}"],
        near,
        respellings={"with a comment": f"{comment}\n{source}"},
        block_forms=program_forms(language),
        has_parts=True,
    )


def _failing_on(call: Call, source: str) -> str:
    return f"""{source}

def {call.function}(*args, _solve={call.function}, **kwargs):
    if repr((list(args), kwargs)) == {repr((call.args, call.kwargs))!r}:
        raise RecursionError
    return _solve(*args, **kwargs)"""


def _failing_on_stdin(text: str, source: str) -> str:
    return f"""import io, sys
_given = sys.stdin.read()
assert _given.split() != {text.split()!r}
sys.stdin = io.TextIOWrapper(io.BytesIO(_given.encode()))
{source}"""


def parse(source: str) -> ast.Module | None:
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.parse(source)
    return None


def calls_in_tests(sample: Sample, program: ast.Module) -> list[Call]:
    """The tests' calls of the program whose arguments are literals. Calls that must raise are left out."""
    functions = {node.name: node.name for node in program.body if isinstance(node, ast.FunctionDef)}
    if isinstance(entry_point := look_up(sample.answer, "entry_point"), str):
        functions["candidate"] = entry_point
    calls = []
    trees = filter(None, (parse(text) for text in _texts(sample.answer) if "assert" in text))
    for statement in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Assert)):
        for node in ast.walk(statement.test):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in functions:
                with suppress(ValueError, TypeError):
                    args = list(map(ast.literal_eval, node.args))
                    kwargs = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords}
                    calls.append(Call(functions[node.func.id], args, kwargs))
    return calls


def stdin_of_tests(sample: Sample) -> list[str]:
    """The tests' inputs, if the program reads them from its standard input."""
    if not re.search(r"\binput\(|\bstdin\b|\bopen\(0", program_of(sample) or ""):
        return []
    return [text for text in _texts(sample.answer, under=("input", "inputs", "stdin")) if len(text) < 2000]


def _texts(value: Any, under: tuple[str, ...] = ()) -> Iterator[str]:
    """Every text in a value, or only those under one of these keys."""
    match parsed(value) if under or str(value).startswith(('["', '{"')) else value:
        case str(text) if not under:
            yield text
        case list(items):
            yield from (text for item in items for text in _texts(item, under))
        case dict(fields):
            for key, item in fields.items():
                yield from _texts(item, () if key in under else under)
