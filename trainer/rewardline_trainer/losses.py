"""Policy losses. Each is a per-token function of [completions, tokens] tensors.

A loss names its inputs as parameters without defaults, and its settings as parameters with them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from rewardline._registry import Registry, derive_name
from rewardline_trainer._formula import Formula

__all__ = ["Loss", "StepSize", "create_loss", "loss"]

Aggregation = Literal["token_mean", "sequence_mean"]
PerToken = tuple[Tensor, dict[str, Tensor]]
F = TypeVar("F", bound=Callable[..., Tensor | PerToken])

_INPUTS = ("logprob", "old_logprob", "advantages", "action_mask")
_LOSSES: Registry[Formula] = Registry("loss")


def loss(function: F) -> F:
    """Register a function that returns each token's loss, or that and a dict of per-token metrics."""
    _LOSSES.add(derive_name(function.__name__, "loss"), Formula.of(function, _INPUTS))
    return function


@dataclass(frozen=True)
class StepSize:
    """What a whole optimiser step trains on, however it is split into micro-batches."""

    tokens: int
    completions: int


@dataclass(frozen=True)
class Loss:
    """A per-token loss with its settings and its aggregation."""

    _formula: Formula
    aggregation: Aggregation

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self._formula.inputs, "action_mask")))

    def __call__(
        self, *, step_size: StepSize | None = None, **tensors: Tensor
    ) -> tuple[Tensor, dict[str, float]]:
        """This batch's share of the step's loss and metrics; without `step_size` it is the whole step."""
        mask = tensors["action_mask"].bool()
        size = step_size or StepSize(int(mask.sum()), int(mask.any(-1).sum()))
        # Padding may hold anything, and a NaN there would reach the gradient through any later mask.
        inputs = {
            name: torch.where(mask, tensor[:, None] if tensor.ndim == 1 else tensor, 0)
            for name, tensor in tensors.items()
            if name in self._formula.inputs
        }
        output = self._formula(inputs)
        per_token, metrics = output if isinstance(output, tuple) else (output, {})
        sums = torch.where(mask, per_token, 0).sum(-1)
        if self.aggregation == "token_mean":
            total = sums.sum() / max(size.tokens, 1)
        else:
            total = (sums / mask.sum(-1).clamp(min=1)).sum() / max(size.completions, 1)
        return total, {
            name: float(torch.where(mask, value.detach(), 0).sum()) / max(size.tokens, 1)
            for name, value in metrics.items()
        }


def create_loss(name: str, *, aggregation: Aggregation = "token_mean", **settings: Any) -> Loss:
    return Loss(_LOSSES[name].configure(settings), aggregation)


@loss
def ppo(
    logprob: Tensor,
    old_logprob: Tensor,
    advantages: Tensor,
    clip_low: NonNegativeFloat = 0.2,
    clip_high: NonNegativeFloat = 0.2,
) -> PerToken:
    """The clipped surrogate (arXiv 1707.06347)."""
    ratio = (logprob - old_logprob).clamp(-20, 20).exp()
    plain, clipped = -advantages * ratio, -advantages * ratio.clamp(1 - clip_low, 1 + clip_high)
    return torch.maximum(plain, clipped), {"clip_fraction": clipped > plain}
