"""Choose the steps whose rollouts the page holds: those where something happened, then others spread evenly."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from rewardline.commands.report.excerpts import spread_evenly
from rewardline.commands.report.falls import Fall, Outage
from rewardline.commands.report.series import Series
from rewardline.errors import ConfigError
from rewardline.runs.format import RolloutFile, WatchSummary

MOST_NAMED = 100
MOST_NOTABLE = 40
SPREAD_STEPS = {"train": (20, 100), "eval": (5, 20)}
"""The fewest and the most. There are more than the fewest where the steps are small enough to fit."""
MOST_OF_A_KIND = 5
"""How many falls and how many outages get steps on the page."""


def parse_steps(options: Sequence[str]) -> list[int]:
    """The steps in options such as `303` or `300-310,400`."""
    steps: set[int] = set()
    for part in (part.strip() for option in options for part in option.split(",")):
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span:
            raise ConfigError(f"{part!r} is not a step or a range of steps, such as 303 or 300-310", "--step")
        steps.update(span[: MOST_NAMED + 1])
        if len(steps) > MOST_NAMED:
            raise ConfigError(f"name at most {MOST_NAMED} steps", "--step")
    return sorted(steps)


def notable_files(
    files: Sequence[RolloutFile],
    metrics: Mapping[str, Series],
    falls: Sequence[Fall],
    outages: Sequence[Outage],
    watch: WatchSummary | None,
) -> dict[RolloutFile, str]:
    """Each file where something happened, with a few words on what, the most important first."""
    by_step: dict[tuple[str, int], RolloutFile] = {(file.kind, file.step): file for file in files}
    events = [("train", *event) for event in _training_events(metrics, falls, outages, watch)]
    if (held_out := metrics.get("eval/reward")) and len(held_out) > 2:
        events.insert(0, ("eval", int(held_out.steps[held_out.values.argmax()]), "highest reward"))
    notable: dict[RolloutFile, str] = {}
    for kind, step, label in events:
        if file := by_step.get((kind, step)):
            notable.setdefault(file, label)
    return notable


def choose_files(
    files: Sequence[RolloutFile],
    notable: Mapping[RolloutFile, str],
    named: Sequence[int],
    share: float,
    room: int,
) -> list[RolloutFile]:
    """`share` is the run's part of the page, and `room` that part in bytes."""
    chosen = {file for file in files if file.step in named}
    chosen.update(islice(notable, max(5, int(MOST_NOTABLE * share**0.5))))
    fitting = len(files) * room // max(sum(map(file_size, files)), 1) - len(chosen)
    for kind, (fewest, most) in SPREAD_STEPS.items():
        count = max(2, int(fewest * share**0.5), min(fitting, most))
        chosen.update(spread_evenly([file for file in files if file.kind == kind], count))
    return sorted(chosen, key=lambda file: (file.kind == "eval", file.step))


def file_size(file: RolloutFile) -> int:
    try:
        return file.path.stat().st_size
    except FileNotFoundError:  # a resumed run has dropped it
        return 0


def _training_events(
    metrics: Mapping[str, Series],
    falls: Sequence[Fall],
    outages: Sequence[Outage],
    watch: WatchSummary | None,
) -> Iterator[tuple[int, str]]:
    falls, outages = falls[:MOST_OF_A_KIND], outages[:MOST_OF_A_KIND]
    if watch and watch.finding:
        yield watch.finding.step, "the curves part"
    yield from ((fall.step, "reward dips" if fall.is_blip else "reward falls") for fall in falls)
    yield from ((outage.first, "outage begins") for outage in outages)
    if reward := metrics.get("reward"):
        for fall in falls:
            yield int(reward.steps[reward.steps < fall.step][-1]), "before the fall"
            yield fall.bottom, "the fall ends"
            if fall.recovered is not None:
                yield fall.recovered, "reward is back"
        if len(reward) > 2 and reward.values.min() < reward.values.max():
            yield int(reward.steps[reward.values.argmin()]), "lowest reward"
    yield from ((outage.last, "outage ends") for outage in outages)
    if (nulls := metrics.get("null_share")) and nulls.values.min() < nulls.values.max():
        yield int(nulls.steps[nulls.values.argmax()]), "most null scores"
    if watch and watch.finding:
        yield from ((each.step, "paid most, trusted least") for each in watch.finding.examples[:3])
    if reward:
        for fall in falls:
            is_low = (reward.steps > fall.step) & (reward.steps < (fall.recovered or reward.steps[-1] + 1))
            yield from ((int(step), "after the fall") for step in reward.steps[is_low][:5])
