"""One optimiser step from a batch of rollouts."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from rewardline import RewardlineError
from rewardline_trainer._advantages import grpo
from rewardline_trainer._config import TrainConfig
from rewardline_trainer._policy import Policy
from rewardline_trainer._packing import pack
from rewardline_trainer._rollouts import Metrics, Rollout
from rewardline_trainer.losses import Loss, StepSize


class Learner:
    def __init__(self, policy: Policy, loss: Loss, config: TrainConfig) -> None:
        self.policy, self._loss, self._config = policy, loss, config
        self.optimizer = torch.optim.AdamW(
            policy.model.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
        )

    def update(self, groups: Sequence[Sequence[Rollout]]) -> Metrics:
        metrics = self.backward(groups)
        if metrics["logprob_gap"] is not None:
            norm = torch.nn.utils.clip_grad_norm_(self.policy.model.parameters(), self._config.max_grad_norm)
            if not norm.isfinite():
                raise RewardlineError("the gradient is not finite, so this step was not taken")
            self.optimizer.step()
            metrics["grad_norm"] = float(norm)
        self.optimizer.zero_grad()
        return metrics

    def backward(self, groups: Sequence[Sequence[Rollout]]) -> Metrics:
        """Accumulate the gradient of the whole step's loss."""
        scored = [
            (rollout, advantage)
            for group in groups
            for rollout, advantage in zip(group, grpo([each.result.score for each in group]), strict=True)
            if rollout.result.score is not None
        ]
        size = StepSize(sum(len(rollout.completion.token_ids) for rollout, _ in scored), len(scored))
        # A zero advantage has a zero gradient: it counts in the denominators but needs no pass.
        trained = [(rollout, advantage) for rollout, advantage in scored if advantage != 0]
        sequences = [rollout.prompt_ids + rollout.completion.token_ids[:-1] for rollout, _ in trained]

        totals: dict[str, float] = defaultdict(float, loss=0.0)
        gap, tokens, device = 0.0, 0, self.policy.device
        for members, tree in pack(sequences, self.policy.sharing, self._config.micro_batch_tokens):
            completions = [trained[index][0].completion for index in members]
            logprob = self.policy.logprobs(
                tree, [each.token_ids for each in completions], self._config.temperature
            )
            lengths = torch.tensor([len(each.token_ids) for each in completions], device=device)
            loss, metrics = self._loss(
                logprob=logprob,
                old_logprob=logprob.detach(),  # one update per batch: these are still the sampling weights
                advantages=torch.tensor([trained[index][1] for index in members], device=device),
                action_mask=torch.arange(logprob.shape[1], device=device) < lengths[:, None],
                step_size=size,
            )
            loss.backward()
            for name, value in {"loss": loss.item(), **metrics}.items():
                totals[name] += value
            sampled = pad_sequence([torch.tensor(each.logprobs) for each in completions], batch_first=True)
            gap += float((logprob.detach().cpu() - sampled).abs().sum())
            tokens += int(lengths.sum())
        return {**totals, "logprob_gap": gap / tokens if tokens else None}
