"""The stream of scored groups that training steps take from.

Prompts are admitted up to `overlap` steps ahead. No late group is dropped, since those are the long episodes.
"""

from dataclasses import dataclass

from rewardline_trainer.rollout.collector import Collector, Job, timing_metrics
from rewardline_trainer.rollout.mixture import Cursor, Mixture
from rewardline_trainer.rollout.rollouts import Group, Metrics, has_spread, rollout_metrics, with_sources


@dataclass(frozen=True)
class StepRollouts:
    groups: list[Group]
    """Every group that the step took, including those that dynamic sampling filtered out."""
    to_train: list[Group]
    metrics: Metrics
    cursor: Cursor
    """Where a run that resumes after this step finds its prompts."""


class GroupStream:
    def __init__(self, mixture: Mixture, collector: Collector, cursor: Cursor) -> None:
        self.mixture, self._collector, self._cursor = mixture, collector, cursor
        self._config = collector.config
        self._size = collector.config.prompts_per_step
        self._max_groups = self._size * (collector.config.algorithm.dynamic_sampling or 1)
        self._jobs: list[Job] = []
        """The groups that were admitted and not yet taken, oldest first."""

    def take(self, step: int) -> StepRollouts:
        """Wait until a step's worth of groups is ready and no other would become too stale, and take those."""
        while True:
            self._admit(step)
            due = [job for job in self._jobs if self._deadline(job) == step]
            self._collector.wait(due, self._jobs)
            ready = [job for job in self._jobs if job.group]
            to_train = [job for job in ready if self._is_useful(job)][: self._size]
            # Without overlap, dynamic sampling may leave a surplus, which cannot wait for the next step.
            taken = [job for job in ready if job in to_train or job in due or not self._is_useful(job)]
            left = [job for job in self._jobs if job not in taken]
            is_full = len(to_train) == self._size or len(taken) >= self._max_groups
            if is_full and self._can_wait(left, step):
                break
        self._jobs = left
        groups = [job.group for job in taken]
        metrics = with_sources(groups, rollout_metrics) | timing_metrics(taken)
        metrics["staleness"] = max((step - job.step for job in to_train), default=0)
        cursor = self._cursor.returning([job.prompt for job in left])
        return StepRollouts(groups, [job.group for job in to_train], metrics, cursor)

    def _admit(self, step: int) -> None:
        """Start batches until this step and those within the bound have enough groups, as far as is known."""
        config = self._config
        ahead = self._size * min(config.overlap, config.steps - step - 1)
        while len(self._jobs) < self._max_groups + ahead:
            if sum(map(self._is_useful, self._jobs)) > max(ahead, self._size - 1):
                return
            label = f"train/{self._cursor.started}"
            prompts, self._cursor = self.mixture.take(self._cursor, self._size)
            self._jobs += self._collector.start(prompts, config.group_size, step, label, config.temperature)

    def _can_wait(self, jobs: list[Job], step: int) -> bool:
        """Whether the following steps, taking these oldest first, would train each by its deadline."""
        return all(step + 1 + at // self._size <= self._deadline(job) for at, job in enumerate(jobs))

    def _deadline(self, job: Job) -> int:
        return job.step + self._config.overlap

    def _is_useful(self, job: Job) -> bool:
        """Dynamic sampling's filter. An unfinished group may yet pass it, and a teacher needs no spread."""
        is_filtered = self._config.algorithm.dynamic_sampling and job.group and not job.prompt.source.teacher
        return not is_filtered or has_spread(job.group)
