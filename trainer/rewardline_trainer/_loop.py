"""The training loop."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rewardline import Result, RewardlineError
from rewardline_trainer._config import TrainConfig
from rewardline_trainer._learner import Learner
from rewardline_trainer._prompts import Prompt, deal
from rewardline_trainer._rollouts import Batch, Collector, Metrics, Rollout, check_scored, has_spread
from rewardline_trainer._run_folder import RunFolder

# Null scores are judged over several steps, so that one unlucky draw of broken rows ends no run.
NULL_WINDOW_STEPS = 5


@dataclass
class Trainer:
    config: TrainConfig
    prompts: list[Prompt]
    eval_prompts: list[Prompt]
    collector: Collector
    learner: Learner
    folder: RunFolder
    report: Callable[[int, Metrics], None]
    step: int = 0
    """Steps completed."""
    prompts_seen: int = 0
    stop_reason: str | None = None
    """Set from outside to save and stop after the present step."""
    _recent: deque[list[Result]] = field(default_factory=lambda: deque(maxlen=NULL_WINDOW_STEPS))

    def run(self) -> None:
        config = self.config
        try:
            if self.step == 0 or self._due(config.eval.every):
                self._evaluate()
            while self.step < config.steps:
                if self.stop_reason:
                    raise RewardlineError(self.stop_reason)
                self._train_step()
                if config.checkpoint.every and self._due(config.checkpoint.every):
                    self._save()
                if self._due(config.eval.every):
                    self._evaluate()
        except RewardlineError as error:
            saved = f"Saved {self._save()}; continue with --resume."
            raise RewardlineError(f"stopped after step {self.step}: {error}\n{saved}") from error
        self.folder.save_final(self.learner.policy.model, self.collector.tokenizer)

    def _train_step(self) -> None:
        started = time.perf_counter()
        batch, groups = self._draw()
        collected = time.perf_counter()
        metrics = batch.metrics() | self.learner.update(groups, self.step)
        self.step, self.prompts_seen = self.step + 1, self.prompts_seen + len(batch.groups)
        self.collector.generator.update_weights()
        now = time.perf_counter()
        self._log(metrics | {"seconds/train": now - collected, "seconds": now - started})

    def _draw(self) -> tuple[Batch, list[list[Rollout]]]:
        """All that a step generates, and the groups of it to train on."""
        config, draws, batch = self.config, self.config.algorithm.dynamic_sampling, Batch([])
        for _ in range(draws or 1):
            start = self.prompts_seen + len(batch.groups)
            prompts = deal(self.prompts, start, config.prompts_per_step, config.seed)
            batch += self.collector.collect(prompts, config.group_size, self.step, label=f"train/{start}")
            groups = [group for group in batch.groups if not draws or has_spread(group)]
            if len(groups) >= config.prompts_per_step:
                break
        self.folder.save_rollouts("train", self.step + 1, batch.rollouts)
        self._recent.append([rollout.result for rollout in batch.rollouts])
        check_scored([result for results in self._recent for result in results], config.reward.max_null_share)
        return batch, groups[: config.prompts_per_step]

    def _evaluate(self) -> None:
        if not self.eval_prompts:
            return
        config = self.config
        # Every evaluation draws the same random numbers, so that its change is the policy's.
        batch = self.collector.collect(self.eval_prompts, config.eval.samples, self.step, label="eval")
        self.folder.save_rollouts("eval", self.step, batch.rollouts)
        check_scored([rollout.result for rollout in batch.rollouts], config.reward.max_null_share)
        metrics = batch.metrics()
        if config.eval.greedy:
            greedy = self.collector.collect(self.eval_prompts, 1, self.step, label="eval", greedy=True)
            metrics["greedy_reward"] = greedy.metrics()["reward"]
        self._log({f"eval/{name}": value for name, value in metrics.items()})

    def _due(self, every: int) -> bool:
        return self.step == self.config.steps or (every > 0 and self.step % every == 0)

    def _log(self, metrics: Metrics) -> None:
        self.folder.log(self.step, metrics)
        self.report(self.step, metrics)

    def _save(self) -> Path:
        state = {
            "step": self.step,
            "prompts_seen": self.prompts_seen,
            "fingerprint": self.collector.fingerprint,
        }
        return self.folder.save_checkpoint(
            self.learner, self.collector.tokenizer, state, self.config.checkpoint.keep
        )
