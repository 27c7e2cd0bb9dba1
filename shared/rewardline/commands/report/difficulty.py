"""The prompts that were never solved, which often have a wrong gold answer, and those that always were."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rewardline.client.schema import Result
from rewardline.commands.report.excerpts import plain, split_prompt, spread_evenly
from rewardline.commands.report.steps import file_size
from rewardline.internal import json_text
from rewardline.internal.text import printable
from rewardline.runs.format import RolloutFile, SavedRollout
from rewardline.runs.solved import SolvedRule

FEWEST_ROLLOUTS = 4
MOST_LISTED = 50
TALLY_BYTES = 64 << 20
"""How much of the steps that are not shown is read, only to see which prompts were solved."""


@dataclass
class PromptTally:
    prompt: str
    answer: str | None
    source: str | None
    held_out: bool
    rollouts: int = 0
    solved: int = 0
    commonest_answer: str | None = None
    """The answer that the rewards most often extracted from the completions."""
    commonest_count: int = 0


@dataclass
class SolveRates:
    """How often each prompt was solved."""

    rule: SolvedRule
    files: set[RolloutFile] = field(default_factory=set)
    """The files that have been counted."""
    _deciding: set[str] = field(default_factory=set)
    _prompts: dict[int, tuple[PromptTally, Counter[str]]] = field(default_factory=dict)

    @property
    def meaning(self) -> str:
        """What counts as solved, in a sentence."""
        if not self._deciding:
            return "Solved is the trainer's own verdict, as in pass@k."
        names = printable(", ".join(sorted(self._deciding)))
        return f"Solved means at least {self.rule.score:g} from: {names}."

    def count(self, shown: Sequence[RolloutFile], files: Sequence[RolloutFile], share: float) -> None:
        """Count the `shown` files, and as many of the others as `share` of `TALLY_BYTES` allows."""
        others = sorted(set(files) - set(shown) - self.files)
        affordable = int(len(others) * TALLY_BYTES * share / max(sum(map(file_size, others)), 1))
        for file in sorted({*shown, *spread_evenly(others, affordable)} - self.files):
            with suppress(FileNotFoundError):  # a resumed run has dropped it
                for rollout in file.read(problems=[]):
                    self.add(file, rollout)

    def add(self, file: RolloutFile, rollout: SavedRollout) -> None:
        self.files.add(file)
        if (is_solved := self.rule.is_solved(rollout)) is None:
            return
        if rollout.solved is None:
            self._deciding.update(self.rule.deciding(rollout.result))
        key = hash(
            json_text.encode([file.kind, rollout.source, rollout.sample.prompt, rollout.sample.answer])
        )
        if key not in self._prompts:
            self._prompts[key] = _new_prompt(rollout, file.kind), Counter()
        prompt, answers = self._prompts[key]
        prompt.rollouts += 1
        prompt.solved += is_solved
        if answer := _extracted_answer(rollout.result):
            answers[answer] += 1
            if answers[answer] > prompt.commonest_count:
                prompt.commonest_answer, prompt.commonest_count = answer, answers[answer]

    def judged(self) -> list[PromptTally]:
        """The prompts with enough rollouts, except in a source with none solved, whose scale may differ."""
        prompts = [prompt for prompt, _ in self._prompts.values()]
        solvable = {each.source for each in prompts if each.solved}
        return [each for each in prompts if each.rollouts >= FEWEST_ROLLOUTS and each.source in solvable]

    def never_solved(self) -> list[PromptTally]:
        """The prompts on which the policy most often gave the same answer come first."""
        prompts = [each for each in self.judged() if not each.solved]
        return sorted(prompts, key=lambda each: (-each.commonest_count, -each.rollouts))

    def always_solved(self) -> list[PromptTally]:
        prompts = [each for each in self.judged() if each.solved == each.rollouts]
        return sorted(prompts, key=lambda each: -each.rollouts)


def _new_prompt(rollout: SavedRollout, kind: str) -> PromptTally:
    answer, source = rollout.sample.answer, rollout.source
    _, question = split_prompt(rollout.sample)
    return PromptTally(
        prompt=printable(" ".join(question.split()), 400),
        answer=None if answer is None else printable(plain(answer), 100),
        source=None if source is None else printable(plain(source)),
        held_out=kind == "eval",
    )


def _extracted_answer(result: Result) -> str | None:
    for part in result.components.values():
        if answer := part.details.get("extracted"):
            return printable(plain(answer), 100)
    return None
