"""Policy losses. Each is a per-token function of [completions, tokens] tensors.

A loss names its inputs as parameters without defaults, and its settings as parameters with them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, overload

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from rewardline.errors import ConfigError
from rewardline.internal.registry import Registry, derive_name, unknown
from rewardline_trainer.algorithm.aggregation import AGGREGATIONS, Aggregation, StepSize, aggregate
from rewardline_trainer.algorithm.formula import Formula

__all__ = ["Loss", "StepSize", "create_loss", "loss"]

PerToken = tuple[Tensor, dict[str, Tensor]]
F = TypeVar("F", bound=Callable[..., Tensor | PerToken])

_INPUTS = ("logprob", "old_logprob", "sampled_logprob", "ref_logprob", "entropy", "advantages", "action_mask")
_BACKENDS: dict[str, dict[str, str]] = {
    "rewardline": {},
    "verl": {
        "logprob": "log_prob",
        "old_logprob": "old_log_probs",
        "sampled_logprob": "rollout_log_probs",
        "ref_logprob": "ref_log_prob",
        "action_mask": "response_mask",
    },
}


@dataclass(frozen=True)
class _Entry:
    formula: Formula
    aggregation: Aggregation
    needs_advantage: bool


_LOSSES: Registry[_Entry] = Registry("loss")


@overload
def loss(function: F, /) -> F: ...
@overload
def loss(
    *, name: str = ..., aggregation: Aggregation = ..., needs_advantage: bool = ...
) -> Callable[[F], F]: ...
def loss(
    function: Any = None,
    /,
    *,
    name: str = "",
    aggregation: Aggregation = "token_mean",
    needs_advantage: bool = False,
) -> Any:
    """Register a function that returns each token's loss, or that and a dict of per-token metrics.

    Args:
        aggregation: Its default aggregation.
        needs_advantage: It has no gradient where the advantage is zero, so such completions may be skipped.
    """

    def register(function: F) -> F:
        entry = _Entry(Formula.of(function, _INPUTS), aggregation, needs_advantage)
        _LOSSES.add(name or derive_name(function.__name__, "loss"), entry)
        return function

    return register if function is None else register(function)


@dataclass(frozen=True)
class Loss:
    """A per-token loss with its settings and its aggregation."""

    _formula: Formula
    _names: Mapping[str, str]
    aggregation: Aggregation
    needs_advantage: bool
    max_length: int | None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The tensors that a call needs, in the backend's names."""
        return tuple(
            self._names.get(name, name) for name in dict.fromkeys((*self._formula.inputs, "action_mask"))
        )

    @property
    def defaults(self) -> dict[str, Any]:
        return self._formula.defaults

    def __call__(
        self, *, step_size: StepSize | None = None, token_weights: Tensor | None = None, **tensors: Any
    ) -> tuple[Tensor, dict[str, float]]:
        """This batch's share of the step's loss and metrics; without `step_size` it is the whole step."""
        if missing := [name for name in self.inputs if name not in tensors]:
            raise TypeError(f"this loss needs {', '.join(missing)}")
        mask = tensors[self._names.get("action_mask", "action_mask")].bool()
        size = step_size or StepSize.of(mask)
        given = {name: tensors[self._names.get(name, name)] for name in self._formula.inputs}
        # Padding may hold anything, and a NaN there would reach the gradient through any later mask.
        masked = {
            name: torch.where(mask, each[:, None] if each.ndim == 1 else each, 0)
            for name, each in given.items()
        }
        output = self._formula(masked)
        per_token, metrics = output if isinstance(output, tuple) else (output, {})
        if token_weights is not None:
            per_token = per_token * torch.where(mask, token_weights.detach(), 0)
        means = {
            name: float(aggregate(each.detach(), mask, "token_mean", size)) for name, each in metrics.items()
        }
        return aggregate(per_token, mask, self.aggregation, size, self.max_length), means


