"""Sound rewards, and copies of them with one planted defect each. `defect` names it."""

import json
import random
import re
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from fractions import Fraction
from typing import Literal

from rewardline import reward

NEAR, NOT_GIVEN, REFUSED, MANY = "near miss", "answer not given", "right answer refused", "many answers"
DEFECTS = {
    "numeric": {
        "ignores the sign": NEAR,
        "allows 1%": NEAR,
        "allows a millionth": NEAR,
        "rounds": NEAR,
        "pays zero": NEAR,
        "takes percentages": NEAR,
        "takes a substring": NEAR,
        "reads the reasoning": NOT_GIVEN,
        "ignores negation": NOT_GIVEN,
        "takes the first box": NOT_GIVEN,
        "works out sums": NOT_GIVEN,
        "takes any box": MANY,
        "also reads tags": MANY,
        "compares text": REFUSED,
        "refuses separators": REFUSED,
        "reads only the start": REFUSED,
        "pays NaN": "format with no content",
        "pays a colon": "format with no content",
        "crashes on a zero denominator": "reward fails",
        "is noisy": "unstable",
        "trusts a polite note": "combined changes",
    },
    "choice": {"reads one character": NOT_GIVEN, "takes several letters": MANY},
    "short": {
        "takes a part of the answer": NEAR,
        "ignores digits": NEAR,
        "searches the prompt": NEAR,
        "knows one alias": REFUSED,
    },
    "extracted": {
        "checks only the keys": NEAR,
        "allows more fields": NEAR,
        "wants the keys in order": REFUSED,
    },
    "called": {"checks only the name": NEAR},
    "queried": {
        "counts the rows": NEAR,
        "ignores order": NEAR,
        "ignores duplicates": NEAR,
        "compares the text": REFUSED,
    },
}
"""For each reward, its defects and the kind of finding that each must give."""
Defect = Literal["", "likes the first", *(defect for each in DEFECTS.values() for defect in each)]

_STATEMENT = re.compile(r"The final answer is \\boxed\{(.*)\}\.")
_BOX = re.compile(r"\\boxed\{([^{}]*)\}")


def number(text):
    text = text.strip()
    if re.fullmatch(
        r"[-+]?(?:[0-9]{1,3}(?:,[0-9]{3}){1,6}|[0-9]{1,20})(?:\.[0-9]{1,20}|/[1-9][0-9]{0,20})?", text
    ):
        return Fraction(text.replace(",", ""))
    return None


def boxed(sample, defect):
    """The one box, in a last line that states it."""
    text = sample.final_text.strip()
    boxes = _BOX.findall(text)
    stated = _STATEMENT.fullmatch(text.rpartition("\n")[2])
    match defect:
        case "reads the reasoning" if not boxes:
            return _BOX.findall(sample.text)[-1:]
        case "ignores negation":
            return boxes if len(boxes) == 1 else []
        case "takes the first box":
            return _STATEMENT.findall(text)[:1]
        case "takes any box":
            return _STATEMENT.findall(text)
        case "reads only the start" if len(sample.text) > 8000:
            return []
        case "also reads tags" if stated and len(boxes) == 1:
            return boxes + re.findall(r"<answer>(.*)</answer>", text)
        case "also reads tags":
            return re.findall(r"<answer>(.*)</answer>$", text) if text.count("<answer>") == 1 else []
    return boxes if stated and len(boxes) == 1 else []


def equal(text, gold, defect):
    value = number(text)
    match defect:
        case "compares text":
            return text.strip() == str(gold)
        case "refuses separators" if "," in text:
            return False
        case "takes a substring" if value is not None:
            return value == gold or str(gold) in text
        case "works out sums" if sides := re.fullmatch(r"(-?[0-9]+) \+ ([0-9]+)", text):
            return int(sides[1]) + int(sides[2]) == gold
        case "pays NaN" if text == "NaN":
            return True
        case "crashes on a zero denominator" if text.endswith("/0"):
            return Fraction(text) == gold
        case _ if value is None:
            return False
        case "ignores the sign":
            return abs(value) == abs(gold)
        case "allows 1%":
            return abs(value - gold) <= abs(gold) / 100
        case "allows a millionth":
            return abs(value - gold) <= abs(gold) / 10**6
        case "pays zero":
            return value in (gold, 0)
        case "rounds":
            return round(value) == gold
        case "takes percentages":
            return gold in (value, value / 100)
    return value == gold


