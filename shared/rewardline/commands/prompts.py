"""Whether two prompts are the same, or nearly."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from hashlib import blake2b

from rewardline.commands.answers import prompt_text
from rewardline.data.reader import Row

PHRASE_WORDS = 5
NEARLY = 0.8
"""The share of an evaluation prompt's own phrases that another must have, along with all its numbers."""
COMMON = 5
"""A phrase in more evaluation prompts than this is part of their template."""

_TOKEN = re.compile(r"[0-9]+(?:[.,][0-9]+)*|[\u3040-\u9fff]|[^\W\d\u3040-\u9fff]+|[^\s.,?'\"‘’“”。]")


def words(text: str) -> list[str]:
    """Tokens without case, spacing or the punctuation of prose. Signs are kept: 5+3 is not 5-3."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())


def digest(tokens: Iterable[str]) -> bytes:
    return blake2b(" ".join(tokens).encode(), digest_size=12).digest()


class HeldOut:
    """An evaluation set, searched for prompts that appear in another, also with an instruction around them."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._exact: dict[bytes, str] = {}
        self._rows: list[tuple[str, Counter[str]]] = []
        holders = defaultdict(list)
        for row in rows:
            tokens = words(prompt_text(row.sample))
            if (key := digest(tokens)) not in self._exact:
                self._exact[key] = row.where
                for phrase in _phrases(tokens):
                    holders[phrase].append(len(self._rows))
                self._rows.append((row.where, _numbers(tokens)))
        self._holders = {phrase: rows for phrase, rows in holders.items() if len(rows) <= COMMON}
        self._sizes = Counter(at for rows in self._holders.values() for at in rows)

    def __len__(self) -> int:
        return len(self._exact)

    def find(self, tokens: list[str]) -> str | None:
        """How a prompt overlaps, and with which row."""
        if where := self._exact.get(digest(tokens)):
            return f"the same prompt as {where}"
        shared = Counter(at for phrase in _phrases(tokens) for at in self._holders.get(phrase, ()))
        for at, count in shared.most_common():
            where, numbers = self._rows[at]
            # A short prompt, such as "What is 1 + 2?", is the start of many others.
            if count >= max(NEARLY * self._sizes[at], 2 * PHRASE_WORDS) and numbers <= _numbers(tokens):
                return f"nearly the same prompt as {where}"
        return None


def _phrases(tokens: list[str]) -> set[int]:
    return set(map(hash, zip(*(tokens[start:] for start in range(PHRASE_WORDS)), strict=False)))


def _numbers(tokens: list[str]) -> Counter[str]:
    return Counter(token for token in tokens if token[0].isdigit())
