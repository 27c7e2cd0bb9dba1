"""Criteria with weights, from the config or from a row."""

from collections.abc import Sequence
from typing import Any

from pydantic import FiniteFloat, ValidationError, model_validator

from rewardline import InvalidTask, Sample
from rewardline.internal.config import Section
from rewardline.internal.dotted_path import look_up, parsed

MOST_CRITERIA = 100


class Criterion(Section):
    criterion: str
    weight: FiniteFloat = 1.0
    """Negative for what a completion should not do."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"criterion": given} if isinstance(given, str) else given


def highest_total(rubric: Sequence[Criterion]) -> float:
    return sum(max(each.weight, 0) for each in rubric)


def rubric_of(sample: Sample, path: str) -> list[Criterion] | None:
    """The rubric at `path`, such as `info.rubric`, if the sample has one."""
    given = parsed(look_up({"info": sample.info, "answer": sample.answer}, path))
    if given in (None, "", []):
        return None
    entries = given if isinstance(given, list) else [given]
    if len(entries) > MOST_CRITERIA:
        raise InvalidTask(f"{path} has {len(entries)} criteria, and a rubric may have {MOST_CRITERIA}")
    try:
        rubric = [Criterion.model_validate(_known_fields(entry)) for entry in entries]
    except ValidationError:
        raise InvalidTask(f"{path} must list texts, or objects with a `criterion` and a `weight`") from None
    if not highest_total(rubric):
        raise InvalidTask(f"{path} has no positive weight")
    return rubric


def _known_fields(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    # HealthBench has `points`, and Rubrics as Rewards a `description`.
    weight = next((entry[key] for key in ("weight", "points") if entry.get(key) is not None), 1.0)
    return {"criterion": entry.get("criterion") or entry.get("description"), "weight": weight}
