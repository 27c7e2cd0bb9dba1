"""The row that an agent is given: everything but the answer, wherever the data keeps that."""

import re
from copy import deepcopy
from typing import Any

from rewardline import RewardlineError, Sample
from rewardline.data.columns import Columns
from rewardline.data.layouts import recognise
from rewardline.data.source import COLUMNS
from rewardline.internal.dotted_path import plain_name
from rewardline_trainer.rollout.prompts import Prompt

_ANSWER_NAMES = {*COLUMNS["answer"], *COLUMNS["completion"]}
_ANSWER_WORD = re.compile(r"(?<![a-z])(answer|solution|gold)s?(?![a-z])", re.IGNORECASE)
"""Finds the columns that give the answer away beside it, such as `answer_index` and `canonical_solution`."""


def row_without_answer(prompt: Prompt) -> dict[str, Any]:
    """A column holds the answer if the row would be read with another answer without it."""
    record, sample = prompt.record, prompt.sample

    def read(without: str) -> Sample | None:
        rest = type(record)({name: value for name, value in record.items() if name != without})
        try:
            return Columns(prompt.source.columns, "nothing").to_sample(rest, recognise(rest))
        except RewardlineError:
            return None

    withheld = _answer_sources(prompt.source.rewards)
    if sample.answer is not None:
        for name, value in record.items():
            if (other := read(without=name)) is None or other.answer != sample.answer:
                withheld.add(name)
                if name == "info" and isinstance(value, dict):  # its keys are columns too
                    withheld |= value.keys()
    names = set(map(plain_name, _ANSWER_NAMES | withheld))
    return deepcopy(_without(names, {**record, **sample.info}) | {"prompt": sample.prompt})


def _answer_sources(specification: Any) -> set[str]:
    """The columns that any `answer_from` in a list of rewards reads."""
    if isinstance(specification, list):
        return {name for each in specification for name in _answer_sources(each)}
    if not isinstance(specification, dict):
        return set()
    path = specification.get("answer_from")
    own = {path.removeprefix("info.").partition(".")[0]} if isinstance(path, str) else set()
    return own | _answer_sources(list(specification.values()))


def _without(names: set[str], columns: dict[str, Any]) -> dict[str, Any]:
    """Nested objects lose these names too, as verl's `extra_info` repeats the answer."""
    return {
        name: _without(names, value) if isinstance(value, dict) else value
        for name, value in columns.items()
        if plain_name(str(name)) not in names and not _ANSWER_WORD.search(str(name))
    }
