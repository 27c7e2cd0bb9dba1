"""What the text in a table's cell stands for."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from rewardline.internal import json_text

_STRUCTURED = re.compile(r"""\[\s*\{\s*["'](?:role|content)["']\s*:|\{\s*["']any_of["']\s*:""")
_WITH_POINT = re.compile(r"[-+−]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+−]?(?:[1-9]\d{0,2}(?:[.\s'’]\d{3})+|\d+)(?:,\d+)?(?:[eE][-+]?\d+)?")
_AMOUNT = re.compile(r"([$€£]?\s*)(.*?)(\s*[%$€£]?)", re.DOTALL)


def decimal_marks(cell: str) -> str:
    """The decimal marks under which a cell is a number: `1.5` needs a point, `1,5` a comma, and `1,500` takes both."""
    number = _split_amount(cell)[1]
    if "." not in number and "," not in number:
        return ""
    return "." * bool(_WITH_POINT.fullmatch(number)) + "," * bool(_WITH_COMMA.fullmatch(number))


def with_decimal_point(cell: str) -> str:
    """`1.234,5` as `1234.5`. Any other text stays as it is."""
    before, number, after = _split_amount(cell)
    if not _WITH_COMMA.fullmatch(number):
        return cell
    return before + re.sub(r"[.\s'’]", "", number).replace(",", ".") + after


def _split_amount(cell: str) -> tuple[str, ...]:
    found = _AMOUNT.fullmatch(cell.strip()) if len(cell) < 100 else None
    return found.groups() if found else ("", "", "")


def text_of(cell: str) -> Any:
    """A prompt, completion or answer stays text, unless it holds chat messages or accepted answers."""
    return value_of(cell) if _STRUCTURED.match(cell) else cell


def value_of(cell: str) -> Any:
    """The number, truth value, list or object that a cell spells, if nothing is lost by it; else the cell."""
    if not (text := cell.strip()):
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text[0] in "[{":
        with suppress(ValueError):
            return json_text.decode(text)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json_text.decode(json.dumps(ast.literal_eval(text)))  # pandas writes Python's notation
    elif text[-1].isdigit():
        with suppress(ValueError):
            number = int(text) if text.lstrip("-").isdigit() else float(text)
            return number if repr(number) == text else cell
    return cell
