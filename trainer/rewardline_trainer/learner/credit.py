"""Turn the service's results into advantages."""

import torch
from torch import Tensor

from rewardline import RewardlineError
from rewardline_trainer.advantages import dr_grpo
from rewardline_trainer.learner.batch import Batch
from rewardline_trainer.learner.recipe import Recipe
from rewardline_trainer.rollout.rollouts import Rollout


def assign_advantages(batch: Batch, recipe: Recipe, kl_penalty: Tensor | None) -> None:
    """Set the batch's `advantages`, and its `value_targets` if there is a critic."""
    rewards, turns = _rewards_and_turns(batch)
    groups = torch.tensor(batch.groups)
    penalty = torch.zeros_like(rewards) if kl_penalty is None else kl_penalty.double() * batch.mask
    if not recipe.standardises_scores:
        rewards = rewards - penalty
    inputs = {
        "rewards": rewards,
        "scores": rewards.sum(1),
        "groups": groups,
        "turns": turns,
        "action_mask": batch.mask,
        **_components(batch.rollouts),
    }
    if batch.old_value is None:
        advantages = recipe.estimator(**inputs)
    else:
        output = recipe.estimator(**inputs, values=batch.old_value.double())
        if not isinstance(output, tuple):
            raise RewardlineError(
                "an estimator that reads `values` must return advantages and the critic's targets"
            )
        advantages, batch.value_targets = output[0], output[1].float()
    if advantages.ndim == 1:
        advantages = advantages[:, None]
    if recipe.standardises_scores and kl_penalty is not None:
        advantages = advantages - dr_grpo(penalty.sum(1), groups)[:, None]
    batch.advantages = advantages.float() * batch.mask


def _rewards_and_turns(batch: Batch) -> tuple[Tensor, Tensor]:
    """Each turn's credit on its last sampled token, and each token's turn."""
    rewards = torch.zeros(batch.mask.shape, dtype=torch.float64)
    turns = torch.zeros(batch.mask.shape, dtype=torch.long)
    for row, rollout in enumerate(batch.rollouts):
        lengths, result = torch.tensor(rollout.episode.turn_lengths), rollout.result
        ends = lengths.cumsum(0) - 1
        turns[row, : ends[-1] + 1] = torch.repeat_interleave(lengths)
        assert result.score is not None
        if result.turns and len(result.turns) == len(ends) and len(rollout.episode.sequences) == 1:
            rewards[row, ends] = torch.tensor(result.turns, dtype=torch.float64)
        else:
            rewards[row, ends[-1]] = result.score
    return rewards, turns


def _components(rollouts: list[Rollout]) -> dict[str, Tensor]:
    """One column for each reward. The sources of a mixture may have different ones."""
    rows = [
        {(name, part.weight): part.counted_score for name, part in rollout.result.components.items()}
        for rollout in rollouts
    ]
    # With only a teacher there are no rewards, and an estimator still needs a column.
    columns = list(dict.fromkeys(column for row in rows for column in row)) or [("", 0.0)]
    scores = [[torch.nan if row.get(column) is None else row[column] for column in columns] for row in rows]
    return {
        "components": torch.tensor(scores, dtype=torch.float64),
        "weights": torch.tensor([weight for _, weight in columns], dtype=torch.float64),
    }
