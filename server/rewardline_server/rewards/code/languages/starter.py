"""Fits a program to starter code that ends inside a function, in a language that has braces."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""//[^\n]*+|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?|`(?:\\.|[^`\\])*+`?"""
    r"""|(?<=[(,=])[ ]?/(?:\\.|[^/\\\n])++/""",  # the last is a regular expression in JavaScript
    re.DOTALL,
)


def without_text(source: str) -> str:
    """The source with spaces in place of its comments and strings."""
    return _TOKEN.sub(lambda token: re.sub(r"[^\n]", " ", token[0]), source)


def defined_names(source: str, definition: re.Pattern[str]) -> list[str]:
    return definition.findall(without_text(source))


def complete(starter: str, program: str, definition: re.Pattern[str]) -> str:
    """The program may be the function's body, with or without its last brace, or the whole function.

    In the second case it still gets the starter code's imports, and the helpers that it does not define itself.
    """
    if not (definitions := list(_definitions(starter, definition))):
        return f"{starter}\n{program}"
    own = set(defined_names(program, definition))
    if _depth(starter) > 0 and definitions[-1][0] not in own:
        source = f"{starter}\n{program}"
        return source + "\n}" if _depth(source) == 1 else source
    for name, start, end in reversed(definitions):
        if name in own:
            starter = starter[:start] + starter[end:]
    return f"{starter}\n{program}"


def without_closing_brace(tests: str) -> str:
    """MultiPL-E's tests begin with the brace that ends the function."""
    return tests.lstrip().removeprefix("}")


def _definitions(source: str, definition: re.Pattern[str]) -> Iterator[tuple[str, int, int]]:
    """The name, start and end of each top-level definition."""
    code, end = without_text(source), 0
    while found := definition.search(code, end):
        depth, end = 0, len(code)
        for mark in re.compile("[{};]").finditer(code, found.start()):
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
            if depth == 0:
                end = mark.end()
                break
        yield found[1], found.start(), end


def _depth(source: str) -> int:
    code = without_text(source)
    return code.count("{") - code.count("}")
