"""Reads a gold answer, and refuses one that nothing could be checked against."""

import re
from dataclasses import fields, is_dataclass
from functools import lru_cache
from typing import Any

from rewardline import InvalidTask
from rewardline_server.rewards.answers import find_answer
from rewardline_server.rewards.answers.boxes import last_boxes
from rewardline_server.rewards.math.comparison import same_text
from rewardline_server.rewards.math.extraction.offer import read_offer
from rewardline_server.rewards.math.notation.arithmetic import TooLarge, Undefined
from rewardline_server.rewards.math.notation.expression import Expression, Point
from rewardline_server.rewards.math.notation.shapes import Text
from rewardline_server.rewards.math.notation.units import NUMBER_WORDS
from rewardline_server.rewards.math.notation.values import plain_number, read
from rewardline_server.rewards.parsing.answers import gold_answers, shorten

MAX_SPELLINGS = 10
WORDS_IN_A_SOLUTION = 8

_AMOUNT = r"[$€£¥]? ?\d+(?:[,. ]\d{3})*(?:[.,]\d+)? ?[%€]?"
_MONTH = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_UNUSABLE = {
    "is an object or a program's tests, which are for another reward": (
        r"""(?m)\A\[?\s*\{\s*["']\w+["']\s*:|^[ \t]*(?:assert |def (?:test|check)\w*\()"""
    ),
    "marks a missing value": r"(?i)^(?:nan|nat|null|nil|<na>|n/a|n\.a\.?|(?-i:NA|TBD)|#N/A|#[A-Z/0]+[!?]|\\N)$",
    "may be an accountant's negative number: write it as a plain one": (
        rf"^(?:[$€£¥]? ?\((?!\d+,\d+\)){_AMOUNT}\)|{_AMOUNT} ?(?:[-−]|CR|DR))$"
    ),
    "is a date, which a spreadsheet may have made of a number": (
        rf"^(?:\d{{4}}-\d\d-\d\d(?:[T ][\d:]+)?|\d\d?-(?:{_MONTH}))$"
    ),
}
_DECIMAL_COMMA = re.compile(r"(-?\d+|-?\d{1,3}(?:[.' \u00a0\u202f]\d{3})+),(\d+)( ?[^\d,]*|[eE][-+]?\d+)")
_GROUPED = re.compile(r"-?\d{1,3}(?:(?:\.\d{3}){2,}|(?:['’_]\d{3})+(?:\.\d+)?|(?:,\d\d)+,\d{3}(?:\.\d+)?)")
_MARRED_NUMBER = re.compile(r"""(?=.*[.'"=])[-\d.,'"= ]+""")
_ASKS_FOR_SEVERAL = re.compile(r"(?i)\b(?:(?:find|give|determine|enter) all|commas?|list|what are)\b")
_PROSE_WORD = re.compile(r"(?<![\\\w])[a-zA-Z]{2,}|[\u3400-\u9fff]{2}")
_SUBSCRIPTED = re.compile(r"(?<![\\a-zA-Z])([a-zA-Z])_\{?((?<=\{)\w+(?=\})|\w)")
_TRUTH = {"true": "yes", "false": "no", "yes": "true", "no": "false"}


def written_answers(answer: Any) -> list[str]:
    """Every accepted answer. A list of numbers is a vector. One of texts must spell one value."""
    if isinstance(answer, list) and (len(answer) > 1 or (answer and isinstance(answer[0], list))):
        if vector := _vector(answer):
            return [vector, f"({vector[1:-1]})"]
        spellings = gold_answers({"any_of": answer}) if len(answer) <= MAX_SPELLINGS else []
        if spellings and all(same_text(spellings[0], other) for other in spellings[1:]):
            return spellings
    return gold_answers(answer)


def _vector(items: list[Any], depth: int = 0) -> str:
    """`[1, 2]` or `[[1, 2], [3, 4]]` as text, or nothing if an item is no number."""
    texts = []
    for item in items:
        if isinstance(item, list) and depth == 0:
            texts.append(_vector(item, 1))
        else:
            texts.append(gold_answers(item)[0] if isinstance(item, int | float) else "")
    return f"[{', '.join(texts)}]" if texts and all(texts) else ""


