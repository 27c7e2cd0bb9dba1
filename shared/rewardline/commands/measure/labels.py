"""Rows that say which completions are good: preference pairs, lists, or completions with a label."""

import os.path
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rewardline.data.conversations import sharegpt_message
from rewardline.data.reader import Reader, Row
from rewardline.data.records import MISSING, Record
from rewardline.data.source import Source
from rewardline.errors import ConfigError, DataError
from rewardline.internal.dotted_path import key_of, look_up
from rewardline.internal.registry import unknown
from rewardline.internal.text import printable
from rewardline.internal.validation import validate
from rewardline.sample import Sample

LABELS = ("correct", "passed", "is_correct", "label")
SUBSETS = ("subset", "source", "data_source", "category")
_TRUTH = dict.fromkeys(("true", "1", "1.0", "yes"), True) | dict.fromkeys(("false", "0", "0.0", "no"), False)
_SPEAKER = "\n\nAssistant:"
"""Where a reply begins in Anthropic's HH-RLHF, whose rows are whole transcripts."""


@dataclass(frozen=True)
class LabelColumns:
    """`None` stands for the first of the usual names that the data has."""

    chosen: str = "chosen"
    rejected: str = "rejected"
    label: str | None = None
    subset: str | None = None


@dataclass(frozen=True)
class LabelledRow:
    row: Row
    subset: str | None
    good: list[Sample]
    bad: list[Sample]


class Labels(Reader):
    """Reads labelled rows. As a `Reader`, it gives each of their completions as a row to score."""

    def __init__(self, source: Source, names: LabelColumns, limit: int | None) -> None:
        super().__init__(source, "nothing", texts=(names.chosen, names.rejected))
        if (first := next(super().__iter__(), None)) is None:
            raise DataError(f"{source} has no rows")
        self._names = names
        self._label = _label_column(first, names)
        self._subset = names.subset or next((name for name in SUBSETS if key_of(first.record, name)), None)
        if self._subset and _find(first, self._subset) is MISSING:
            raise DataError(f"{first.where}: {unknown('column', self._subset, first.record)}")
        if self._label:  # `label` is also a usual name for the gold answer
            self._columns.reserved.add(self._label)
        self._kept: set[int] | None = None
        if limit is not None and (total := sum(1 for _ in super().__iter__())) > limit:
            self._kept = set(random.Random(0).sample(range(total), limit))

    @property
    def has_preferences(self) -> bool:
        return self._label is None

    def labelled_rows(self) -> Iterator[LabelledRow]:
        for number, row in enumerate(super().__iter__()):
            if self._kept is None or number in self._kept:
                try:
                    good, bad = (
                        self._with_label(row, self._label) if self._label else self._rivals(row, number)
                    )
                except ConfigError as error:
                    raise DataError(f"{row.where}: {error}") from None
                subset = _find(row, self._subset) if self._subset else None
                yield LabelledRow(row, None if subset in (None, MISSING) else str(subset), good, bad)

    def __iter__(self) -> Iterator[Row]:
        for number, labelled in enumerate(self.labelled_rows()):
            for sample in in_scoring_order([*labelled.good, *labelled.bad], number):
                yield labelled.row._replace(sample=sample)

    @property
    def columns(self) -> dict[str, list[str]]:
        columns = super().columns
        if self._label:
            own = {"label": [self._label]}
        else:
            own = {"chosen": [self._names.chosen], "rejected": [self._names.rejected]}
        hidden = {name for names in own.values() for name in names}
        kept = {field: [name for name in names if name not in hidden] for field, names in columns.items()}
        shown = own | ({"subset": [self._subset]} if self._subset else {}) | kept
        return {field: names for field, names in shown.items() if names}

    def _with_label(self, row: Row, column: str) -> tuple[list[Sample], list[Sample]]:
        label = _find(row, column)
        if (is_good := _TRUTH.get(str(label).strip().lower())) is None:
            found = "missing" if label in (None, MISSING) else printable(repr(label), 80)
            raise ConfigError(f"its label, {column}, is {found}; it must be true or false, 1 or 0, yes or no")
        if not row.sample.completion and "completion" not in self.columns:
            raise ConfigError("no completion; name its column with --column completion=NAME")
        sample = row.sample.model_copy(update={"info": _without(row.sample.info, column)})
        return ([sample], []) if is_good else ([], [sample])

    def _rivals(self, row: Row, number: int) -> tuple[list[Sample], list[Sample]]:
        """They share a group, so that a reward which compares completions can be measured too."""
        chosen, rejected = (_completions(row, name) for name in (self._names.chosen, self._names.rejected))
        prompt, completions = _take_prompt(row.sample, chosen + rejected)
        if isinstance(prompt, str) and isinstance(system := row.record.get("system"), str) and system:
            prompt = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        info = _without(row.sample.info, self._names.chosen, self._names.rejected)
        shared = {"prompt": prompt, "answer": row.sample.answer, "group": number, "info": info}
        samples = [validate(Sample, shared | {"completion": completion}) for completion in completions]
        return samples[: len(chosen)], samples[len(chosen) :]


