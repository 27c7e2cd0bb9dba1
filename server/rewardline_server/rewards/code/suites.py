"""The forms in which data sets give a program's tests."""

import ast
import base64
import json
import pickletools
import re
import zlib
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from rewardline import InvalidTask

MAX_UNPACKED_BYTES = 256 << 20

_TEST_KEYS = (
    *("tests", "test", "test_code", "test_list", "test_cases", "unit_tests", "input_output"),
    *("functional", "pytest", "assert_case"),
    *("public_tests", "private_tests", "generated_tests", "public_test_cases", "private_test_cases"),
    "official_tests",
)
_COLUMN_PAIRS = (("inputs", "outputs"), ("input", "output"), ("stdin", "stdout"))
_NAME_KEYS = ("entry_point", "fn_name", "func_name")
_SETUP_KEYS = ("test_imports", "test_setup_code", "setup")
_CALL_TYPES, _STDIO_TYPES = ("functional", "function_call"), ("stdin", "stdin_stdout", "stdio")
_TASK_KEYS = {
    *(*_NAME_KEYS, *_SETUP_KEYS, "starter_code", "import_prefix", "metadata", "language", "compare"),
    *("checker", "generated_checker", "input_mode", "interaction_format"),
}
_DESCRIPTIVE_KEY = re.compile(
    r"(\w+_)?(id|index|name|title|url|source|dataset|split|platform|difficulty|tags|date|version|notes?|comment"
    r"|description|explanation|question|problem|prompt|solutions?)"
)
_IS_TEST_SOURCE = re.compile(r"assert|\bdef\s+(test|check)")


class Case(NamedTuple):
    """An input with its output: a script's streams, or a function's arguments and result."""

    given: Any
    expected: Any


@dataclass
class Suite:
    """All that an answer says. Its tests are either `cases` or `sources`."""

    cases: list[Case] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    is_file: bool = False
    """The one source is a test file, in which each test function counts as a test."""
    calls_function: bool = False
    by_lines: bool = False
    """A script's output must also break its lines where the expected one does."""
    entry_point: str = ""
    setup: list[str] = field(default_factory=list)
    starter_code: str = ""
    imports: str = ""
    """Source that the data set runs before the program."""
    language: str = ""
    checker: str = ""
    """Python source that judges a script's output."""

    @property
    def is_stdio(self) -> bool:
        return bool(self.cases) and not self.calls_function


def read_suite(answer: Any) -> Suite:
    if answer is None:
        raise InvalidTask("the sample has no answer")
    suite = Suite()
    _add_tests(suite, answer, "")
    if not suite.cases and not suite.sources:
        raise InvalidTask("the answer has no tests")
    if suite.cases and suite.sources:
        raise InvalidTask("each test must be source, or else each an {input, output} object")
    suite.is_file &= len(suite.sources) == 1
    suite.calls_function |= bool(suite.cases and suite.entry_point)
    if suite.is_stdio:
        suite.cases = [Case(_stream_text(given), _stream_text(expected)) for given, expected in suite.cases]
    elif suite.checker:
        raise InvalidTask("a checker needs tests that are a script's inputs and outputs")
    return suite


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except ValueError:  # `int` refuses text of more than 4,300 digits
        return json.loads(text, parse_int=lambda digits: int(Decimal(digits)))


def _add_tests(suite: Suite, tests: Any, key: str) -> None:
    """Add what the answer holds under `key`."""
    match _decode(tests) if isinstance(tests, str) else tests:
        case str(source) if key or _IS_TEST_SOURCE.search(source):
            if source.strip():
                suite.sources.append(source)
                suite.is_file = key != "tests"
        case dict(fields):
            _add_fields(suite, fields)
        case list(items):
            for item in items:
                _add_item(suite, item)
        case _:
            raise InvalidTask(
                "the answer must be test source, a list of tests, {tests, setup, entry_point} or {inputs, outputs}"
            )


def _add_item(suite: Suite, item: Any) -> None:
    match item:
        case str():
            suite.sources += [item] if item.strip() else []
        case {"input": given, "output": expected, **rest}:
            kind = rest.pop("testtype", None) or rest.pop("type", None)
            if kind not in (None, *_CALL_TYPES, *_STDIO_TYPES):
                raise InvalidTask(f"tests of the type {kind!r:.50} are not understood")
            suite.calls_function |= kind in _CALL_TYPES
            suite.cases.append(Case(given, expected))
            _read_task(suite, {str(key): value for key, value in rest.items()})
        case _:
            raise InvalidTask("each test must be source, or else each an {input, output} object")


