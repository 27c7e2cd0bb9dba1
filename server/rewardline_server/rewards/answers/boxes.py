"""Finds `\\boxed{}`."""

import re
from collections.abc import Iterator

from rewardline_server.rewards.answers.marks import MAX_MARKS, Mark, is_only_mentioned
from rewardline_server.rewards.answers.retractions import find_retraction

_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])")
_OPENING = re.compile(r"\s{0,10}\{|\s(?![a-z]{2})(?P<unbraced>[^\s$]{1,100})")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_CONCLUDES = re.compile(
    r"(?i)\b(?:wait|actually|mistake|wrong|correct\w*|error|instead|no|oops|final\w*|therefore|thus|hence|so|answer)\b"
)
_HEDGES = re.compile(
    r"(?i)(?:^\W*|, )or\b|\b(?:alternatively|maybe|perhaps|possibly|(?:could|might|may) (?:also )?be)\b"
)


def last_boxes(text: str) -> list[Mark]:
    """The last box, and before it those that are offered beside it."""
    run: list[Mark] = []
    if "box" not in text:
        return run
    for box in _boxes_from_the_end(text):
        if run and not (run[-1].text and _offered_together(text[box.end : run[0].start])):
            break
        if box.text or not run:
            run.insert(0, box)
    return run


def _boxes_from_the_end(text: str) -> Iterator[Mark]:
    limit = at = len(text)
    count = 0
    while count < MAX_MARKS and (at := text.rfind("box", 0, at)) > 0:
        if command := _BOX.match(text, at - 1) or _BOX.match(text, max(0, at - 2)):
            box = _read_box(text, command, limit)
            if not is_only_mentioned(box, text):
                yield box
            limit, count = command.start(), count + 1


def _read_box(text: str, command: re.Match[str], limit: int) -> Mark:
    start, opening = command.start(), _OPENING.match(text, command.end())
    if opening and opening["unbraced"]:
        return Mark("boxed", start, opening.end(), opening["unbraced"])
    if opening:
        depth = 0
        for brace in _BRACE.finditer(text, command.end(), limit):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                return Mark("boxed", start, brace.end(), text[opening.end() : brace.start()].strip())
    return Mark("boxed", start, command.end(), "")


def _offered_together(gap: str) -> bool:
    """Whether two boxes stand side by side, as opposed to the second correcting or concluding from the first."""
    last_sentence = re.split(r"[.!?]\s|\n\n", gap[-300:].rstrip(" \n$\\[("))[-1]
    if _HEDGES.search(last_sentence):
        return True
    return len(gap) < 80 and not _CONCLUDES.search(gap) and find_retraction(f"{gap}\\boxed") is None
