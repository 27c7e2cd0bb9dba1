"""Update the weights on a batch of rollouts."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from rewardline import RewardlineError
from rewardline_trainer.algorithm import terms
from rewardline_trainer.algorithm.aggregation import StepSize
from rewardline_trainer.algorithm.presets import ValueConfig
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import full_tensor
from rewardline_trainer.learner.batch import Batch
from rewardline_trainer.learner.credit import assign_advantages
from rewardline_trainer.learner.objective import Objective
from rewardline_trainer.learner.passes import logprobs_and_values, micro_batches
from rewardline_trainer.learner.recipe import Recipe
from rewardline_trainer.learner.teacher import Teacher
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout.rollouts import Metrics, Rollout


class Learner:
    def __init__(
        self,
        policy: Policy,
        reference: Policy | None,
        recipe: Recipe,
        config: TrainConfig,
        teachers: Mapping[str, Teacher] | None = None,
    ) -> None:
        """With an adapter there is no `reference`: it is the policy with the adapter off."""
        self.policy, self._reference, self._recipe, self._config = policy, reference, recipe, config
        self._teachers = teachers or {}
        algorithm = self._algorithm = config.algorithm
        self._value = algorithm.value or ValueConfig()
        self._objective = Objective(algorithm, recipe.loss, algorithm.kl.coefficient if algorithm.kl else 0.0)
        self.weights = {name: weight for name, weight in policy.named_parameters() if weight.requires_grad}
        self.optimizer_steps = 0
        """Optimiser steps taken since this process started."""
        rates = {policy.model: config.learning_rate, policy.value_head: self._value.learning_rate}
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in part.parameters() if weight.requires_grad], "peak": rate}
            for part, rate in rates.items()
            if part
        ]
        self._optimizer = torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)

    def estimate_advantages(self, groups: Sequence[Sequence[Rollout]]) -> Batch:
        """The batch to train on. No pass is made that the algorithm does not need."""
        recipe, algorithm, batch = self._recipe, self._algorithm, Batch.of(groups)
        rows = range(len(batch.rollouts))
        if not rows:
            return batch
        kl_in_reward = algorithm.kl is not None and algorithm.kl.place == "reward"
        needs_outputs_first = recipe.needs_critic or kl_in_reward
        if needs_outputs_first:
            self._precompute(batch, rows, with_policy=True)
        assign_advantages(batch, recipe, self._kl_penalty(batch) if kl_in_reward else None)

        cut_off = [rollout.sample.finish_reason == "length" for rollout in batch.rollouts]
        batch.counted = [row for row in rows if not (algorithm.mask_truncated and cut_off[row])]
        taught = self._ask_teachers(batch)
        trained = [
            row
            for row in batch.counted
            if not recipe.skips_zero_advantage or row in taught or batch.advantages[row].any()
        ]
        batch.trained = set(trained)
        if not needs_outputs_first:
            self._precompute(batch, trained, with_policy=algorithm.epochs * algorithm.minibatches > 1)
        return batch

    def update(self, batch: Batch, step: int) -> Metrics:
        """Take an optimiser step on each minibatch of each epoch. `step` counts the training steps before this one."""
        metrics: Metrics = {"loss": 0.0, "logprob_gap": None} | self._follow_schedules(step)
        if not batch.trained:
            return metrics
        shuffle = random.Random(f"{self._config.seed}/update/{step}")
        torch.manual_seed(shuffle.getrandbits(48))  # for users' own losses; a resumed run draws the same
        metrics |= self._rescale_critic(batch)

        epochs = [
            [
                self.backward(batch, rows) | {"grad_norm": self._step()}
                for rows in self._minibatches(batch, shuffle)
            ]
            for _ in range(self._algorithm.epochs)
        ]
        updates = list(chain.from_iterable(epochs))
        metrics |= {name: fmean(update[name] for update in updates) for name in updates[0]}
        if kl := self._algorithm.kl:
            metrics["kl"] = measured = fmean(update["kl"] for update in epochs[-1])
            self._objective.kl_coefficient = terms.adapt(self._objective.kl_coefficient, measured, kl)
        assert batch.old_logprob is not None
        trained = sorted(batch.trained)
        gaps = (batch.old_logprob - batch.sampled_logprob)[trained].abs()
        if batch.teacher_weights is not None and batch.teacher_logprob is not None:
            taught = batch.teacher_weights.nonzero()[:, 0].tolist()
            metrics["teacher_kl"] = float(
                (batch.old_logprob - batch.teacher_logprob)[taught].sum()
            ) / batch.tokens(taught)
        return metrics | {"logprob_gap": float(gaps.sum()) / batch.tokens(trained)}

    def backward(self, batch: Batch, rows: list[int]) -> dict[str, float]:
        """Accumulate the gradient of one optimiser step's loss, and give that step's metrics."""
        size, ranks = StepSize.of(batch.mask[rows]), self.policy.ranks
        trained = [row for row in rows if row in batch.trained]
        # The loss is divided by all the counted tokens. A metric is known only for those that had a pass.
        metric_scale = size.tokens / max(batch.tokens(trained), 1)
        is_first_pass = batch.old_logprob is None
        if batch.old_logprob is None:  # this pass fills it in
            batch.old_logprob = torch.zeros(batch.mask.shape)
        shares: list[dict[str, float]] = []
        for members, outputs in micro_batches(
            self.policy, batch, trained, self._config, self._recipe.needs_entropy
        ):
            if not members:  # an empty micro-batch: this rank must still join the gradient reduction
                torch.cat([each for each in outputs if each is not None]).sum().backward()
                continue
            if is_first_pass:
                batch.old_logprob[members, : outputs.logprob.shape[1]] = outputs.logprob.detach().cpu()
            loss, policy_loss, per_token = self._objective(batch, members, outputs, size)
            (loss * ranks.size).backward()  # FSDP averages over ranks, and `size` is already the whole step's
            scaled = {name: value * metric_scale for name, value in per_token.items()}
            shares.append({"loss": loss.item(), "policy_loss": policy_loss} | scaled)
        if is_first_pass:
            ranks.sum_(batch.old_logprob)
        totals: dict[str, float] = defaultdict(float)
        for share in chain.from_iterable(ranks.gather(lambda: shares)):
            for name, value in share.items():
                totals[name] += value
        return totals

    def _precompute(self, batch: Batch, rows: Sequence[int], with_policy: bool) -> None:
        if with_policy:
            batch.old_logprob, batch.old_value = logprobs_and_values(self.policy, batch, rows, self._config)
        if self._recipe.needs_reference:
            with self.policy.adapter.off() if self.policy.adapter else nullcontext():
                batch.ref_logprob, _ = logprobs_and_values(
                    self._reference or self.policy, batch, rows, self._config
                )

    def _ask_teachers(self, batch: Batch) -> set[int]:
        """Fill in the teachers' log-probabilities and weights, and return the rows that have a teacher."""
        if not self._teachers:
            return set()
        weights, rows_by_teacher = torch.zeros(len(batch.rollouts)), defaultdict(list)
        for row in batch.counted:
            if teacher := batch.rollouts[row].prompt.source.teacher:
                weights[row] = teacher.weight
                rows_by_teacher[teacher.key].append(row)
        if rows_by_teacher:
            logprobs = [self._teachers[key].logprobs(batch, rows) for key, rows in rows_by_teacher.items()]
            batch.teacher_logprob, batch.teacher_weights = torch.stack(logprobs).sum(0), weights
        return set(chain.from_iterable(rows_by_teacher.values()))

    def _kl_penalty(self, batch: Batch) -> Tensor:
        assert batch.old_logprob is not None
        kl = self._objective.kl(batch.old_logprob, batch.old_logprob, batch.ref_logprob)
        return self._objective.kl_coefficient * kl

    def _rescale_critic(self, batch: Batch) -> Metrics:
        if not (head := self.policy.value_head):
            return {}
        assert batch.old_value is not None and batch.value_targets is not None
        values, targets = batch.old_value[batch.mask], batch.value_targets[batch.mask]
        if self._value.cap is None:
            self.policy.use_shards()
            head.rescale(targets)
        self._objective.value_scale = head.scale
        return {"explained_variance": terms.explained_variance(values, targets)}

    def _minibatches(self, batch: Batch, shuffle: random.Random) -> Iterator[list[int]]:
        """Split the rows into minibatches of whole groups. One that could have no gradient is left out."""
        count = self._algorithm.minibatches
        order = shuffle.sample(range(batch.group_count), batch.group_count)
        for start in range(count):
            groups = set(order[start::count])
            rows = [row for row in batch.counted if batch.groups[row] in groups]
            if batch.trained.intersection(rows):
                yield rows

    def _step(self) -> float:
        norm = full_tensor(torch.nn.utils.clip_grad_norm_(self.weights.values(), self._config.max_grad_norm))
        if not norm.isfinite():
            raise RewardlineError("the gradient is not finite, so it was not applied")
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.optimizer_steps += 1
        return float(norm)

    def _follow_schedules(self, step: int) -> Metrics:
        steps, objective = self._config.steps, self._objective
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * self._config.schedule.factor(step, steps)
        metrics: Metrics = {"learning_rate": self._optimizer.param_groups[0]["lr"]}
        if entropy := self._algorithm.entropy:
            objective.entropy_coefficient = entropy.coefficient * entropy.schedule.factor(step, steps)
            metrics["entropy_coefficient"] = objective.entropy_coefficient
        if self._algorithm.kl:
            metrics["kl_coefficient"] = objective.kl_coefficient
        return metrics

    def state(self) -> dict[str, Tensor]:
        """The tensors, perhaps sharded, that a checkpoint holds besides the model. Schedules follow from the step."""
        state = {
            name: weight.detach() for name, weight in self.weights.items() if name.startswith("value_head.")
        }
        for name, weight in self.weights.items():
            moments = self._optimizer.state.get(weight, {})
            if "exp_avg_sq" in moments:  # running out of memory in the first step can leave it incomplete
                state |= {f"{name}/{kind}": each for kind, each in moments.items()}
        return state

    def blank_state(self, names: Collection[str]) -> dict[str, Tensor]:
        """Allocate the tensors that a checkpoint is loaded into. The learning rate and the like stay the config's."""
        if ("value_head.weight" in names) != self._recipe.needs_critic:
            raise RewardlineError("a critic cannot be added to a run, or taken from it, on resuming")
        for name, weight in self.weights.items():
            if f"{name}/step" in names:  # AdamW has no state for a weight until it has had a gradient
                self._optimizer.state[weight] = {
                    "step": torch.zeros((), device=self.policy.device),
                    "exp_avg": torch.zeros_like(weight),
                    "exp_avg_sq": torch.zeros_like(weight),
                }
        return self.state()

    @property
    def adapted_kl_coefficient(self) -> float | None:
        return self._objective.kl_coefficient if self._algorithm.kl and self._algorithm.kl.target else None

    @adapted_kl_coefficient.setter
    def adapted_kl_coefficient(self, saved: float | None) -> None:
        if saved is not None and self.adapted_kl_coefficient is not None:
            self._objective.kl_coefficient = saved