def _add_fields(suite: Suite, fields: dict[str, Any]) -> None:
    rest = {str(key): value for key, value in fields.items() if value is not None}
    for inputs, outputs in _COLUMN_PAIRS:
        if inputs in rest or outputs in rest:
            given, expected = rest.pop(inputs, None), rest.pop(outputs, None)
            if not (isinstance(given, list) and isinstance(expected, list) and len(given) == len(expected)):
                raise InvalidTask(f"`{inputs}` and `{outputs}` must be lists of one length")
            is_padding = rest.get("assert_case") and not any(given) and not any(expected)  # as verl adds
            suite.cases += [] if is_padding else map(Case, given, expected)
    for key in _TEST_KEYS:
        if key in rest:
            _add_tests(suite, rest.pop(key), key)
    _read_task(suite, rest)


def _read_task(suite: Suite, fields: dict[str, Any]) -> None:
    """The keys beside the tests. One that is not known could change what they mean."""
    for key, value in fields.items():
        if key not in _TASK_KEYS and value not in (None, "", [], {}) and not _DESCRIPTIVE_KEY.fullmatch(key):
            raise InvalidTask(
                f"the answer's key {key!r:.50} is not understood; remove it if it changes no verdict"
            )
    metadata = (
        _decode(fields["metadata"]) if isinstance(fields.get("metadata"), str) else fields.get("metadata")
    )
    named = (metadata if isinstance(metadata, dict) else {}) | fields
    for name in filter(None, (_text(named, key) for key in _NAME_KEYS)):
        if suite.entry_point not in ("", name):
            raise InvalidTask(
                f"the tests name both {suite.entry_point!r:.50} and {name!r:.50} as the function"
            )
        suite.entry_point = name
    suite.setup += filter(None, (_text(fields, key) for key in _SETUP_KEYS))
    suite.starter_code = _text(fields, "starter_code") or suite.starter_code
    suite.imports = _text(fields, "import_prefix") or suite.imports
    suite.language = _text(fields, "language") or suite.language
    suite.checker = _text(fields, "checker") or _text(fields, "generated_checker") or suite.checker
    if _text(fields, "interaction_format"):
        raise InvalidTask("the task is interactive, and programs are run only on fixed inputs")
    if _text(fields, "input_mode") not in ("", "stdio"):
        raise InvalidTask("the task's `input_mode` must be `stdio`")
    if (compare := _text(fields, "compare")) not in ("", "tokens", "lines"):
        raise InvalidTask("`compare` must be `tokens` or `lines`")
    suite.by_lines |= compare == "lines"


def _text(fields: dict[str, Any], key: str) -> str:
    match fields.get(key) or "":
        case str(text):
            return text
        case list(lines) if key in _SETUP_KEYS and all(isinstance(line, str) for line in lines):
            return "\n".join(lines)
    raise InvalidTask(f"`{key}` must be text")


def _decode(text: str) -> Any:
    """Tests are stored as JSON, as Python literals, or packed by LiveCodeBench. Other text is returned as it is."""
    start = text[:100].lstrip()
    if start.startswith("eJ") and re.fullmatch(r"[\w+/]+=*\s*", text):
        return _decode(_unpack(text))
    if not start.startswith(("{", "[", '"')):
        return text
    for parse in (parse_json, ast.literal_eval):
        try:
            value = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
        return _decode(value) if isinstance(value, str) else value
    if start.startswith('"') or "assert" in text:  # source may open with a docstring or a bracket
        return text
    raise InvalidTask("the answer is text, but not JSON")


def _unpack(text: str) -> str:
    """Base64 of zlib of a pickled string. Loading a pickle could run code, so it is only scanned."""
    try:
        stream = zlib.decompressobj()
        pickled = stream.decompress(base64.b64decode(text), MAX_UNPACKED_BYTES)
        if stream.unconsumed_tail:
            raise InvalidTask(f"the packed tests hold more than {MAX_UNPACKED_BYTES >> 20} MB")
        (content,) = (value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str))
    except (ValueError, zlib.error):
        raise InvalidTask("the tests look packed, but not as LiveCodeBench packs them") from None
    return content


def _stream_text(value: Any) -> str:
    match value:
        case list():  # APPS gives some as lists of lines
            return "".join(f"{_stream_text(line)}\n" for line in value)
        case str():
            return value.replace("\r\n", "\n")  # as Codeforces stores them; C++ and Node would keep the `\r`
        case bool() | float():
            return str(value)
        case int():
            return str(Decimal(value))  # `str` alone refuses more than 4,300 digits
    raise InvalidTask("a test's input and output must be text")
