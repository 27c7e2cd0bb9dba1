"""`options.turns`: a reward is run on each assistant turn, as if the episode ended there."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise

from rewardline import Component, InvalidTask
from rewardline.sample import turn_ends
from rewardline_server.registry.catalog import Reward
from rewardline_server.registry.returns import unscored
from rewardline_server.registry.reward_type import Setup
from rewardline_server.rewards.built_in import SCORE_RANGE
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.samples.slices import yield_to_loop
from rewardline_server.scoring.composites import Composite
from rewardline_server.scoring.cut_off import ScoreSamples
from rewardline_server.scoring.undecided import extremes, is_undecided, one_of

MAX_TURNS = 10_000
"""Maximum turns for a built-in that reads the whole episode again for each one."""
BYTES_AT_ONCE = 4 << 20
"""Episodes are scored in rounds of about this size, which bounds the memory that their turns take."""


async def score_per_turn(
    score: ScoreSamples, samples: Sequence[RawSample], reward: Reward
) -> list[Component]:
    how = reward.spec.options["turns"]
    components = {}
    for indices in _rounds(samples):
        await yield_to_loop()
        episodes = [_split(reward, samples[index]) for index in indices]
        scored = iter(await score([turn for each in episodes if isinstance(each, list) for turn in each]))
        for index, episode in zip(indices, episodes, strict=True):
            if isinstance(episode, list):
                components[index] = _fold(list(islice(scored, len(episode))), how)
            else:
                components[index] = episode
    return [components[index] for index in range(len(samples))]


def _rounds(samples: Sequence[RawSample]) -> list[list[int]]:
    """The indices of each round's samples. A group stays together, for a reward that needs it whole."""
    groups: dict[object, list[int]] = {}
    for index, sample in enumerate(samples):
        groups.setdefault((index,) if sample.group is None else sample.group, []).append(index)
    rounds: list[list[int]] = []
    size = BYTES_AT_ONCE
    for members in groups.values():
        if size >= BYTES_AT_ONCE:
            rounds.append([])
            size = 0
        rounds[-1] += members
        size += sum(samples[index].completion_size for index in members)
    return rounds


def _split(reward: Reward, sample: RawSample) -> list[RawSample] | Component:
    """One sample for each turn, or the episode's component if its turns are not to be scored."""
    if sample.last_turn is not None:  # a composite around this reward has cut it
        return [replace(sample, last_turn=turn) for turn in range(sample.last_turn + 1)]
    if sample.is_text:
        return [replace(sample, last_turn=0)]
    if _has_score_range(reward) and sample.is_too_large_to_decode:
        return _over_limit(reward, sample, sample.max_turns, "is too large")
    try:
        items = sample.decode(["completion"]).completion
    except InvalidTask as error:
        return unscored("invalid", str(error))
    assert isinstance(items, list)
    if not (ends := turn_ends(items)):
        return unscored("invalid", "the completion has no assistant turn")
    if _reads_earlier_turns(reward, sample):
        if len(ends) > MAX_TURNS and _has_score_range(reward):
            return _over_limit(reward, sample, len(ends), f"has more than {MAX_TURNS:,} turns")
        return [replace(sample, last_turn=turn) for turn in range(len(ends))]

    def alone(start: int, end: int) -> RawSample:
        turn = sample.with_fields(completion=items[start:end])
        return turn if end == ends[-1] else turn.with_fields(finish_reason=None)

    return [alone(start, end) for start, end in pairwise([0, *ends])]


def _reads_earlier_turns(reward: Reward, sample: RawSample) -> bool:
    if not _has_score_range(reward) or any(
        "turns" in each.spec.options for each in islice(reward.walk(), 1, None)
    ):
        return True
    # A part may take its answer from any field.
    answer = b"".join(sample.fields.get(name, b"") for name in ("answer", "info"))
    return any(setup.traits.reads_earlier_turns(answer) for setup in reward.setups())


def _has_score_range(reward: Reward) -> bool:
    """Only the built-in verifiers say what they read and which scores they can give."""
    return all(
        setup.type.is_built_in
        and not (setup.type.definition.model or setup.traits.is_remote or setup.needs_group)
        for setup in reward.setups()
    )


def _over_limit(reward: Reward, sample: RawSample, turn_count: int, why: str) -> Component:
    ends = [end.score or 0.0 for end in extremes(_any_verdict(reward, sample.size, turn_count))]
    reason = f"the episode {why} for `options.turns`"
    return Component(score=ends[0], status="ok", reason=reason, details={SCORE_RANGE: ends})


def _any_verdict(reward: Reward, size: int, turn_count: int) -> Component:
    """An undecided component that spans all that the reward could give."""
    if isinstance(reward.how, Setup):
        low, high = reward.how.traits.score_range(size)
    else:
        assert isinstance(reward.how, Composite)
        parts = {part.name: _any_verdict(part, size, turn_count) for part in reward.parts}
        low, high = (end.score or 0.0 for end in extremes(reward.how.verdict(reward.parts, parts)))
    if reward.spec.options.get("turns") == "sum":
        low, high = low * turn_count, high * turn_count
    return Component(score=low, status="ok", details={SCORE_RANGE: [low, high]})


def _fold(turns: list[Component], how: str) -> Component:
    if any(map(is_undecided, turns)):
        return one_of(_total(ends, how) for ends in zip(*map(extremes, turns), strict=True))
    return _total(turns, how)


def _total(turns: Sequence[Component], how: str) -> Component:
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
        details={"reasons": [turn.reason[: 60_000 // len(turns)] for turn in turns]},  # about 64 KB in all
        turns=earned,
    )
