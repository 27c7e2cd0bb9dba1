"""Gold answers that a reward would accept, but that look like accidents."""

import re
from collections import Counter, defaultdict
from decimal import Decimal

from rewardline.commands.terminal import Finding
from rewardline.data.reader import Row

USUAL = 0.9
"""The share of a file's answers that must keep a habit before the others are reported."""
MIN_ROWS = 20

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_SPREADSHEET = re.compile(rf"#(?:N/A|NAME\?|(?:VALUE|REF|DIV/0|NUM|NULL)!)|\d\d?-{_MONTH}|{_MONTH}-\d\d")
_NUMBER = re.compile(r"-?(?:\d[\d,]*(?:\.\d+)?|\.\d+)", re.ASCII)
_QUANTITY = re.compile(r"[^a-zA-Z]*\d[^a-zA-Z]*(?: ?[a-zA-Z./^\d]+){0,3}")
_SPELT = "zero one two three four five six seven eight nine ten eleven twelve".split()


class SuspectAnswers:
    def __init__(self) -> None:
        self._always: list[Finding] = []
        self._asked: Counter[str] = Counter()
        self._kept: Counter[str] = Counter()
        self._breaches: dict[str, list[Finding]] = defaultdict(list)

    def add(self, row: Row, final: str) -> None:
        def finding(message: str) -> Finding:
            return Finding(
                "suspect answer", row.where, message, details={"answer": str(row.sample.answer)[-500:]}
            )

        if _SPREADSHEET.fullmatch(final):
            self._always.append(
                finding("it looks like a spreadsheet's error, or a number that one made a date")
            )
            return
        is_number = bool(_NUMBER.fullmatch(final))
        self._count("number", is_number)
        if not is_number and _is_words(final):
            self._breaches["number"].append(finding("it is no number, and nearly all the other answers are"))
        if is_number and (working := str(row.sample.answer).rpartition("####")[0].strip()):
            self._count("working", reached := _mentions(working, final))
            if not reached:
                self._breaches["working"].append(finding(f"its own working never reaches {final}"))

    def findings(self) -> list[Finding]:
        findings = list(self._always)
        for habit, asked in self._asked.items():
            if asked >= MIN_ROWS and self._kept[habit] >= USUAL * asked:
                findings += self._breaches[habit]
        return findings

    def _count(self, habit: str, kept: bool) -> None:
        self._asked[habit] += 1
        self._kept[habit] += kept


def _is_words(final: str) -> bool:
    """Whether it is words, and not a formula or a number with its unit."""
    if len(final) < 40 and "\\" in final:
        return False
    bare = re.sub(r"\\[a-zA-Z]+|sqrt|pi\b", "", final)
    is_quantity = len(bare) < 40 and _QUANTITY.fullmatch(bare) and not re.search(r"\bor\b", bare)
    return not is_quantity and bool(re.search(r"[^\W\d]{2}|/[aA]\b", bare) or not re.search(r"\w", final))


def _mentions(working: str, final: str) -> bool:
    """Whether the working holds the final number. 0.25 counts for 25 cents or per cent."""
    joined = re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", working)
    written = _NUMBER.findall(f"{working} {joined} {working.replace(',', ' ')}")
    written += [str(value) for value, word in enumerate(_SPELT) if re.search(rf"(?i)\b{word}\b", working)]
    value, *others = (abs(Decimal(text.replace(",", ""))) for text in (final, *written))
    return value in others or value / 100 in others
