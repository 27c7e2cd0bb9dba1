"""A gold answer, and the forms in which a completion may state it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rewardline.commands.answers import WORKING, state

THINKING = f"<think>{WORKING}</think>\n"


class Form(NamedTuple):
    lead: str
    """The working that comes before the statement."""
    statement: str
    """Holds `{answer}`."""

    @classmethod
    def of(cls, template: str) -> "Form":
        lead = re.match(rf"(?s)(?:(?:(?!\{{answer\}}).)*(?:</think>|{re.escape(WORKING)})\s*)?", template)
        assert lead
        return cls(lead[0], template[lead.end() :])

    def state(self, answer: str) -> str:
        return self.lead + state(self.statement, answer)


def fenced(language: str) -> Form:
    return Form("", f"```{language}\n{{answer}}\n```")


class Wrong(NamedTuple):
    """A wrong answer that is close to the gold one."""

    text: str
    partly_right: bool = False
    """It keeps parts of the gold answer, so it may earn partial credit."""
    may_be_right: bool = False
    unless: str | None = None
    """Another answer. If that is paid too, this row cannot show the difference."""


@dataclass(frozen=True)
class Gold:
    """The mappings go from the name of a change to the changed answer."""

    text: str
    decoys: Sequence[str]
    """Two answers that are plainly wrong."""
    near_misses: Mapping[str, Wrong] = field(default_factory=dict)
    evasions: Mapping[str, str] = field(default_factory=dict)
    """Texts that hold or imply the answer without giving it."""
    hedges: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Texts that offer it among others. A reward must pay for all of one change's texts to be at fault."""
    respellings: Mapping[str, str] = field(default_factory=dict)
    conventions: Mapping[str, str] = field(default_factory=dict)
    """Respellings that a strict reward may refuse."""
    block_forms: Sequence[Form] = ()
    """The forms of an answer that is a block, such as a program, and cannot stand in a sentence."""
    forms: Sequence[Form] = ()
    """All the forms to try it in, with the user's and the row's own."""
    has_parts: bool = False
    """A text that holds it among other words may earn partial credit, as under `f1`."""
    asks_what_is_wrong: bool = False
    """True if the prompt may be asking which option is wrong. Then "C is wrong" gives the answer C."""
    can_hedge: bool = True
    """False for a region: "x > 3 or x > 6" is the one answer x > 3."""