def in_scoring_order(items: list[Any], number: int) -> list[Any]:
    """Every other row is reversed, so that a reward gains nothing by liking the first of a group."""
    return items[::-1] if number % 2 else items


def _label_column(row: Row, names: LabelColumns) -> str | None:
    """`None` for preferences."""
    if names.label:
        if _find(row, names.label) is MISSING:
            raise DataError(f"{row.where}: {unknown('column', names.label, row.record)}")
        return key_of(row.record, names.label) or names.label
    if all(_find(row, name) is not MISSING for name in (names.chosen, names.rejected)):
        return None
    if found := next((name for name in LABELS if _find(row, name) is not MISSING), None):
        return key_of(row.record, found) or found
    raise DataError(
        f"{row.where}: nothing to measure against: it has neither {names.chosen} and {names.rejected}, nor a label "
        f"named {' or '.join(LABELS)}. The row has {printable(', '.join(row.record))}; name the columns with "
        "--chosen and --rejected, or with --label"
    )


def _find(row: Row, column: str) -> Any:
    value = look_up(row.record, column, MISSING)
    return look_up(row.sample.info, column, MISSING) if value is MISSING else value


def _without(info: Record, *columns: str) -> Record:
    """A reward must not see the labels."""
    for column in columns:
        head, _, rest = column.partition(".")
        if key := key_of(info, column):
            info = {name: value for name, value in info.items() if name != key}
        elif rest and (key := key_of(info, head)) and isinstance(info[key], dict):
            info = info | {key: _without(info[key], rest)}
    return info


def _completions(row: Row, column: str) -> list[Any]:
    """One side's completions, each text or a list of messages."""
    match value := _find(row, column):
        case str() | [dict(), *_]:
            return [_as_messages(value)]
        case dict():
            return [_as_messages([value])]
        case [str() | list(), *_]:
            return [_as_messages(each) for each in value]
        case int() | float() if not isinstance(value, bool):
            return [str(value)]
    found = "missing" if value in (None, MISSING) else printable(repr(value), 80)
    raise ConfigError(f"{column} is {found}; it must be text, chat messages, or a list of those")


def _as_messages(completion: Any) -> Any:
    if not isinstance(completion, list):
        return completion
    return [
        sharegpt_message(each) if isinstance(each, dict) and "from" in each else each for each in completion
    ]


def _take_prompt(task: Sample, completions: list[Any]) -> tuple[Any, list[Any]]:
    """The prompt and the completions, where each of those may repeat the prompt or be all that holds it."""
    prompt = task.prompt
    if all(isinstance(each, list) and each for each in completions):
        # Two sides that are the same would otherwise have nothing left.
        shared = _common_start([each[:-1] for each in completions])
        is_whole_conversation = any(look_up(message, "role") == "user" for message in shared[:2])
        if shared and (prompt is None or is_whole_conversation):
            return _with_system(prompt, shared), [each[len(shared) :] for each in completions]
    elif prompt is None and task.answer is None and all(isinstance(each, str) for each in completions):
        start = os.path.commonprefix(completions)  # noqa: RUF071  (these are no paths)
        if _SPEAKER in start:
            end = start.rindex(_SPEAKER) + len(_SPEAKER)
        else:
            end = max(start.rfind(" "), start.rfind("\n"), 0)
        return start[:end] or None, [each[end:] for each in completions]
    return prompt, completions


def _with_system(prompt: Any, messages: list[Any]) -> list[Any]:
    """The completions' own copy of the conversation is the fuller one, but it may leave out the system message."""
    first = prompt[0] if isinstance(prompt, list) and prompt else None
    is_lacking = look_up(first, "role") == "system" and look_up(messages[0], "role") != "system"
    return [first, *messages] if is_lacking else messages


def _common_start(conversations: list[list[Any]]) -> list[Any]:
    shared = []
    for first, *others in zip(*conversations, strict=False):
        if any(other != first for other in others):
            break
        shared.append(first)
    return shared
