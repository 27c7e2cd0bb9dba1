"""How far a run has come, and all that it writes on the way. Every rank calls these methods."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rewardline import RewardlineError
from rewardline.runs.format import Kind, SavedRollout
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.failures import MachineFailure, disk_errors, memory_errors
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.rollout.rollouts import Group, Listener, Metrics, Rollout, flatten
from rewardline_trainer.rollout.stream import StepRollouts
from rewardline_trainer.run.checkpoint import Position
from rewardline_trainer.run.folder import OutputFolder


def as_saved(rollout: Rollout, step: int) -> SavedRollout:
    return SavedRollout(
        rollout.sample,
        rollout.result,
        step,
        rollout.context,
        rollout.prompt.source.name,
        system=rollout.prompt.source.system,
        solved=rollout.solved,
        other_sequences=rollout.episode.other_sequences,
    )


@dataclass
class Output:
    config: TrainConfig
    folder: OutputFolder
    learner: Learner
    tokenizer: Any
    position: Position
    evaluated_step: int | None = None
    """The step whose evaluation an earlier attempt logged."""
    listeners: list[Listener] = field(default_factory=list)
    """Functions that are given every line of metrics."""

    @property
    def step(self) -> int:
        """Steps completed."""
        return self.position.step

    @contextmanager
    def taking_step(self, rollouts: StepRollouts) -> Iterator[None]:
        """Counts the step once the weights have changed, so that they are never saved under an earlier number."""
        taken = replace(self.position, step=self.step + 1, cursor=rollouts.cursor)
        before = self.learner.optimizer_steps
        try:
            yield
        except RewardlineError as error:
            if made := self.learner.optimizer_steps - before:
                self.position = taken
                self.log(rollouts.metrics)
                raise type(error)(
                    f"{error}. This step ends with the {made} of its updates made before that"
                ) from None
            raise
        self.position = taken

    def log(self, metrics: Metrics) -> None:
        for listener in self.listeners:
            listener(self.step, metrics)

    def write_rollouts(self, kind: Kind, step: int, groups: Sequence[Group]) -> None:
        if self.learner.policy.ranks.rank == 0:
            saved = (as_saved(each, step) for each in flatten(groups))
            self.folder.files.write_rollouts(kind, step, saved)

    def needs_evaluation(self) -> bool:
        return self.step != self.evaluated_step and (self.step == 0 or self._is_due(self.config.eval.every))

    def save_if_due(self) -> None:
        if self.config.checkpoint.every and self._is_due(self.config.checkpoint.every):
            self._save()

    def save_final(self) -> None:
        self.folder.save_final(self.learner.policy, self.tokenizer)

    def rescue(self, error: RewardlineError) -> str:
        """Save if that is possible, and say where the run can continue from."""
        others_may_be_stuck = isinstance(error, MachineFailure) and self.learner.policy.ranks.size > 1
        if not others_may_be_stuck:
            with suppress(MachineFailure), disk_errors(self.config.output), memory_errors("saving", ""):
                return f"Saved {self._save()}; continue with --resume."
        if last := self.folder.last_complete_checkpoint():
            return f"It could not be saved. --resume continues from {last}, the last whole checkpoint."
        return "It could not be saved, and there is no earlier checkpoint."

    def _is_due(self, every: int) -> bool:
        return self.step == self.config.steps or (every > 0 and self.step % every == 0)

    def _save(self) -> Path:
        return self.folder.save_checkpoint(
            self.learner, self.tokenizer, self.position, self.config.checkpoint.keep
        )
