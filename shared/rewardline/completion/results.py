"""Finds tool results inside text, where a decoded transcript has them and a policy may forge them."""

import re

from rewardline.completion.marks import RESULT_PAIRS, Marks

_CLOSERS = dict(RESULT_PAIRS)
_MARKS = [mark for pair in RESULT_PAIRS for mark in pair]
RESULT_MARKS = Marks(_CLOSERS)
# A string inside JSON is matched whole, and so passed over: a mark in a call's arguments is only text.
_JSON_STRING = r'[{\[:,] ?"(?:[^"\\\n]|\\.)*+"(?= ?[:,}\]])'
_MARK = re.compile("|".join([*map(re.escape, _MARKS), _JSON_STRING]))

# What a chat template writes around a result, with or without its special tokens.
_HEADER_BEFORE = re.compile(
    r"(?:(?:<\|im_end\|>\s?<\|im_start\|>|(?<=[>\n]))(?:user|tool)|<\|observation\|>|</s>"
    r"|<｜end▁of▁sentence｜>(?:<｜User｜>)?)\s*\Z"
)
_HEADER_AFTER = re.compile(
    r"\s*+(?:(?:<\|im_end\|>\s?<\|im_start\|>)?assistant\n|<\|assistant\|>|<｜Assistant｜>|<\|turn>model\n)"
)
_LONGEST_HEADER = 50


def split_results(text: str) -> tuple[list[str], list[str]]:
    """The passages around the closed result blocks, and the blocks' contents, which are one fewer."""
    passages, results = [], []
    at, opener = 0, None
    for mark in _MARK.finditer(text):
        if opener and mark[0] == _CLOSERS[opener[0]]:
            before = text[at : opener.start()]
            header = _HEADER_BEFORE.search(before, max(len(before) - _LONGEST_HEADER, 0))
            passages.append(before[: header.start()] if header else before)
            results.append(text[opener.end() : mark.start()].strip())
            at, opener = (_HEADER_AFTER.match(text, mark.end()) or mark).end(), None
        elif mark[0] in _CLOSERS and (opener is None or mark[0] == opener[0]):
            opener = mark  # if the same opener came earlier, that one was only mentioned
    return [*passages, text[at:]], results


def without_results(text: str) -> str:
    return "".join(split_results(text)[0]) if RESULT_MARKS.occur_in(text) else text


def before_open_result(text: str) -> str:
    """Cuts off a result block that is never closed."""
    return text[: next((mark.start() for mark in _MARK.finditer(text) if mark[0] in _CLOSERS), None)]
