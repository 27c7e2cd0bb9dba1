"""Read the chosen steps, and keep as many of their rollouts as the page can hold."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rewardline.commands.report.excerpts import GroupExcerpt
from rewardline.errors import DataError
from rewardline.internal.credentials import hide_credentials
from rewardline.internal.text import printable
from rewardline.pages.assets import embedded_json
from rewardline.runs.format import RolloutFile, SavedRollout

PAGE_BYTES = 5 << 20
"""The room for the rollouts of all runs together."""
ROWS_PER_STEP = 128
ROWS_PER_GROUP = 16


@dataclass
class ShownStep:
    kind: str
    step: int
    label: str | None
    """What happened at this step, if anything did."""
    groups: list[dict[str, Any]] = field(default_factory=list)
    """The groups that the page shows, as its script reads them."""
    scores: list[float | None] = field(default_factory=list)
    """Every rollout's score, whether it is shown or not."""
    null_causes: Counter[str] = field(default_factory=Counter)


@dataclass
class _Group:
    """Where a group's lines are. Only the groups that are shown are held in memory."""

    source: str
    offsets: list[int] = field(default_factory=list)
    has_null: bool = False


def read_steps(
    files: Sequence[RolloutFile], labels: Mapping[RolloutFile, str], room: int, notes: list[str]
) -> list[ShownStep]:
    steps = []
    for at, file in enumerate(files):
        step = ShownStep(file.kind, file.step, labels.get(file))
        try:
            step.groups = _fit(file, _index(file, step, notes), room // (len(files) - at))
        except (FileNotFoundError, ValueError, DataError) as error:  # a resumed run drops or rewrites files
            notes.append(printable(f"rollouts/{file.path.name} is left out: {error}", 400))
        room -= len(embedded_json(step.groups))
        steps.append(step)
    return steps


def _index(file: RolloutFile, step: ShownStep, notes: list[str]) -> list[_Group]:
    """Find the file's groups, and fill in the step's scores and causes."""
    groups: dict[int, _Group] = {}
    problems: list[str] = []
    for offset, rollout in file.read_with_offsets(problems):
        group = groups.setdefault(hash(rollout.group_key), _Group(str(rollout.source)))
        group.offsets.append(offset)
        group.has_null |= rollout.result.score is None
        step.scores.append(rollout.result.score)
        step.null_causes.update(_null_causes(rollout))
    if problems:
        notes.append(f"Lines of rollouts/{file.path.name} that cannot be read: {len(problems):,}.")
    return list(groups.values())


def _null_causes(rollout: SavedRollout) -> Iterator[str]:
    if rollout.result.score is None:
        for name, part in rollout.result.components.items():
            if part.status == rollout.result.status:
                yield f"{name} is {part.status}: {hide_credentials(part.reason)}"


def _fit(file: RolloutFile, groups: Sequence[_Group], room: int) -> list[dict[str, Any]]:
    """The groups that fit in `room` bytes. One is shown in any case, with fewer rows if need be."""
    shown: dict[int, dict[str, Any]] = {}
    rows = 0
    for at in _in_order_of_interest(groups, seed=file.step):
        excerpt = GroupExcerpt([file.read_at(offset) for offset in groups[at].offsets])
        for count in (ROWS_PER_GROUP, ROWS_PER_GROUP // 2, 2):
            group = excerpt.with_rows(count)
            size = len(embedded_json(group))
            if size <= room or rows:
                break
        if rows and (size > room or rows + len(group["rollouts"]) > ROWS_PER_STEP):
            break
        room, rows = room - size, rows + len(group["rollouts"])
        shown[at] = group
    return [shown[at] for at in sorted(shown, key=lambda at: (not groups[at].has_null, at))]


def _in_order_of_interest(groups: Sequence[_Group], seed: int) -> list[int]:
    """Two groups with a `null` score, then the sources in turn, at random: a recording has its short ones first."""
    shuffled = random.Random(seed).sample(range(len(groups)), len(groups))
    seen: Counter[str] = Counter()
    rounds = {}
    for at in shuffled:
        seen[groups[at].source] += 1
        rounds[at] = seen[groups[at].source]
    failed = [at for at in shuffled if groups[at].has_null]
    return list(dict.fromkeys([*failed[:2], *sorted(shuffled, key=lambda at: rounds[at])]))