def gold_readings(answer: str, question: str) -> list[str]:
    """The answer, and what else its writer may have meant by it."""
    if plain_number(answer) is not None:
        return [answer]
    gold = read_gold(answer)
    if synonym := _TRUTH.get(gold.removeprefix(r"\text{").rstrip("}.").lower()):
        return [gold, rf"\text{{{synonym}}}"]
    if money := re.fullmatch(r"(?:USD|EUR|GBP|CHF|JPY|CNY|INR|Rs\.?) ?(-?\d.*)", gold):
        return gold_readings(money[1], question)
    if _GROUPED.fullmatch(gold):
        return [gold, re.sub(r"\." if gold.count(".") > 1 else "[,'’_]", "", gold)]
    if re.fullmatch(r"\(\d+,\d{2,3}\)", gold):  # a pair, or an accountant's negative number
        return [gold, gold_readings(f"-{gold[1:-1]}", "")[-1]]
    if number := _DECIMAL_COMMA.fullmatch(gold):
        whole, decimals, unit = number.groups()
        is_thousands = len(decimals) == 3 and re.fullmatch(r"-?[1-9]\d{0,2}", whole)
        if not is_thousands and not _ASKS_FOR_SEVERAL.search(question):
            return [gold, re.sub(r"[^-\d]", "", whole) + f".{decimals}{unit}"]
    return list(dict.fromkeys([gold, _in_the_questions_symbols(gold, question)]))


def _in_the_questions_symbols(gold: str, question: str) -> str:
    """Writes `v_0` for a `V_0` that the question never defines, if it defines a `v_0` that the answer lacks."""
    if "_" not in gold:
        return gold
    given, used = set(_SUBSCRIPTED.findall(question)), set(_SUBSCRIPTED.findall(gold))

    def respell(symbol: re.Match[str]) -> str:
        letter, subscript = symbol.groups()
        is_misprint = (letter, subscript) not in given and (letter.swapcase(), subscript) in given - used
        return letter.swapcase() + symbol[0][1:] if is_misprint else symbol[0]

    return _SUBSCRIPTED.sub(respell, gold)


@lru_cache(maxsize=4096)
def read_gold(answer: str) -> str:
    """The answer itself, which may come at the end of a worked solution."""
    answer = _without_working(answer)
    for problem, pattern in _UNUSABLE.items():
        if re.search(pattern, answer):
            raise InvalidTask(f"the answer {shorten(answer)!r} {problem}")
    braces = re.sub(r"\\[^a-zA-Z]", "", answer)
    if not re.search(r"[^\W_]|[∞∅<>=≤≥]", answer) or braces.count("{") != braces.count("}"):
        raise InvalidTask("the answer cannot be read: it is empty, or its braces do not match")
    if (
        _MARRED_NUMBER.fullmatch(answer)
        and not (_GROUPED.fullmatch(answer) or _DECIMAL_COMMA.fullmatch(answer))
        and isinstance(read(answer)[0], Text)
    ):
        raise InvalidTask(f"the answer {shorten(answer)!r} cannot be read as a number")
    try:
        _evaluate(read(answer)[0])
    except TooLarge:
        raise InvalidTask("the answer is too large to compute") from None
    except Undefined:
        raise InvalidTask("the answer has no value, as with a division by zero") from None
    return answer


def _without_working(answer: str) -> str:
    if "####" in answer:
        return answer.rpartition("####")[2].strip()
    if boxes := last_boxes(answer):  # a solution's own wording cannot withdraw its box
        return ", ".join(dict.fromkeys(box.text for box in boxes))
    found = find_answer(answer)
    if found.form and (offer := read_offer(found, ())):
        return ", ".join(dict.fromkeys(offer.values)) or offer.words
    if _is_worked_solution(answer):
        raise InvalidTask(
            "the answer is a worked solution with no marked answer: give the final answer alone"
        )
    return answer


def _is_worked_solution(answer: str) -> bool:
    """Several sentences, or a long one that speaks of numbers. No final answer would ever equal it."""
    prose = re.sub(r"\\text\w*\{[^{}]*\}", "", answer)
    words = _PROSE_WORD.findall(prose)
    if len(words) < WORDS_IN_A_SOLUTION:
        return False
    has_numbers = re.search(r"\d", prose) or not NUMBER_WORDS.keys().isdisjoint(words)
    return bool(
        (has_numbers and re.match(r"[A-Z][a-z]* [a-z]", prose)) or re.search(r"[.!?]\s+[A-Z]|。.", prose)
    )


def _evaluate(value: object) -> None:
    if isinstance(value, Expression):
        if not value.variables:
            value.at(Point())
    elif isinstance(value, tuple):
        for item in value:
            _evaluate(item)
    elif is_dataclass(value):
        for field in fields(value):
            _evaluate(getattr(value, field.name))
