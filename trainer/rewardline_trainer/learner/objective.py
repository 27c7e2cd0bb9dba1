"""The loss of a micro-batch: the policy loss, and the KL, entropy and value terms beside it."""

from dataclasses import dataclass

from torch import Tensor

from rewardline_trainer.algorithm import terms
from rewardline_trainer.algorithm.aggregation import StepSize, aggregate
from rewardline_trainer.algorithm.presets import AlgorithmConfig, ValueConfig
from rewardline_trainer.learner.batch import Batch
from rewardline_trainer.losses import Loss
from rewardline_trainer.model.policy import Outputs


@dataclass
class Objective:
    algorithm: AlgorithmConfig
    policy_loss: Loss
    kl_coefficient: float
    entropy_coefficient: float = 0.0
    value_scale: float = 1.0

    def __call__(
        self, batch: Batch, rows: list[int], outputs: Outputs, size: StepSize
    ) -> tuple[Tensor, float, dict[str, float]]:
        """These rows' shares of the step's loss, of its policy loss, and of its per-token metrics."""

        def part(tensor: Tensor | None) -> Tensor:
            assert tensor is not None
            return tensor[rows, : outputs.logprob.shape[1]].to(outputs.logprob.device)

        algorithm, loss, mask = self.algorithm, self.policy_loss, part(batch.mask)
        old, sampled = part(batch.old_logprob), part(batch.sampled_logprob)
        reference = None if batch.ref_logprob is None else part(batch.ref_logprob)
        advantages, correction = part(batch.advantages), algorithm.correction
        if batch.teacher_weights is not None:
            # Minus each token's reverse KL, held constant. `old` is the present policy's, however stale the token.
            weights = batch.teacher_weights[rows, None].to(old.device)
            advantages = advantages - weights * (old - part(batch.teacher_logprob))
        policy_loss, metrics = loss(
            step_size=size,
            token_weights=terms.correction_weights(correction, old, sampled) if correction else None,
            logprob=outputs.logprob,
            old_logprob=old,
            sampled_logprob=sampled,
            ref_logprob=reference,
            entropy=outputs.entropy,
            advantages=advantages,
            action_mask=mask,
        )

        weighted: dict[str, tuple[float, Tensor]] = {}
        if algorithm.kl:
            coefficient = self.kl_coefficient if algorithm.kl.place == "loss" else 0
            weighted["kl"] = coefficient, self.kl(outputs.logprob, old, reference)
        if outputs.entropy is not None:
            weighted["entropy"] = -self.entropy_coefficient, outputs.entropy
        if outputs.value is not None:
            value = algorithm.value or ValueConfig()
            errors = terms.value_loss(outputs.value, part(batch.value_targets), value.cap)
            weighted["value_loss"] = value.coefficient / self.value_scale**2, errors

        total = policy_loss
        for name, (coefficient, per_token) in weighted.items():
            metrics[name] = float(aggregate(per_token.detach(), mask, "token_mean", size))
            if coefficient:
                term = aggregate(per_token, mask, loss.aggregation, size, loss.max_length)
                total = total + coefficient * term
        return total, policy_loss.item(), metrics

    def kl(self, logprob: Tensor, old_logprob: Tensor, ref_logprob: Tensor | None) -> Tensor:
        kl = self.algorithm.kl
        assert kl is not None
        if kl.against == "sampling":  # KL(old ‖ new): the tokens are the old policy's
            return terms.kl_estimate(kl.type, old_logprob, logprob, old_logprob)
        assert ref_logprob is not None
        return terms.kl_estimate(kl.type, logprob, ref_logprob, old_logprob)
