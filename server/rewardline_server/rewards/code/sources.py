"""Reads the source of Python tests without running it."""

import ast
import builtins
import re
import symtable
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from rewardline import InvalidTask
from rewardline_server.sandbox.inside.tester import FILE

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_NEEDS_A_TREE = re.compile(r"\bdef\s+test|__main__|\bimport\b|\bcheck\b(?s:.*)\bcheck\b")
_USES_PYTEST = re.compile(r"\b(pytest|unittest|TestCase)\b")
_REFUSED = re.compile(
    r"\b(?:os\.(?:utime|symlink|link|fork|system|popen)|subprocess\.(?:run|call|Popen|check_\w+)|socket\.socket)(?=\()"
    r"|(?<=\.)(?:chmod|symlink_to|st_mode)\b|\bmultiprocessing\.\w+"
)
_IN_TMP = re.compile(r"""["']/tmp[/"']""")
_USES_FILES = ("open", "mkdir", "makedirs", "remove", "rmtree")
_REFUSED_IMPORT = re.compile(
    r"(?m)^(?:import|from) (subprocess|multiprocessing|socket|urllib\.request|smtplib)\b"
)


@dataclass(frozen=True)
class CompiledTests:
    code: CodeType
    calls_check: bool = False
    """It defines `check` and leaves the call to the harness, as HumanEval does."""
    functions: list[str] = field(default_factory=list)
    """The tests that it defines and leaves to a runner, such as `TestA.test_b`."""
    helpers: list[str] = field(default_factory=list)
    """Functions that are named like tests, but that it calls itself."""
    imports: list[str] = field(default_factory=list)
    needs_pytest: bool = False

    @property
    def for_tester(self) -> list[Any]:
        return [self.code, self.calls_check, self.functions, self.helpers]


def read_source(text: str, entry_point: str = "", filename: str = FILE) -> CompiledTests:
    """Compile it, without any definition of `entry_point`, which is the program's to give."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # Most tests are bare assertions, and building a tree would triple their cost.
            if _NEEDS_A_TREE.search(text) or (entry_point and f"def {entry_point}" in text):
                return _read_tree(ast.parse(text, filename), text, entry_point, filename)
            code = compile(text, filename, "exec", dont_inherit=True)
            return CompiledTests(code, calls_check=bool(re.search(r"(?m)^(async )?def\s+check\b", text)))
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InvalidTask(f"the tests are not valid Python: {error}") from None


def undefined_names(text: str) -> set[str]:
    """The globals that it reads and neither it nor Python defines. Raises `SyntaxError`."""
    with warnings.catch_warnings(action="ignore"):
        tables = [symtable.symtable(text, FILE, "exec")]
    read, defined = set(), {"__file__", *vars(builtins)}
    while tables:
        tables += (table := tables.pop()).get_children()
        for symbol in table.get_symbols():
            if symbol.is_global():
                read.add(symbol.get_name())
                if symbol.is_assigned() or symbol.is_imported():
                    defined.add(symbol.get_name())
    return read - defined


def uses_program(text: str) -> bool:
    names = undefined_names(text) - sys.stdlib_module_names - {"np"}
    return bool(names or re.search(r"\b(from|import)\s+solution\b", text))


def function_under_test(text: str) -> str:
    """A test file that never uses the program, and has one function besides its tests, holds a copy of it."""
    names = re.findall(r"(?m)^def\s+(\w+)", text)
    others = [name for name in names if not name.startswith("test")]
    return others[0] if len(others) == 1 < len(names) and not uses_program(text) else ""


def refused_call(tests: list[str], starter_code: str) -> str:
    """A use of processes, the network, /tmp, links, or files' modes and dates, which would fail every program."""
    if imported := _REFUSED_IMPORT.search(starter_code):
        return imported[1]
    for text in tests:
        names_tmp = _IN_TMP.search(text)
        for node in _unguarded_nodes(text) if names_tmp or _REFUSED.search(text) else ():
            if isinstance(node, ast.Attribute) and (found := _REFUSED.search(f"{ast.unparse(node)}(")):
                return found[0]
            if names_tmp and isinstance(node, ast.Call) and _name_of(node.func) in _USES_FILES:
                return "/tmp"
    return ""


def _unguarded_nodes(text: str) -> Iterator[ast.AST]:
    """The syntax nodes outside any `try` with a handler. Inside one, the tests allow for a refusal."""
    nodes: list[ast.AST] = []
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError):
        nodes.append(ast.parse(text))
    while nodes:
        yield (node := nodes.pop())
        if not (isinstance(node, ast.Try) and node.handlers):
            nodes += ast.iter_child_nodes(node)


def _read_tree(tree: ast.Module, text: str, entry_point: str, filename: str) -> CompiledTests:
    tree.body = [node for node in tree.body if not (isinstance(node, _Function) and node.name == entry_point)]
    has_tests = any(_test_functions(tree.body, ""))
    tree.body = [each for node in tree.body for each in _without_main_guard(node, has_tests)]

    mentions = Counter(_name_of(node) for node in ast.walk(tree))
    called_at_once = {
        _name_of(node.value.func)
        for node in tree.body
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    }
    functions: list[str] = []
    helpers: list[str] = []
    for name, node in _test_functions(tree.body, ""):
        arguments = [each.arg for each in node.args.args if each.arg not in ("self", "cls")]
        is_called = mentions[node.name] and (arguments or "<locals>" in name) and not node.decorator_list
        (helpers if name in called_at_once or is_called else functions).append(name)
    defines_check = any(isinstance(node, _Function) and node.name == "check" for node in tree.body)
    return CompiledTests(
        compile(tree, filename, "exec", dont_inherit=True),
        calls_check=defines_check and not mentions["check"],
        functions=list(dict.fromkeys(functions)),
        helpers=helpers,
        imports=sorted(set(_imports(tree)) - {"solution"}),
        needs_pytest=bool(functions or _USES_PYTEST.search(text)),
    )


def _without_main_guard(node: ast.stmt, has_tests: bool) -> list[ast.stmt]:
    """The body of `if __name__ == "__main__"` is run, unless it only starts tests that will be run anyway."""
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
        return [node]
    asserts = any(isinstance(each, ast.Assert) for each in ast.walk(node))
    return node.body if asserts or not has_tests else node.orelse


def _test_functions(body: list[Any], prefix: str) -> Iterator[tuple[str, _Function]]:
    """Each with its qualified name, in the order in which it would be run."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            methods = list(_test_functions(node.body, f"{prefix}{node.name}."))
            if any("TestCase" in ast.unparse(base) for base in node.bases):
                yield from sorted(methods, key=lambda method: method[0])
            else:  # a helper class may have a method such as `test`
                yield from (
                    each for each in methods if "test" in node.name.lower() or "test_" in each[1].name
                )
        elif isinstance(node, _Function):
            is_fixture = any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)
            if node.name.startswith("test") and not is_fixture:
                yield prefix + node.name, node
            yield from _test_functions(node.body, f"{prefix}{node.name}.<locals>.")
        else:
            yield from _test_functions(getattr(node, "body", []), prefix)


def _imports(node: Any) -> Iterator[str]:
    """The packages that it cannot do without."""
    match node:
        case ast.Import(names):
            yield from (alias.name.partition(".")[0] for alias in names)
        case ast.ImportFrom(str(module), level=0):
            yield module.partition(".")[0]
        case (
            ast.Module(body)
            | ast.FunctionDef(body=body)
            | ast.AsyncFunctionDef(body=body)
            | ast.ClassDef(body=body)
        ):
            for statement in body:
                yield from _imports(statement)


def _name_of(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
    return None
