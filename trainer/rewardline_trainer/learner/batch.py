"""A step's scored rollouts as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rewardline_trainer.rollout.rollouts import Rollout, flatten


@dataclass
class Batch:
    """Tensors are [rollouts, sampled tokens], on the CPU, and 0 on padding.

    A rollout with a `null` score has no row, and a token that the policy did not sample has no column.
    """

    rollouts: list[Rollout]
    groups: list[int]
    """For each row, which of the step's `group_count` groups it is from."""
    group_count: int
    mask: Tensor
    sampled_logprob: Tensor
    """The generator's log-probabilities, each under the weights that sampled its token."""
    advantages: Tensor
    old_logprob: Tensor | None = None
    """The trainer's log-probabilities before the step's first update. A lone update fills them in itself."""
    ref_logprob: Tensor | None = None
    teacher_logprob: Tensor | None = None
    teacher_weights: Tensor | None = None
    """[rollouts], and 0 for a row that has no teacher."""
    old_value: Tensor | None = None
    value_targets: Tensor | None = None
    counted: list[int] = field(default_factory=list)
    """The rows that count in the loss."""
    trained: set[int] = field(default_factory=set)
    """The counted rows that can have a gradient, and so need a pass."""

    @classmethod
    def of(cls, groups: Sequence[Sequence[Rollout]]) -> Self:
        scored = [[rollout for rollout in group if rollout.result.score is not None] for group in groups]
        rollouts = flatten(scored)
        indices = [index for index, group in enumerate(scored) for _ in group]
        logprobs = [torch.tensor(rollout.episode.logprobs) for rollout in rollouts]
        sampled = pad_sequence(logprobs, batch_first=True) if rollouts else torch.zeros(0, 0)
        mask = torch.arange(sampled.shape[1]) < torch.tensor(list(map(len, logprobs)))[:, None]
        return cls(rollouts, indices, len(groups), mask, sampled, advantages=torch.zeros_like(sampled))

    def tokens(self, rows: Sequence[int]) -> int:
        return int(self.mask[list(rows)].sum())
