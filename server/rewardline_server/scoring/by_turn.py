"""`options.turns`: a reward is run on each assistant turn, as if the episode ended there."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal

from rewardline import Component, InvalidTask
from rewardline.sample import count_turns
from rewardline_server.registry.returns import unscored
from rewardline_server.samples.pacing import paced
from rewardline_server.samples.raw_sample import RawSample

MOST_TURNS = 10_000
TURNS_AT_ONCE = 20_000
"""A request's episodes are scored in rounds of about this many turns, which bounds the memory that they take."""

ScoreSamples = Callable[[Sequence[RawSample]], Awaitable[list[Component]]]


async def score_by_turn(
    score: ScoreSamples, samples: Sequence[RawSample], how: Literal["sum", "mean"]
) -> list[Component]:
    counts = await paced(_count_turns, samples)
    components = {index: each for index, each in enumerate(counts) if isinstance(each, Component)}
    turn_counts = {index: each for index, each in enumerate(counts) if isinstance(each, int)}
    for indices in _rounds(samples, turn_counts):
        turns = [(samples[index], turn) for index in indices for turn in range(turn_counts[index])]
        scored = iter(await score(await paced(lambda pair: replace(pair[0], last_turn=pair[1]), turns)))
        components |= {index: _fold(list(islice(scored, turn_counts[index])), how) for index in indices}
    return [components[index] for index in range(len(samples))]


def _count_turns(sample: RawSample) -> int | Component:
    if sample.last_turn is not None:  # a composite around this reward has cut it
        return sample.last_turn + 1
    if sample.fields["completion"].startswith(b'"'):
        return 1
    try:
        count = count_turns(sample.decode(["completion"]))
    except InvalidTask as error:
        return unscored("invalid", str(error))
    if count > MOST_TURNS:
        return unscored("invalid", f"`options.turns` takes episodes of up to {MOST_TURNS} turns")
    return count or unscored("invalid", "the completion has no assistant turn")


def _rounds(samples: Sequence[RawSample], turn_counts: dict[int, int]) -> list[list[int]]:
    """The indices of each round's samples. A group stays together, for a reward that needs it whole."""
    groups: dict[object, list[int]] = {}
    for index in turn_counts:
        group = samples[index].group
        groups.setdefault((index,) if group is None else group, []).append(index)
    rounds: list[list[int]] = []
    size = TURNS_AT_ONCE
    for members in groups.values():
        if size >= TURNS_AT_ONCE:
            rounds.append([])
            size = 0
        rounds[-1] += members
        size += sum(turn_counts[index] for index in members)
    return rounds


def _fold(turns: list[Component], how: str) -> Component:
    """A turn that was skipped earns nothing, and is left out of a mean."""
    for status in ("error", "invalid"):
        for number, turn in enumerate(turns, start=1):
            if turn.status == status:
                return unscored(turn.status, f"turn {number}: {turn.reason}")
    scored = sum(turn.score is not None for turn in turns)
    if not scored:
        return unscored("skipped", turns[-1].reason)
    earned = [(turn.score or 0.0) / (scored if how == "mean" else 1) for turn in turns]
    if not math.isfinite(total := sum(earned)):
        return unscored("error", "the total is not finite")
    return Component(
        score=total,
        status="ok",
        reason=f"the {how} over {scored} of {len(turns)} turns",
        details={"reasons": _reasons(turns)},
        turns=earned,
    )


def _reasons(turns: list[Component]) -> list[str]:
    """One for each turn, cut so that together they stay within about 64 KB."""
    return [turn.reason[: 60_000 // len(turns)] for turn in turns]