def create_loss(
    name: str,
    /,
    *,
    backend: Literal["rewardline", "verl"] = "rewardline",
    aggregation: Aggregation | None = None,
    max_length: int | None = None,
    **settings: Any,
) -> Loss:
    """`backend` says whose tensor names a call uses. `max_length` is for `constant_length` aggregation."""
    entry = _LOSSES[name]
    aggregation = aggregation or entry.aggregation
    for kind, value, known in (("backend", backend, _BACKENDS), ("aggregation", aggregation, AGGREGATIONS)):
        if value not in known:
            raise ConfigError(unknown(kind, value, known))
    if aggregation == "constant_length" and not max_length:
        raise ConfigError("constant_length needs max_length: a batch's own width would vary")
    return Loss(
        entry.formula.configure(settings), _BACKENDS[backend], aggregation, entry.needs_advantage, max_length
    )


def _ratio(logprob: Tensor, old_logprob: Tensor) -> Tensor:
    return (logprob - old_logprob).clamp(-20, 20).exp()


def _clipped(ratio: Tensor, advantages: Tensor, low: float, high: float) -> PerToken:
    plain, clipped = -advantages * ratio, -advantages * ratio.clamp(1 - low, 1 + high)
    return torch.maximum(plain, clipped), {"clip_fraction": clipped > plain}


@loss(needs_advantage=True)
def pg(logprob: Tensor, advantages: Tensor) -> Tensor:
    """The policy gradient, REINFORCE."""
    return -advantages * logprob


@loss(needs_advantage=True)
def ppo(
    logprob: Tensor,
    old_logprob: Tensor,
    advantages: Tensor,
    clip_low: NonNegativeFloat = 0.2,
    clip_high: NonNegativeFloat = 0.2,
    dual_clip: Annotated[float | None, Field(gt=1)] = None,
) -> PerToken:
    """The clipped surrogate (arXiv 1707.06347), optionally bounded for negative advantages (1912.09729)."""
    per_token, metrics = _clipped(_ratio(logprob, old_logprob), advantages, clip_low, clip_high)
    if dual_clip:
        per_token = torch.where(advantages < 0, torch.minimum(per_token, -dual_clip * advantages), per_token)
    return per_token, metrics


@loss(aggregation="sequence_mean", needs_advantage=True)
def gspo(
    logprob: Tensor,
    old_logprob: Tensor,
    advantages: Tensor,
    action_mask: Tensor,
    clip_low: NonNegativeFloat = 3e-4,
    clip_high: NonNegativeFloat = 4e-4,
) -> PerToken:
    """Clips the geometric mean of a completion's ratios (arXiv 2507.18071), in its token form."""
    mean = (logprob - old_logprob).sum(-1, keepdim=True) / action_mask.sum(-1, keepdim=True).clamp(min=1)
    ratio = (mean.detach().clamp(max=20) + (logprob - logprob.detach())).exp()
    return _clipped(ratio, advantages, clip_low, clip_high)


@loss(needs_advantage=True)
def cispo(
    logprob: Tensor,
    old_logprob: Tensor,
    advantages: Tensor,
    min_ratio: Annotated[float, Field(ge=0, le=1)] = 0.0,
    max_ratio: Annotated[float, Field(ge=1)] = 5.0,
) -> PerToken:
    """Clips the importance weight, so that every token keeps a gradient (arXiv 2506.13585)."""
    ratio = _ratio(logprob, old_logprob).detach()
    weight = ratio.clamp(min_ratio, max_ratio)
    return -weight * advantages * logprob, {"clip_fraction": weight != ratio}


@loss(aggregation="sequence_mean", needs_advantage=True)
def sapo(
    logprob: Tensor,
    old_logprob: Tensor,
    advantages: Tensor,
    tau_positive: PositiveFloat = 1.0,
    tau_negative: PositiveFloat = 1.05,
) -> Tensor:
    """A smooth gate in place of the clip (arXiv 2511.20347)."""
    tau = torch.full_like(logprob, tau_negative).masked_fill(advantages > 0, tau_positive)
    return -advantages * 4 / tau * torch.sigmoid(tau * (_ratio(logprob, old_logprob) - 1))


@loss(needs_advantage=True)
def opmd(logprob: Tensor, advantages: Tensor, tau: NonNegativeFloat = 1.0) -> Tensor:
    """Online policy mirror descent (arXiv 2505.17826). Its advantage is `dr_grpo`'s."""
    return -advantages * logprob / (1 + tau)
