"""The training loop. Every rank runs it, on the same rollouts."""

from dataclasses import dataclass

from rewardline import RewardlineError
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.failures import TO_GENERATE, TO_TRAIN, disk_errors, memory_errors
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.rollout.collector import Collector
from rewardline_trainer.rollout.evaluation import evaluate
from rewardline_trainer.rollout.prompts import Prompt
from rewardline_trainer.rollout.rollouts import Metrics
from rewardline_trainer.rollout.stream import GroupStream
from rewardline_trainer.run.guards import Guards
from rewardline_trainer.run.output import Output
from rewardline_trainer.run.timing import StepTimer


@dataclass
class Trainer:
    config: TrainConfig
    stream: GroupStream
    eval_prompts: list[Prompt]
    collector: Collector
    learner: Learner
    guards: Guards
    output: Output

    def run(self) -> None:
        try:
            with disk_errors(self.config.output), memory_errors("generating", TO_GENERATE):
                self.collector.generator.update_weights()
                self._evaluate_if_due()
                while self.output.step < self.config.steps:
                    self.guards.check_for_stop()
                    metrics = self._train_step(self.output.step)
                    self.guards.check_gap(metrics["logprob_gap"], metrics["staleness"] or 0)
                    self.output.save_if_due()
                    self._evaluate_if_due()
                self.output.save_final()
        except RewardlineError as error:
            rescue = self.output.rescue(error)
            raise RewardlineError(f"stopped after step {self.output.step}: {error}\n{rescue}") from error

    def _train_step(self, step: int) -> Metrics:
        generator, timer = self.collector.generator, StepTimer()
        with timer.phase("wait"):
            rollouts = self.stream.take(step)
        self.output.write_rollouts("train", step + 1, rollouts.groups)
        self.guards.check_scores(rollouts.groups)

        generator.sleep()
        with timer.phase("train"), self.output.taking_step(rollouts), memory_errors("training", TO_TRAIN):
            batch = self.learner.estimate_advantages(rollouts.to_train)
            metrics = rollouts.metrics | self.learner.update(batch, step)
        metrics |= self.stream.mixture.update_difficulty(rollouts.groups, step + 1)

        try:
            with timer.phase("sync"):
                generator.update_weights()
        finally:  # log the step even if the generator has failed
            tokens = batch.tokens(sorted(batch.trained)) * self.config.algorithm.epochs
            self.output.log(metrics | timer.metrics(tokens) | self.collector.ranks.peak_memory())
        return metrics

    def _evaluate_if_due(self) -> None:
        if self.eval_prompts and self.output.needs_evaluation():
            evaluation = evaluate(self.eval_prompts, self.collector, self.output.step)
            self.output.write_rollouts("eval", self.output.step, evaluation.groups)
            self.guards.check_evaluation(evaluation.groups)
            self.output.log({f"eval/{name}": value for name, value in evaluation.metrics.items()})
