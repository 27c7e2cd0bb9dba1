"""The prompts that were never solved, which often have a wrong gold answer, and those that always were."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rewardline.client.schema import Result
from rewardline.commands.report.excerpts import plain, split_prompt
from rewardline.internal import json_text
from rewardline.internal.text import printable
from rewardline.runs.format import SavedRollout

FEWEST_ROLLOUTS = 4
MOST_LISTED = 50


@dataclass
class PromptTally:
    prompt: str
    answer: str | None
    source: str | None
    held_out: bool
    rollouts: int = 0
    solved: int = 0
    commonest_answer: str | None = None
    """Of those that the rewards extracted from the completions."""
    commonest_count: int = 0


@dataclass
class SolveRates:
    """Counts by the trainer's rule: a rollout is solved if its total, or `reward`'s score, reaches `score`."""

    score: float = 1.0
    reward: str | None = None
    steps: int = 0
    _prompts: dict[int, tuple[PromptTally, Counter[str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "SolveRates":
        score, reward = config.get("solved.score"), config.get("solved.reward")
        return cls(score if isinstance(score, int | float) else 1.0, None if reward is None else str(reward))

    def add(self, kind: str, rollouts: Sequence[SavedRollout]) -> None:
        self.steps += 1
        for rollout in rollouts:
            if (score := self._score(rollout.result)) is None:
                continue
            key = hash(json_text.encode([kind, rollout.source, rollout.sample.prompt, rollout.sample.answer]))
            if key not in self._prompts:
                self._prompts[key] = _new_prompt(rollout, kind), Counter()
            prompt, answers = self._prompts[key]
            prompt.rollouts += 1
            prompt.solved += score >= self.score - 1e-9  # weights that add up to 1 may fall just short
            if answer := _extracted_answer(rollout.result):
                answers[answer] += 1
                if answers[answer] > prompt.commonest_count:
                    prompt.commonest_answer, prompt.commonest_count = answer, answers[answer]

    def judged(self) -> list[PromptTally]:
        """Those with enough rollouts. A source in which nothing was solved may just have another scale of reward."""
        prompts = [prompt for prompt, _ in self._prompts.values()]
        solvable = {each.source for each in prompts if each.solved}
        return [each for each in prompts if each.rollouts >= FEWEST_ROLLOUTS and each.source in solvable]

    def never_solved(self) -> list[PromptTally]:
        """First those on which the policy most often gave the same answer."""
        prompts = [each for each in self.judged() if not each.solved]
        return sorted(prompts, key=lambda each: (-each.commonest_count, -each.rollouts))

    def always_solved(self) -> list[PromptTally]:
        prompts = [each for each in self.judged() if each.solved == each.rollouts]
        return sorted(prompts, key=lambda each: -each.rollouts)

    def _score(self, result: Result) -> float | None:
        # A source of a mixture may lack the reward.
        part = result.components.get(self.reward) if self.reward else None
        return (part or result).score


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
