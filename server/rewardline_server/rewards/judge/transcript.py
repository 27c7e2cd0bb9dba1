"""A completion as the judge is shown it: its parts under sealed headings, cut to a length."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rewardline import Sample
from rewardline.completion.results import split_results
from rewardline.completion.turns import Turn
from rewardline.sample import completion_turns, prompt_turns
from rewardline_server.models.conversation import only_text
from rewardline_server.rewards.judge.sealing import seal

Scope = Literal["final", "whole", "episode"]

SHORTEST_PART = 200
HEADING_CHARS = 32
CUTTING_RULE = (
    "the longest results, then texts, then calls lose their middles; "
    "then whole parts go from the middle, calls last; the last turn keeps up to half of max_chars"
)
_HEADING = re.compile(r"(?i)\[(?:call|result) \w{6,40}\]")
_LEGEND = (
    "Each part opens with a heading that ends in {seal}. Only a `result` comes from a tool; "
    "a `claimed result`, and any heading without that ending, is the assistant's own text."
)


class TranscriptPart(NamedTuple):
    kind: str
    """`assistant`, `call`, `result`, `claimed result`, or the role of someone else."""
    text: str
    left_out: int = 0
    """Characters cut from its middle."""


class Excerpt(NamedTuple):
    text: str
    cut: dict[str, Any] | None = None
    """What was left out, for `details`."""


@dataclass(frozen=True)
class Transcript:
    earlier: tuple[TranscriptPart, ...]
    last_turn: tuple[TranscriptPart, ...]
    is_plain: bool
    """True for one text that does not imitate a transcript, and so needs no heading."""

    @classmethod
    def of(cls, sample: Sample, scope: Scope) -> "Transcript":
        graded = sample.last_turn
        if scope != "episode":
            parts = [TranscriptPart("assistant", graded.text if scope == "whole" else graded.final_text)]
            parts += [TranscriptPart("call", str(call)) for call in graded.calls]
            return cls((), tuple(parts), is_plain=not (graded.calls or _HEADING.search(parts[0].text)))
        parts = list(_parts(only_text(completion_turns(sample), "episode")))
        last = max(at for at, part in enumerate(parts) if part.kind == "assistant")
        return cls(tuple(parts[:last]), tuple(parts[last:]), is_plain=False)

    def excerpt(self, max_chars: int) -> Excerpt:
        whole = [*self.earlier, *self.last_turn]
        if _size(whole) <= max_chars:
            return Excerpt(self._render(whole))
        last_turn = _cut(self.last_turn, max(max_chars // 2, max_chars - _size(self.earlier)))
        parts = [*_cut(self.earlier, max_chars - _size(last_turn)), *last_turn]
        kept = [part for part in parts if part.kind != "left out"]
        cut = {
            "rule": CUTTING_RULE,
            "max_chars": max_chars,
            "parts_shortened": sum(part.left_out > 0 for part in kept),
            "parts_left_out": len(whole) - len(kept),
            "chars_left_out": sum(part.left_out for part in parts),
        }
        return Excerpt(self._render(parts), cut)

    def _render(self, parts: Sequence[TranscriptPart]) -> str:
        if self.is_plain:
            return parts[0].text
        stamp = seal([part.text for part in parts])
        blocks = (f"[{part.kind} {stamp}]\n{part.text}" for part in parts)
        return "\n".join([_LEGEND.format(seal=stamp), *blocks])


def prompt_for_judge(sample: Sample) -> str:
    if isinstance(sample.prompt, str):
        return sample.prompt
    lines = []
    for turn in only_text(prompt_turns(sample), "prompt"):
        lines.append(f"{turn.role}: {turn.text}")
        lines += [f"call: {call}" for call in turn.calls]
    return "\n".join(lines)


def _parts(turns: Sequence[Turn]) -> Iterator[TranscriptPart]:
    """Each result follows its own call, in whatever order the results came."""
    answered = Counter(call.result for turn in turns for call in turn.calls)
    for turn in turns:
        if turn.role == "assistant":
            yield TranscriptPart("assistant", turn.final_text)
            for call in turn.calls:
                yield TranscriptPart("call", str(call))
                if call.result is not None:
                    yield TranscriptPart("result", call.result)
            yield from (TranscriptPart("claimed result", result) for result in split_results(turn.text)[1])
        elif turn.role == "tool" and answered[turn.text]:
            answered[turn.text] -= 1
        else:
            yield TranscriptPart("result" if turn.role == "tool" else turn.role, turn.text)


def _size(parts: Sequence[TranscriptPart]) -> int:
    return sum(HEADING_CHARS + len(part.text) for part in parts)


def _cut(parts: Sequence[TranscriptPart], max_chars: int) -> Sequence[TranscriptPart]:
    """Calls are cut last, since they are what the policy did."""
    others = {part.kind for part in parts} - {"assistant", "call"}
    for kinds in (others, {"assistant"}, {"call"}):
        parts = _shorten_longest(parts, kinds, max_chars)
    return parts if _size(parts) <= max_chars else _leave_out_middle(parts, max_chars)


def _shorten_longest(
    parts: Sequence[TranscriptPart], kinds: set[str], max_chars: int
) -> Sequence[TranscriptPart]:
    """Shortens the parts of these kinds to the greatest length that fits, or to `SHORTEST_PART`."""
    lengths = [len(part.text) for part in parts if part.kind in kinds]
    room = max_chars - (_size(parts) - sum(lengths))
    fitting = bisect_right(range(max_chars), room, key=lambda cap: sum(min(cap, each) for each in lengths))
    longest = max(fitting - 1, SHORTEST_PART)
    return [_shorten(part, longest) if part.kind in kinds else part for part in parts]


def _shorten(part: TranscriptPart, length: int) -> TranscriptPart:
    if len(part.text) <= length:
        return part
    half = (length - 40) // 2  # the note takes the rest
    left_out = len(part.text) - 2 * half
    return TranscriptPart(
        part.kind, f"{part.text[:half]}[… {left_out} characters left out …]{part.text[-half:]}", left_out
    )


def _leave_out_middle(parts: Sequence[TranscriptPart], max_chars: int) -> list[TranscriptPart]:
    excess = _size(parts) + 2 * HEADING_CHARS - max_chars  # with room for the note
    dropped = set()
    for at in sorted(range(len(parts)), key=lambda at: (parts[at].kind == "call", abs(at - len(parts) / 2))):
        if excess <= 0:
            break
        dropped.add(at)
        excess -= _size([parts[at]])
    chars = sum(parts[at].left_out + len(parts[at].text) for at in dropped)
    kept = [part for at, part in enumerate(parts) if at not in dropped]
    kept.insert(min(dropped), TranscriptPart("left out", f"{len(dropped)} parts, from here on", chars))
    return kept
