"""The phrases that are common among some texts, and were not among earlier ones."""

import re
from collections import Counter
from collections.abc import Sequence

LONGEST = 8
"""Maximum words and marks in a phrase."""
MOST = 8
LEAST_GROWTH = 0.2
"""Minimum growth in the share of texts that have a phrase."""
END_CHARACTERS = 1000
"""How much is read at each end of a long text."""

_TOKEN = re.compile(r"\s*(?:\w{1,40}|[^\w\s])")
_PAUSES = {",", ".", ";", ":"}
"""No phrase begins with one of these."""

NGram = tuple[str, ...]


def grown_phrases(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Those that grew most come first. Of overlapping phrases that grew alike, only the longest is given."""
    if not earlier or not later:
        return []
    before, after = _count(earlier), _count(later)
    growth = {}
    for phrase, count in after.items():
        was, now = before[phrase] / len(earlier), count / len(later)
        is_number = "".join(phrase).isdigit()  # it came from a prompt
        if count > 1 and not is_number and now >= 2 * was and now - was >= LEAST_GROWTH:
            growth[phrase] = now - was
    chosen: list[NGram] = []
    # Each token is worth a little, so that a phrase wins over a part of it that is hardly more common.
    for phrase in sorted(growth, key=lambda each: (-growth[each] * (1 + len(each) / 4), each)):
        if len(chosen) < MOST and not any(_overlap(phrase, other) for other in chosen):
            chosen.append(phrase)
    return ["".join(phrase).strip() for phrase in chosen]


def _count(texts: Sequence[str]) -> Counter[NGram]:
    """How many of the texts have each phrase."""
    counts: Counter[NGram] = Counter()
    for text in texts:
        is_long = len(text) > 2 * END_CHARACTERS
        parts = [text[:END_CHARACTERS], text[-END_CHARACTERS:]] if is_long else [text]
        counts.update({phrase for part in parts for phrase in _phrases(part)})
    return counts


def _phrases(text: str) -> set[NGram]:
    """A token keeps the space before it, unless it begins the phrase."""
    tokens = _TOKEN.findall(" ".join(text.split()))
    return {
        (token.lstrip(), *tokens[start + 1 : start + length])
        for start, token in enumerate(tokens)
        if token.strip() not in _PAUSES
        for length in range(1, LONGEST + 1)
    }


def _overlap(phrase: NGram, other: NGram) -> bool:
    ours, theirs = ({token.strip() for token in each} for each in (phrase, other))
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))
