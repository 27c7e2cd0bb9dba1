"""Turns a row's columns into a sample's fields."""

from collections.abc import Mapping, Sequence
from typing import Any

from rewardline.data.conversations import split_episode
from rewardline.data.layouts import Layout, recognise
from rewardline.data.records import MISSING, Record
from rewardline.data.source import COLUMNS, GOLD_COLUMNS, LAST_RESORTS, TEXT_FIELDS, Need, option
from rewardline.errors import ConfigError
from rewardline.internal.dotted_path import key_of, look_up, plain_name
from rewardline.internal.text import printable
from rewardline.internal.validation import validate
from rewardline.sample import Sample

MAX_LISTED = 50
"""How many of the columns that go to `info` are remembered."""


def to_sample(record: Record, need: Need = "completion") -> Sample:
    """One row, in a published layout or with the usual column names. A `ConfigError` says what it lacks."""
    return Columns({}, need).to_sample(record, recognise(record))


class Columns:
    """Makes samples, and remembers which columns it took.

    A field comes from the column that the user named, or else from the row's layout, or else from a usual column.
    """

    def __init__(self, named: Mapping[str, str | None], need: Need) -> None:
        self._named, self._need = named, need
        self.taken: dict[str, dict[str, None]] = {field: {} for field in COLUMNS}
        self.others: dict[str, None] = {}
        self.reserved: set[str] = set()
        """Columns that the caller reads itself, and that no field takes by its usual name."""
        self._filled: tuple[tuple[str, bool], ...] | None = None
        self._choice: dict[str, str] = {}

    def to_sample(self, record: Record, layouts: Sequence[Layout]) -> Sample:
        fields, origins = self._gather(record, layouts)
        used = {*origins.values(), *(column for layout in layouts for column in layout.replaces)}
        used |= {field for field in COLUMNS if field in origins and record.get(field) is None}
        rest = {key: value for key, value in record.items() if key not in used}
        for key in [key for key in fields if key not in COLUMNS]:
            default = fields.pop(key)
            if rest.get(key) is None and look_up(fields.get("info"), key) is None:
                rest[key] = default
        for field in fields:
            self.taken[field][origins[field]] = None
        if len(self.others) < MAX_LISTED:
            self.others |= dict.fromkeys(rest)

        has_completion = "completion" in fields or "completion" in self._named
        if self._need != "prompt" and not has_completion and _is_answered(fields.get("prompt")):
            fields["prompt"], fields["completion"] = split_episode(fields["prompt"])
            self.taken["completion"][f"the end of {origins['prompt']}"] = None
        self._require(fields, record)
        if self._need == "prompt" or fields.get("completion") is None:
            fields["completion"] = ""
        info = fields.get("info")
        if not isinstance(info, dict):
            info = {} if info is None else {"info": info}
        if twice := info.keys() & rest.keys():
            raise ConfigError(f"{min(twice)!r} is both a column and a key of 'info'")
        return validate(Sample, fields | {"info": info | rest})

    def _gather(self, record: Record, layouts: Sequence[Layout]) -> tuple[dict[str, Any], dict[str, str]]:
        """Each field's value, and the column or layout that it came from."""
        filled = tuple((key, value is not None) for key, value in record.items() if key not in self.reserved)
        if filled != self._filled:
            self._filled, self._choice = filled, self._choose(record)
        found = {field: look_up(record, key, MISSING) for field, key in self._choice.items()}
        fields = {field: value for field, value in found.items() if value is not MISSING}
        origins = {field: self._choice[field] for field in fields}
        for layout in reversed(layouts):
            for field, rule in layout.rules.items():
                # A column that is called `completion` was added to the data set, to be scored.
                is_settled = field in self._named or (field == "completion" and record.get(field) is not None)
                if not is_settled and (value := layout.read(field, record)) is not None:
                    fields[field] = value
                    origins[field] = _origin(layout, rule, record)
        if "answer" not in self._named and fields.get("answer") is not None:
            self._require_one_answer(record, origins["answer"])
        return fields, origins

    def _choose(self, record: Record) -> dict[str, str]:
        choice = {field: key_of(record, name) or name for field, name in self._named.items() if name}
        # A column may serve as `id` or `group` as well as in its usual part.
        claimed = {key for field, key in choice.items() if field not in ("id", "group")}
        spelling = {plain_name(key): key for key in reversed(record)}
        for field in COLUMNS.keys() - self._named.keys():
            spelt = (name if name in record else spelling.get(name) for name in COLUMNS[field])
            keys = [key for key in spelt if key and key not in claimed | self.reserved]
            if keys:
                choice[field] = next((key for key in keys if record[key] is not None), keys[0])
        return {field: choice[field] for field in COLUMNS if field in choice}

    def _require_one_answer(self, record: Record, taken: str) -> None:
        """Stop if another column holds something else, and may as well be the answer."""
        name = plain_name(taken)
        if name not in (*GOLD_COLUMNS, *LAST_RESORTS):
            return
        for key in sorted(record.keys() - self.reserved - {*self._choice.values()}):
            other = plain_name(key)
            is_rival = other in GOLD_COLUMNS or (
                name in LAST_RESORTS and other.endswith(("_answer", "answers"))
            )
            if is_rival and record[key] not in (None, record[taken]):
                fix = option("column", f"answer={printable(key)}")
                raise ConfigError(f"the answer may be in {taken!r} or in {key!r}; choose one, as with {fix}")

    def _require(self, fields: dict[str, Any], record: Record) -> None:
        wanted = TEXT_FIELDS if self._need == "task" else (self._need,)
        if self._need == "nothing" or any(fields.get(field) is not None for field in wanted):
            return
        field = wanted[0]
        if field in fields:
            raise ConfigError(f"no {field}: it is empty or null")
        fix = f"name one with {option('column', f'{field}=NAME')}"
        nested = next((key for key, value in record.items() if _holds_rows(value)), None)
        if nested and not fields:
            fix += f", or if the rows are under {nested!r}, give {option('split', printable(nested))}"
        names = self._named.get(field) or " or ".join(COLUMNS[field])
        columns = printable(", ".join(record)) or "none"
        raise ConfigError(f"no {field}: no column is named {names}. The row has {columns}; {fix}")


def _origin(layout: Layout, rule: object, record: Record) -> str:
    """A column that a layout reads stays in `info`, where `answer_from` may look for it."""
    if not isinstance(rule, str):
        return f"as in {layout.name}"
    return f"{rule}, as in {layout.name}" if rule in record else rule


def _is_answered(prompt: Any) -> bool:
    is_conversation = isinstance(prompt, list) and prompt and all(isinstance(item, dict) for item in prompt)
    return bool(is_conversation) and prompt[-1].get("role") == "assistant"


def _holds_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
