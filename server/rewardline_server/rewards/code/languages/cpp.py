"""C++. Tests that are source follow the program in one file."""

import re
import secrets
from string import Template

from rewardline import InvalidTask
from rewardline_server.rewards.code.languages import starter
from rewardline_server.rewards.code.languages.language import Harness, Language
from rewardline_server.rewards.code.suites import Suite
from rewardline_server.sandbox.toolchains import COMMON_HEADERS, find_gcc

# A function's head, up to its brace, or a class's.
_DEFINITION = re.compile(
    r"^(?:[ \t]*template\s*<[^{};]{0,200}>\s*)?[ \t]*(?!(?:return|else|if|for|while|switch|do)\b)"
    r"(?:(?:struct|class)\s+(?=\w+[^{};()]{0,200}\{)|\w[\w:<>,&* \t]{0,200}[\s&*>]"
    r"(?=\w++\s*\([^{};]{0,1000}\)[\w\s:<>,&*-]{0,100}\{))(\w+)",
    re.MULTILINE,
)
_MAIN = re.compile(r"\b(?:int|signed|int32_t)\s+main\s*\([^()]*\)(?=\s*\{)")
_OTHER_LIBRARY = re.compile(r'#\s*include\s*[<"]((?!bits/|ext/|sys/)\w+/[^>"]*)')
_EVERYTHING = "#include <bits/stdc++.h>\n"
_STUB = re.compile(r"^(\w[\w:<>,&* ]{0,200}[ &*>])(\w+) *\(([\w:<>,&*\s]{0,1000})\)\s*\{\s*\Z", re.MULTILINE)

# The names are random, so that the program cannot use them. Without optimization, the compiler cannot take an
# uninitialized result for whichever value passes. `__assert_fail` is defined so that the program cannot define it.
_HARNESS = Template(r"""$headers
#pragma GCC optimize("O0")
static char ${id}_input[64];
static int ${id}_erased = read(0, ${id}_input, 63) + ftruncate(0, 0);
[[noreturn]] static void ${id}_exit(int code) {
    if (code == 0) write(1, ${id}_input, 64);
    _exit(code);
}
extern "C" void __assert_fail(const char *test, const char *, unsigned, const char *) noexcept {
    fprintf(stderr, "\nAssertionError: %s\n", test);
    _exit(1);
}
static int ${id}_number() { return atoi(strchr(${id}_input, '\n')); }
extern "C" int ${id}_tests(int, char **);
int ${id}_start(int count, char **arguments) asm("main");
int ${id}_start(int count, char **arguments) { ${id}_exit(${id}_tests(count, arguments)); }
$save_macros
#define main program_main
#line 1 "program.cpp"
$program

$restore_macros
#pragma GCC reset_options
#pragma GCC optimize("O0")
#line 1 "tests.cpp"
$tests
""")


def _add_tests(program: str, suite: Suite) -> Harness:
    if library := _OTHER_LIBRARY.search("\n".join([suite.starter_code, *suite.setup, *suite.sources])):
        raise InvalidTask(f"the task includes <{library[1]:.50}>, and only the standard library is available")
    prefix = f"harness_{secrets.token_hex(8)}"
    tests = "\n".join([*suite.setup, _with_main(suite.sources, prefix)])
    tests = re.sub(r"(?:\bstd)?(?:::)?(?<![\w.])exit\s*\(", f"{prefix}_exit(", tests)
    tests = _through_signature(tests, suite.starter_code, prefix)
    tests = _MAIN.sub(rf'\g<0> asm("{prefix}_tests"); \g<0>', tests)
    # No macro of the program's may change what the tests say.
    names = sorted({"NDEBUG", "__assert_fail", *re.findall(r"\b[A-Za-z_]\w*", starter.without_text(tests))})
    program = starter.complete(suite.starter_code, program, _DEFINITION)
    source = _HARNESS.substitute(
        headers=(_EVERYTHING if "bits/stdc++.h" in program else "") + COMMON_HEADERS,
        id=prefix,
        save_macros="\n".join(f'#pragma push_macro("{name}")' for name in names),
        program=program,
        restore_macros="\n".join(f'#pragma pop_macro("{name}")' for name in names),
        tests=tests,
    )
    return Harness(source, [str(number) for number in range(len(suite.sources))])


def _through_signature(tests: str, starter_code: str, prefix: str) -> str:
    """Have the tests call the program through the starter code's signature.

    A program then cannot return a type that equals everything, nor leave the call to a library's overload.
    """
    code = starter.without_text(starter_code)
    if not (stub := _STUB.search(code)) or code.count("{") != code.count("}") + 1 or "template" in code:
        return tests
    result, name, parameters = stub.groups()
    plain, nested = parameters, 1
    while nested:  # a template's arguments have commas of their own
        plain, nested = re.subn(r"<[^<>]*>", " ", plain)
    arguments = re.findall(r"\w[\s&*]+(\w+)\s*(?:,|$)", plain)
    if len(arguments) != plain.count(",") + bool(plain.strip()):  # some have no name
        return tests
    wrapper = f"{result} {prefix}_call({parameters}) {{ return {name}({', '.join(arguments)}); }}"
    masked = starter.without_text(tests)
    for use in reversed(list(re.finditer(rf"(?<![\w.:>]){name}\b(?=\s*[(;])", masked))):
        tests = f"{tests[: use.start()]}{prefix}_call{tests[use.end() :]}"
    return f"{wrapper}\n#line 1\n{tests}"


def _with_main(sources: list[str], prefix: str) -> str:
    """The tests are one file with a `main`, or else each is a few statements."""
    if not any(map(_MAIN.search, sources)):
        cases = "".join(f"case {at}: {{\n{source}\n;}} break;\n" for at, source in enumerate(sources))
        return f"int main() {{ switch ({prefix}_number()) {{\n{cases}}} }}"
    if len(sources) > 1:
        raise InvalidTask("tests in C++ must be one source with a `main`, or a list of statements")
    return starter.without_closing_brace(sources[0])


CPP = Language(
    command="g++",
    find_toolchain=find_gcc,
    file_name=lambda source: "program.cpp",
    script=re.compile(r"\bmain\s*\("),
    definition=_DEFINITION,
    add_tests=_add_tests,
    prints_one='#include <cstdio>\nint main() { std::puts("1"); }',
)
