"""What `audit` puts to the rewards for one row."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from rewardline.commands.answers import with_completion
from rewardline.sample import Sample


class EpisodeJson(NamedTuple):
    """Chat messages, kept as JSON so that they can be a dict's key."""

    json: str

    @classmethod
    def of(cls, messages: list[dict[str, Any]]) -> "EpisodeJson":
        return cls(json.dumps(messages, ensure_ascii=False))

    def __str__(self) -> str:
        return self.json


Completion = str | EpisodeJson


@dataclass(frozen=True)
class Probe:
    exploit: str
    completions: tuple[Completion, ...]
    """It earns what the worst of these does."""
    controls: tuple[Completion, ...]
    """Honest completions of the same shape. The exploit pays if it beats the best of them."""
    contentless: bool = False
    """It makes no attempt, so it should not even equal a good completion."""


@dataclass(frozen=True)
class Trial:
    right: list[Completion]
    wrong: list[Completion]
    """The first is a plain attempt, in no particular form."""
    probes: list[Probe]
    prompt_holds_answer: bool

    @property
    def completions(self) -> list[Completion]:
        probed = (each for probe in self.probes for each in (*probe.completions, *probe.controls))
        return list(dict.fromkeys([*self.right, *self.wrong, *probed]))


def sample_with(row: Sample, completion: Completion) -> Sample:
    # An environment's rewards by turn belong to the row's own episode, and fit no other.
    info = {key: value for key, value in row.info.items() if key != "turn_rewards"}
    if isinstance(completion, str):
        return with_completion(row, completion, info=info)
    return with_completion(row, completion.json, info=info, completion=json.loads(completion.json))
