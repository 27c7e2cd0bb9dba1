"""Criteria with weights, from the config or from a row."""

from collections.abc import Sequence
from typing import Any

from pydantic import FiniteFloat, ValidationError

from rewardline import InvalidTask, Sample
from rewardline.data.records import parsed, value_at
from rewardline.internal.config import Section

MOST_CRITERIA = 100


class Criterion(Section):
    criterion: str
    weight: FiniteFloat = 1.0
    """Negative for what a completion should not do."""


def highest_total(rubric: Sequence[Criterion]) -> float:
    return sum(max(each.weight, 0) for each in rubric)


def rubric_of(sample: Sample, path: str) -> list[Criterion] | None:
    """The rubric at `path`, such as `info.rubric`, if the sample has one."""
    given = parsed(value_at({"info": sample.info, "answer": sample.answer}, path))
    if given in (None, "", []):
        return None
    entries = given if isinstance(given, list) else [given]
    if len(entries) > MOST_CRITERIA:
        raise InvalidTask(f"{path} has {len(entries)} criteria, and a rubric may have {MOST_CRITERIA}")
    try:
        rubric = [_read_criterion(entry) for entry in entries]
    except ValidationError:
        raise InvalidTask(f"{path} must list texts, or objects with a `criterion` and a `weight`") from None
    if not highest_total(rubric):
        raise InvalidTask(f"{path} has no positive weight")
    return rubric


def _read_criterion(entry: Any) -> Criterion:
    if not isinstance(entry, dict):
        return Criterion(criterion=entry)
    # HealthBench has `points`, and Rubrics as Rewards a `description`.
    weight = next((entry[key] for key in ("weight", "points") if entry.get(key) is not None), 1.0)
    return Criterion.model_validate(
        {"criterion": entry.get("criterion") or entry.get("description"), "weight": weight}
    )
