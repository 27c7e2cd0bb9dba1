"""Choose as many of a run's rollouts as a page can hold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rewardline.commands.report.difficulty import SolveRates
from rewardline.commands.report.excerpts import GroupExcerpt, spread_evenly
from rewardline.internal.credentials import hide_credentials
from rewardline.pages.assets import embedded_json
from rewardline.runs.format import RolloutFile, SavedRollout

PAGE_BYTES = 5 << 20
"""For the rollouts of all runs together."""
STEPS = {"train": 20, "eval": 5}
READ_BYTES = 16 << 20
"""Of each step's file."""
TALLY_BYTES = 64 << 20
"""Of the steps that are not shown, which are read only to see which prompts were solved."""
ROWS_PER_STEP = 128
ROWS_PER_GROUP = 16

Group = list[SavedRollout]


@dataclass
class ShownStep:
    kind: str
    step: int
    whole: bool
    """Whether the file was read to its end."""
    groups: list[dict[str, Any]] = field(default_factory=list)
    """Those that the page shows, as its script reads them."""
    scores: list[float | None] = field(default_factory=list)
    """Of every rollout that was read."""
    null_causes: Counter[str] = field(default_factory=Counter)


def read_steps(
    files: Sequence[RolloutFile], share: float, difficulty: SolveRates, notes: list[str]
) -> list[ShownStep]:
    """Steps spread evenly over the run, the first and last among them, in `share` of the page."""
    shown = [
        file
        for kind, count in STEPS.items()
        for file in spread_evenly(
            [each for each in files if each.kind == kind], max(2, int(count * share**0.5))
        )
    ]
    steps = []
    for file in shown:
        rollouts = _read(file, notes)
        difficulty.add(file.kind, rollouts)
        step = ShownStep(file.kind, file.step, whole=_size(file) <= READ_BYTES)
        step.scores = [each.result.score for each in rollouts]
        step.null_causes.update(cause for each in rollouts for cause in _null_causes(each))
        step.groups = list(_fit(_groups(rollouts, step.whole), int(PAGE_BYTES * share / len(shown))))
        steps.append(step)

    others = sorted(set(files) - set(shown))
    others_bytes = sum(min(_size(file), READ_BYTES) for file in others)
    for file in spread_evenly(others, int(len(others) * TALLY_BYTES * share / max(others_bytes, 1))):
        difficulty.add(file.kind, _read(file, []))

    held = sum(row["times"] for step in steps for group in step.groups for row in group["rollouts"])
    if not held:
        notes.append("There are no rollouts to show.")
    elif others or held < sum(len(step.scores) for step in steps):
        notes.append(
            f"The page holds {held:,} rollouts, from {len(steps)} of the {len(files):,} files in rollouts/."
        )
    return steps


def _size(file: RolloutFile) -> int:
    try:
        return file.path.stat().st_size
    except FileNotFoundError:  # a resumed run has dropped it
        return 0


def _read(file: RolloutFile, notes: list[str]) -> list[SavedRollout]:
    problems: list[str] = []
    try:
        rollouts = list(file.read(problems, READ_BYTES))
    except FileNotFoundError:
        return []
    if problems:
        notes.append(f"Lines of rollouts/{file.path.name} that cannot be read: {len(problems):,}.")
    return rollouts


def _null_causes(rollout: SavedRollout) -> Iterator[str]:
    if rollout.result.score is None:
        for name, part in rollout.result.components.items():
            if part.status == rollout.result.status:
                yield f"{name} is {part.status}: {hide_credentials(part.reason)}"


def _groups(rollouts: Sequence[SavedRollout], whole: bool) -> list[Group]:
    groups: dict[bytes, Group] = {}
    for rollout in rollouts:
        groups.setdefault(rollout.group_key, []).append(rollout)
    if not whole and len(groups) > 1:
        del groups[rollouts[-1].group_key]  # the rest of it may not have been read
    return list(groups.values())


def _fit(groups: Sequence[Group], room: int) -> Iterator[dict[str, Any]]:
    """The groups that fit in `room` bytes. The first is shown in any case, with fewer rows if need be."""
    rows = 0
    for rollouts in _in_order_of_interest(groups):
        excerpt = GroupExcerpt(rollouts)
        for count in (ROWS_PER_GROUP, ROWS_PER_GROUP // 2, 2):
            group = excerpt.with_rows(count)
            size = len(embedded_json(group))
            if size <= room or rows:
                break
        if rows and (size > room or rows + len(group["rollouts"]) > ROWS_PER_STEP):
            return
        room, rows = room - size, rows + len(group["rollouts"])
        yield group


def _in_order_of_interest(groups: Sequence[Group]) -> list[Group]:
    """Two groups with a `null` score, then the sources in turn, each in the file's order, which is a random one."""
    failed = [at for at, group in enumerate(groups) if any(each.result.score is None for each in group)]
    seen: Counter[str] = Counter()
    places = []
    for group in groups:
        seen[source := str(group[0].source)] += 1
        places.append(seen[source])
    in_turn = sorted(range(len(groups)), key=lambda at: places[at])
    return [groups[at] for at in dict.fromkeys([*failed[:2], *in_turn])]
