"""Reduce per-token values to one number, with the denominators of a whole optimiser step."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import torch
from torch import Tensor

Aggregation = Literal["token_mean", "sequence_mean", "constant_length"]
AGGREGATIONS = get_args(Aggregation)


@dataclass(frozen=True)
class StepSize:
    """What a whole optimiser step trains on, however it is split into micro-batches."""

    tokens: int
    completions: int

    @classmethod
    def of(cls, mask: Tensor) -> Self:
        return cls(int(mask.sum()), int(mask.any(-1).sum()))


def aggregate(
    values: Tensor, mask: Tensor, how: Aggregation, size: StepSize, max_length: int | None = None
) -> Tensor:
    sums = torch.where(mask, values, 0).sum(-1)
    if how == "token_mean":
        return sums.sum() / max(size.tokens, 1)
    lengths = mask.sum(-1).clamp(min=1) if how == "sequence_mean" else (max_length or 1)
    return (sums / lengths).sum() / max(size.completions, 1)
