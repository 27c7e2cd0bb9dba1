"""Atropos: importing this module registers `Reward` as `rewardline`."""

from collections.abc import Mapping, Sequence
from typing import Any

from atroposlib.envs.reward_fns import RewardFunction, registry

from rewardline.data.records import Record
from rewardline.integrations._samples import context, plain, rows, sample, split_conversation
from rewardline.integrations._scorer import Rewards, RunScorer, abort_on_error

__all__ = ["Reward"]

_FIELDS = ("finish_reason", "reasoning_opened", "num_tokens", "token_ids")


class Reward(RewardFunction):  # type: ignore[misc]
    """The weighted sum of `rewards`. `group=True` promises that each call holds one whole group."""

    def __init__(
        self,
        rewards: Rewards = None,
        *,
        weight: float = 1.0,
        name: str | None = None,
        group: bool = False,
        **options: Any,
    ) -> None:
        self._scorer, self._group = RunScorer(rewards, options), group
        super().__init__(weight=weight, name=name or self._scorer.name)

    def __call__(self, completions: Sequence[Any], **columns: Any) -> list[float]:
        """Weighted scores. The base class would answer a failure with zeros."""
        scores = self._score(completions, columns)
        weighted = [score * self.weight for score in scores]
        self.log_metrics(scores, weighted)
        return weighted

    def compute(self, completions: Sequence[Any], **columns: Any) -> list[float]:
        """Unweighted scores. `combined` calls this, and would count an `Exception` as 0."""
        with abort_on_error():
            return self._score(completions, columns)

    def _score(self, completions: Sequence[Any], columns: Record) -> list[Any]:
        step, prompt = columns.pop("step", None), columns.pop("prompt", None)
        columns.pop("config", None)  # the environment's, which may hold keys
        samples = [
            _sample(completion, row.pop("prompts", prompt), row)
            for completion, row in zip(completions, rows(columns, len(completions)), strict=True)
        ]
        return [scored.score for scored in self._scorer.score(samples, context(step), self._group)]


def _sample(completion: Any, prompt: Any, row: Record) -> Record:
    completion = plain(completion, "completion")
    if isinstance(completion, Mapping):  # a message, or a chat API's choice
        row.setdefault("finish_reason", completion.get("finish_reason"))
        completion = [completion.get("message", completion)]
    if isinstance(completion, list):
        # Only the caller knows whether a user's message is the environment's, or still part of the prompt.
        if isinstance(prompt, list) and prompt and completion[: len(prompt)] == plain(prompt, "prompt"):
            before, completion = prompt, completion[len(prompt) :]
        else:
            before, completion = split_conversation(completion)
        prompt = before or prompt
    fields = {name: row.pop(name, None) for name in _FIELDS}
    return sample(completion, row, prompt=prompt, **fields)


registry.register(Reward, name="rewardline")
