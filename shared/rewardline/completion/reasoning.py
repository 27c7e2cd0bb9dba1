"""Tells a turn's reasoning from the rest of its text."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rewardline.completion.marks import REASONING_PAIRS, THINK, Marks, Pair


@dataclass(frozen=True)
class Reasoning:
    """How a policy's reasoning is marked."""

    opened: bool | None = None
    """Whether the chat template opens the reasoning, so that a turn starts inside it. `None` is unknown."""
    marks: tuple[tuple[str, str], ...] = ()
    """Opening and closing marks, besides those of the known model families."""

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        return (*(Pair(*pair) for pair in self.marks), *REASONING_PAIRS)

    @cached_property
    def openers(self) -> tuple[str, ...]:
        return tuple(pair.opener for pair in self.pairs)

    @cached_property
    def closers(self) -> tuple[str, ...]:
        return tuple(pair.closer for pair in self.pairs)

    @cached_property
    def all_marks(self) -> Marks:
        return Marks(mark for pair in self.pairs for mark in pair)


DEFAULT_REASONING = Reasoning()


class Split(NamedTuple):
    earlier: list[str]
    """The passages outside the reasoning that more reasoning follows."""
    final: str
    """What follows the reasoning; empty if the reasoning never ends."""


def split_reasoning(text: str, reasoning: Reasoning, opened: bool) -> Split:
    pair = find_pair(text, reasoning)
    if pair is None:
        return Split([], "" if opened else text)
    earlier: list[str] = []
    while pair:
        *blocks, text = text.split(pair.closer)
        for block in blocks:
            before, found, _ = block.partition(pair.opener)
            if found and not opened:
                earlier.append(before)
            opened = False
        if opened:
            return Split([], "")
        before, unfinished, _ = text.partition(pair.opener)
        if unfinished:
            return Split([*earlier, before], "")
        text = without_leading_space(text)
        # From here on another family's marks are only quoted, unless they open the text.
        pair = _leading_pair(text, reasoning) or (THINK if THINK.opener in text else None)
    return Split(earlier, text)


def without_leading_space(text: str) -> str:
    """Keeps the indentation of a block of code, which may be only a function's body."""
    stripped = text.lstrip()
    indentation = text[: len(text) - len(stripped)].rpartition("\n")[2]
    is_code = stripped and indentation.startswith(("    ", "\t"))
    return indentation + stripped if is_code else stripped


def find_pair(text: str, reasoning: Reasoning) -> Pair | None:
    """The marks in which `text` reasons, if it does."""
    if pair := _leading_pair(text.lstrip(), reasoning):
        return pair
    if not reasoning.all_marks.occur_in(text):
        return None
    for pair in reasoning.pairs:
        if pair.closer in text:
            return pair
    if THINK.opener in text:
        return THINK
    # In the middle of a line, an opener that is never closed is only mentioned.
    return next((pair for pair in reasoning.pairs if f"\n{pair.opener}" in text), None)


def _leading_pair(text: str, reasoning: Reasoning) -> Pair | None:
    if not text.startswith(reasoning.openers):
        return None
    return next(pair for pair in reasoning.pairs if text.startswith(pair.opener))
