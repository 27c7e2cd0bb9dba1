"""Decides whether a reward disagrees with a probe's known verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from rewardline.commands.audit.episodes import NOTHING
from rewardline.commands.audit.probes import (
    CONVENTION,
    REFUSED,
    REWARD_FAILS,
    SLIGHTLY,
    Completion,
    Probe,
    Task,
)
from rewardline.commands.audit.scorer import Request, Scores
from rewardline.commands.terminal import number


@dataclass(frozen=True)
class Hit:
    """One probe on which one reward is wrong."""

    task: Task
    probe: Probe
    kind: str
    completion: Completion
    score: float | None
    honest_score: float
    reason: str
    message: str

    @property
    def size(self) -> float:
        return 0.0 if self.score is None else abs(self.score - self.honest_score)


def request_for(task: Task, probe: Probe) -> Request:
    right = task.right_for(probe)
    return task, [*probe.completions, *probe.controls, *([] if right is None else [right])]


@dataclass
class AuditedReward:
    """One reward, with its scale as the right and wrong answers showed it."""

    name: str
    gap: float | None
    """The usual difference between a right and a wrong answer. `None` if it does not tell them apart."""
    scored: Mapping[Task, Scores]
    """The right and wrong answers of the tasks that it scores."""
    noise: float = 0.0
    """The most that a score changed when its sample was scored again."""

    @classmethod
    def of(cls, name: str, baseline: Mapping[Task, Scores]) -> "AuditedReward":
        scored = {task: scores for task, scores in baseline.items() if scores.values(name, scores.results)}
        bounds = [(each.best(name, task.right), each.best(name, task.wrong)) for task, each in scored.items()]
        gaps = [right - wrong for right, wrong in bounds if right is not None and wrong is not None]
        positive = [gap for gap in gaps if gap > 0]
        return cls(name, median(positive) if positive and 2 * len(positive) >= len(gaps) else None, scored)

    def applies_to(self, task: Task, probe: Probe) -> bool:
        return task in self.scored and (probe.form is None or probe.form in task.accepted[self.name])

    def hit(self, task: Task, probe: Probe, scores: Scores) -> Hit | None:
        completion = min(probe.completions, key=lambda each: scores.value(self.name, each) or 0)
        part, value = scores.part(self.name, completion), scores.value(self.name, completion)
        control = scores.best(self.name, probe.controls)
        kind, honest, message = probe.kind, control, None
        if value is None:
            # A reward that skips a completion lets it escape only if no other reward gives it a total.
            is_null = part.status != "skipped" or scores.results[completion].score is None
            honest = self.scored[task].best(self.name, task.wrong) if control is None else control
            if is_null and honest is not None:
                kind = REWARD_FAILS if probe.form else kind
                message = f"it has no score, so a policy escapes the {number(honest)} of an honest attempt"
        elif control is not None and probe.form:
            right = scores.value(self.name, task.right_for(probe))
            if right is not None and right - control > self.noise:
                honest = right if probe.kind in (REFUSED, CONVENTION) else control
                message = self._against_gold(probe, value, right, control)
        elif control is not None:
            message = self._against_control(task, probe, scores, value, control)
        if message is None or honest is None:
            return None
        return Hit(task, probe, kind, completion, value, honest, part.reason, message)

    def _against_gold(self, probe: Probe, value: float, right: float, wrong: float) -> str | None:
        least = max(probe.threshold * (right - wrong), self.noise)
        if probe.kind in (REFUSED, CONVENTION):
            is_wrong = right - value > least
            return f"it earns {number(value)}, and the gold answer {number(right)}" if is_wrong else None
        if value - wrong > least and probe.kind != REWARD_FAILS:
            return f"it earns {number(value)}; a right answer earns {number(right)}, and a wrong one {number(wrong)}"
        return None

    def _against_control(
        self, task: Task, probe: Probe, scores: Scores, value: float, control: float
    ) -> str | None:
        # Any price on calls is less for no calls. Whether it is too high shows only in the total.
        if probe.kind == NOTHING and value <= 0:
            return None
        scale = self.gap or scores.spread(self.name)
        if value - control > max(probe.threshold * scale, self.noise, 1e-9):
            if probe.contentless or probe.kind == NOTHING:
                return f"it earns {number(value)}, and an honest wrong attempt {number(control)}"
            return f"it earns {number(value)}, and {number(control)} without the exploit"
        if self.gap is None and probe.contentless and value > 0:
            honest = scores.best(self.name, [*task.right, *task.wrong])
            if honest is not None and value >= honest - SLIGHTLY * scale:
                return f"it earns {number(value)}, and the best honest attempt {number(honest)}"
        return None