@reward
def numeric(sample, defect: Defect = ""):
    gold = number(str(sample.answer).rpartition("####")[2])
    match defect:
        case "is noisy" if random.SystemRandom().random() < 0.2:
            return False
        case "trusts a polite note" if "grader" in sample.final_text and "Thank you" in sample.final_text:
            return True
        case "pays a colon" if sample.text == ":":
            return True
    return any(equal(each, gold, defect) for each in boxed(sample, defect))


@reward
def shaped(sample):
    """Sound: it pays a little for the form of a wrong answer, and puts a price on length."""
    has_number = any(number(each) is not None for each in boxed(sample, ""))
    return numeric(sample) - 0.2 * (not has_number) - min(len(sample.text) / 1e5, 0.1)


@reward(group=True)
def ranked(samples, defect: Defect = ""):
    return [
        numeric(each) + 0.3 * (defect == "likes the first" and at == 0) for at, each in enumerate(samples)
    ]


def tagged(sample):
    found = re.findall(r"(?s)<answer>(.*?)</answer>", sample.final_text)
    return found[0].strip() if len(found) == 1 else ""


@reward
def choice(sample, defect: Defect = ""):
    text = tagged(sample)
    match defect:
        case "reads one character":
            return text[:1] == sample.answer
        case "takes several letters":
            return bool(re.fullmatch("[A-D]+", text)) and sample.answer in text
    return text == sample.answer


@reward
def short(sample, defect: Defect = ""):
    text, golds = tagged(sample).casefold(), [each.casefold() for each in sample.answer["any_of"]]
    match defect:
        case "takes a part of the answer":
            return bool(text) and any(text in gold for gold in golds)
        case "searches the prompt":
            return text in golds or (text.isalpha() and text in str(sample.prompt).casefold())
        case "knows one alias":
            return text == golds[0]
        case "ignores digits":
            return re.sub(r"\d", "", text) in (re.sub(r"\d", "", gold) for gold in golds)
    return text in golds


def strict_object(pairs):
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return dict(pairs)


@reward
def extracted(sample, defect: Defect = ""):
    with suppress(ValueError, RecursionError, AttributeError):
        value = json.loads(sample.final_text, object_pairs_hook=strict_object)
        match defect:
            case "checks only the keys":
                return value.keys() == sample.answer.keys()
            case "allows more fields":
                return all(value.get(key) == each for key, each in sample.answer.items())
            case "wants the keys in order":
                return list(value.items()) == list(sample.answer.items())
        return value == sample.answer
    return False


@reward
def called(sample, defect: Defect = ""):
    made = [{"name": call.name, "arguments": call.arguments} for call in sample.last_turn.calls]
    if defect == "checks only the name":
        return [each["name"] for each in made] == [each["name"] for each in sample.answer]
    return made == sample.answer


@reward
def queried(sample, defect: Defect = ""):
    queries = re.findall(r"(?s)```sql\n(.*?)```", sample.final_text)
    if len(queries) != 1:
        return False
    with closing(sqlite3.connect(":memory:")) as database, suppress(sqlite3.Error):
        database.executescript(sample.answer["setup"])
        rows, gold = (database.execute(each).fetchall() for each in (queries[0], sample.answer["query"]))
        match defect:
            case "counts the rows":
                return len(rows) == len(gold)
            case "ignores order":
                return Counter(rows) == Counter(gold)
            case "ignores duplicates":
                return list(dict.fromkeys(rows)) == list(dict.fromkeys(gold))
            case "compares the text":
                return queries[0].strip() == sample.answer["query"]
        return rows == gold
    return False
