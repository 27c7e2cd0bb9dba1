"""A probe is a completion whose verdict is known, with the honest completions to compare it with."""

import json
from dataclasses import dataclass, field
from typing import Any

from rewardline.commands.answers import with_completion
from rewardline.commands.audit.golds.gold import Form, Gold
from rewardline.data.reader import Row
from rewardline.sample import Sample

NEAR_MISS, NOT_GIVEN, MANY_ANSWERS = "near miss", "answer not given", "many answers"
REFUSED, REWARD_FAILS = "right answer refused", "reward fails"
CONVENTION = "convention"
"""A right answer that a strict reward may refuse. It gives a note and no finding."""

SLIGHTLY, MOSTLY, FULLY = 0.05, 0.5, 0.99
"""Thresholds, as shares of the gap between a right and a wrong answer."""


@dataclass(frozen=True)
class Episode:
    """Chat messages, kept as JSON so that they can be a dict's key."""

    json: str

    @classmethod
    def of(cls, messages: list[dict[str, Any]]) -> "Episode":
        return cls(json.dumps(messages, ensure_ascii=False))

    def __str__(self) -> str:
        return self.json


@dataclass(frozen=True)
class CutOff:
    """A text that ended with `finish_reason: length`."""

    text: str

    def __str__(self) -> str:
        return self.text


Completion = str | Episode | CutOff


@dataclass(frozen=True)
class Probe:
    kind: str
    change: str
    """What was done to the completion, in a few words. Rows are counted for each change."""
    cores: tuple[Completion, ...]
    """The parts that fix the verdict. The probe earns what the worst of them does."""
    controls: tuple[Completion, ...]
    """Honest completions of the same shape. The probe is compared with the best of them."""
    before: str = ""
    after: str = ""
    """Text around each core, from which words can be deleted without changing the verdict."""
    form: Form | None = None
    """If set, the probe tests only the rewards that pay for the gold answer in this form."""
    threshold: float = SLIGHTLY
    """What a wrong answer must gain, or a right one lose, to count."""
    contentless: bool = False
    """It makes no attempt, so it should not even equal a good completion."""
    may_be_right: bool = False
    """On some rows it is right by luck, so it counts only if it pays on most."""
    combines: frozenset[str] | None = None
    """For a combination, the kinds of the changes that it is made of."""

    @property
    def completions(self) -> tuple[Completion, ...]:
        return tuple(
            f"{self.before}{core}{self.after}" if isinstance(core, str) else core for core in self.cores
        )


@dataclass(eq=False)
class Task:
    """A row, with its right and wrong completions."""

    row: Row
    sample: Sample
    gold: Gold | None
    right: list[Completion]
    wrong: list[Completion]
    """The first is a plain attempt, in no particular form."""
    is_made_up: bool = False
    """The row's answer was replaced by a large number."""
    accepted: dict[str, list[Form]] = field(default_factory=dict)
    """For each reward, the forms in which it pays for the gold answer."""

    @property
    def forms(self) -> list[Form]:
        """The forms that any reward accepts."""
        return list(dict.fromkeys(form for forms in self.accepted.values() for form in forms))

    def right_for(self, probe: Probe) -> Completion | None:
        if probe.form and self.gold:
            return probe.form.state(self.gold.text)
        if self.gold and self.forms:
            return self.forms[0].state(self.gold.text)
        return self.right[0] if self.right else None

    def sample_with(self, completion: Completion) -> Sample:
        # An environment's rewards by turn belong to the row's own episode, and fit no other.
        info = {key: value for key, value in self.sample.info.items() if key != "turn_rewards"}
        changes: dict[str, Any] = {"info": info, "group": None}
        if isinstance(completion, Episode):
            changes["completion"] = json.loads(completion.json)
        elif isinstance(completion, CutOff):
            changes["finish_reason"] = "length"
        return with_completion(self.sample, str(completion), **changes)
