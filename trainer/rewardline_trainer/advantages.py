"""Advantage estimators. Each sees all of a step's completions, except those with a `null` score.

An estimator names its inputs as parameters without defaults, and its settings as parameters with them:

    rewards      [completions, tokens]   each turn's credit on its last token, minus any per-token KL penalty
    scores       [completions]           the sum of `rewards`
    groups       [completions]           equal for the completions of one prompt
    components   [completions, rewards]  the service's unweighted scores, NaN where there is none
    weights      [rewards]
    values       [completions, tokens]   the critic's; asking for them is what creates a critic
    turns        [completions, tokens]   the turn that each token is in, from 0
    action_mask  [completions, tokens]   a masked token counts as absent

It returns one advantage for each completion or each token; with a critic, also the critic's targets.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import pad

from rewardline.internal.registry import Registry, derive_name
from rewardline_trainer.algorithm.formula import Formula

__all__ = ["Estimator", "advantage", "create_advantage"]

F = TypeVar("F", bound=Callable[..., Tensor | tuple[Tensor, Tensor]])
Discount = Annotated[float, Field(ge=0, le=1)]

_INPUTS = ("rewards", "scores", "groups", "components", "weights", "values", "turns", "action_mask")
_ESTIMATORS: Registry[Formula] = Registry("advantage")


def advantage(function: F) -> F:
    """Register an estimator under its function's name."""
    _ESTIMATORS.add(derive_name(function.__name__, "advantage"), Formula.of(function, _INPUTS))
    return function


@dataclass(frozen=True)
class Estimator:
    _formula: Formula

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._formula.inputs

    @property
    def defaults(self) -> dict[str, Any]:
        return self._formula.defaults

    def __call__(self, **tensors: Tensor) -> Any:
        return self._formula(tensors)


def create_advantage(name: str, /, **settings: Any) -> Estimator:
    return Estimator(_ESTIMATORS[name].configure(settings))


def _by_group(function: Callable[[Tensor], Tensor], scores: Tensor, groups: Tensor) -> Tensor:
    """`function` on each group's known scores. Equal scores get exactly 0, with no rounding error."""
    result = torch.zeros_like(scores)
    for group in groups.unique():
        members = (groups == group) & ~scores.isnan()
        if len(scores[members].unique()) > 1:
            result[members] = function(scores[members])
    return result


def _whiten(values: Tensor, mask: Tensor) -> Tensor:
    known = values[mask.bool()]
    if len(known.unique()) < 2:
        return torch.zeros_like(values)
    return torch.where(mask.bool(), (values - known.mean()) / (known.var() + 1e-8).sqrt(), 0)


def _discount(values: Tensor, mask: Tensor, factor: float) -> Tensor:
    """The discounted sum from each token to the end, skipping masked tokens."""
    result, mask = torch.zeros_like(values), mask.bool()
    following = values.new_zeros(len(values))
    for at in reversed(range(values.shape[1])):
        following = torch.where(mask[:, at], values[:, at] + factor * following, following)
        result[:, at] = following
    return torch.where(mask, result, 0)


def _next_values(values: Tensor, mask: Tensor) -> Tensor:
    """For each token, the value of the next unmasked token, or 0 if there is none."""
    width = values.shape[1]
    places = torch.where(mask.bool(), torch.arange(width, device=values.device), width)
    nearest = pad(places, (0, 1), value=width).flip(1).cummin(1).values.flip(1)
    return pad(values, (0, 1)).gather(1, nearest[:, 1:])


@advantage
def returns(rewards: Tensor, action_mask: Tensor, gamma: Discount = 1.0) -> Tensor:
    """The discounted reward to go."""
    return _discount(rewards, action_mask, gamma)


@advantage
def gae(
    rewards: Tensor,
    values: Tensor,
    action_mask: Tensor,
    gamma: Discount = 1.0,
    lam: Discount = 1.0,
    whiten: bool = True,
) -> tuple[Tensor, Tensor]:
    """Generalised advantage estimation (arXiv 1506.02438). The value after a completion's end is 0."""
    values = torch.where(action_mask.bool(), values, 0)
    errors = rewards + gamma * _next_values(values, action_mask) - values
    advantages = _discount(errors, action_mask, gamma * lam)
    targets = advantages + values
    return (_whiten(advantages, action_mask) if whiten else advantages), targets


@advantage
def grpo(scores: Tensor, groups: Tensor, epsilon: PositiveFloat = 1e-6) -> Tensor:
    """Scores standardised within their group (arXiv 2402.03300)."""
    return _by_group(lambda group: (group - group.mean()) / (group.std() + epsilon), scores, groups)


@advantage
def turn_grpo(
    rewards: Tensor,
    turns: Tensor,
    groups: Tensor,
    action_mask: Tensor,
    gamma: Discount = 1.0,
    epsilon: PositiveFloat = 1e-6,
) -> Tensor:
    """Each turn's return, discounted by turn and standardised over all the turns of its group (arXiv 2507.11948)."""
    mask = action_mask.bool()
    turns = torch.where(mask, turns, 0)
    blank = rewards.new_zeros(len(rewards), int(turns.max()) + 1)
    taken = blank.scatter_add(1, turns, mask.to(rewards.dtype)) > 0
    turn_returns = _discount(blank.scatter_add(1, turns, torch.where(mask, rewards, 0)), taken, gamma)
    turn_groups = groups[:, None].expand_as(taken)
    by_turn = blank.masked_scatter(taken, grpo(turn_returns[taken], turn_groups[taken], epsilon))
    return torch.where(mask, by_turn.gather(1, turns), 0)


@advantage
def dr_grpo(scores: Tensor, groups: Tensor) -> Tensor:
    """Each score minus its group's mean (arXiv 2503.20783)."""
    return _by_group(lambda group: group - group.mean(), scores, groups)


@advantage
def rloo(scores: Tensor, groups: Tensor) -> Tensor:
    """Each score minus the mean of the other scores in its group (arXiv 2402.14740)."""
    return _by_group(lambda group: (group - group.mean()) * len(group) / (len(group) - 1), scores, groups)


@advantage
def reinforce_pp(rewards: Tensor, action_mask: Tensor, gamma: Discount = 1.0) -> Tensor:
    """The reward to go, whitened over the step's tokens (arXiv 2501.03262)."""
    return _whiten(returns(rewards, action_mask, gamma), action_mask)


@advantage
def gdpo(components: Tensor, weights: Tensor, groups: Tensor, epsilon: PositiveFloat = 1e-6) -> Tensor:
    """Each reward standardised in its group, then their weighted sum whitened (arXiv 2601.05242)."""
    total = torch.stack([grpo(column, groups, epsilon) for column in components.T], dim=1) @ weights
    return total / (total.std() + epsilon) if total.any() else total  # its mean is 0 already
