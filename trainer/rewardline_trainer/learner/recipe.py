"""An algorithm's parts, built and checked against each other before any model loads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rewardline import ConfigError
from rewardline.internal.plugins import Plugin
from rewardline.internal.validation import within
from rewardline_trainer.advantages import Estimator, create_advantage
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.losses import Loss, create_loss


@dataclass(frozen=True)
class Recipe:
    """The loss and the estimator, and what must be computed for them."""

    loss: Loss
    estimator: Estimator
    needs_critic: bool
    needs_reference: bool
    needs_entropy: bool
    skips_zero_advantage: bool
    standardises_scores: bool
    """The estimator divides by a group's spread, which would cancel the coefficient of a KL penalty."""


def load_plugins(paths: list[Path]) -> None:
    for index, path in enumerate(paths):
        with within(f"plugins[{index}]"):
            Plugin.parse(path).load()


def build_recipe(config: TrainConfig) -> Recipe:
    algorithm = config.algorithm
    with within("algorithm.loss"):
        settings: dict[str, Any] = {
            "aggregation": algorithm.aggregation,
            "max_length": config.max_sampled_tokens,
        }
        loss = create_loss(algorithm.loss.type, **settings | (algorithm.loss.model_extra or {}))
    with within("algorithm.advantage"):
        estimator = create_advantage(algorithm.advantage.type, **algorithm.advantage.model_extra or {})
    _check(config, estimator)
    if config.teachers and "advantages" not in loss.inputs:
        raise ConfigError(
            f"acts through the advantages, which {algorithm.loss.type} does not read", "teacher"
        )
    kl, critic = algorithm.kl, "values" in estimator.inputs
    other_gradients = (
        critic or (kl and kl.place == "loss") or (algorithm.entropy and algorithm.entropy.coefficient)
    )
    return Recipe(
        loss,
        estimator,
        needs_critic=critic,
        needs_reference="ref_logprob" in loss.inputs or bool(kl and kl.against == "reference"),
        needs_entropy="entropy" in loss.inputs or algorithm.entropy is not None,
        skips_zero_advantage=loss.needs_advantage and not other_gradients,
        standardises_scores=algorithm.advantage.type in ("grpo", "turn_grpo"),
    )


def _check(config: TrainConfig, estimator: Estimator) -> None:
    algorithm, kl, name = config.algorithm, config.algorithm.kl, config.algorithm.advantage.type
    has_rewards = any(map(config.is_scored, config.train_sources))
    if config.group_size < 2 and has_rewards and ("groups" in estimator.inputs or algorithm.dynamic_sampling):
        who = name if "groups" in estimator.inputs else "dynamic sampling"
        raise ConfigError(f"must be at least 2: {who} compares the completions of one prompt", "group_size")
    if algorithm.minibatches > config.prompts_per_step:
        raise ConfigError(
            "cannot be above prompts_per_step: a minibatch holds whole groups", "algorithm.minibatches"
        )
    if algorithm.value and "values" not in estimator.inputs:
        raise ConfigError(f"{name} uses no critic; choose gae, or remove this", "algorithm.value")
    if kl and kl.place == "reward" and not {"rewards", "scores"} & {*estimator.inputs}:
        raise ConfigError(f"{name} would not see a penalty in the reward; use `place: loss`", "algorithm.kl")
    if kl and kl.against == "sampling" and algorithm.epochs * algorithm.minibatches == 1:
        raise ConfigError(
            "with one update a step the policy is the sampling policy; set this to null", "algorithm.kl"
        )
