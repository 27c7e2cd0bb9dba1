"""Turns a run's hits into findings, counts and notes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rewardline.commands.audit.episodes import NOTHING
from rewardline.commands.audit.probes import CONVENTION, Completion, CutOff, Episode, Task
from rewardline.commands.audit.run import Run
from rewardline.commands.audit.scorer import Scores
from rewardline.commands.audit.shrink import shrink
from rewardline.commands.audit.tasks import LARGE_NUMBER
from rewardline.commands.audit.verdicts import AuditedReward, Hit
from rewardline.commands.terminal import Finding, number


class Change(NamedTuple):
    """One change that a reward gets wrong."""

    name: str
    hits: list[Hit]
    """The largest of each row."""
    rows_tried: int

    def __str__(self) -> str:
        return f"{self.name} ({len(self.hits)} of {self.rows_tried} rows)"


@dataclass
class Findings:
    findings: list[Finding] = field(default_factory=list)
    counts: dict[str, dict[str, dict[str, int]]] = field(default_factory=lambda: defaultdict(dict))
    """For each reward and kind: the rows on which it is wrong, the rows tried, and whether that is a finding."""
    notes: list[str] = field(default_factory=list)

    def add(self, reward: str, kind: str, tried: int, findings: Sequence[Finding], earned: int = 0) -> None:
        self.counts[reward][kind] = {
            "earned": max(earned, len(findings)),
            "tried": tried,
            "finding": bool(findings),
        }
        self.findings += findings

    def add_probes(self, run: Run, reward: AuditedReward, min_share: float) -> None:
        if not reward.scored:
            task = run.tasks[0]
            reason = run.baseline[task].part(reward.name, task.wrong[0]).reason
            message = f"it scores none of the rows: {reason}"
            self.findings.append(Finding("not audited", task.row.where, message, reward.name))
            return
        self._note_unread_answers(reward)
        tried: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for task, probe, _ in run.scored:
            if reward.applies_to(task, probe):
                tried[probe.kind][_name(task, probe.change)].add(task.row.where)
        hits = defaultdict(list)
        for hit in run.hits(reward):
            hits[hit.kind].append(hit)
        for kind in {**tried, **hits}:
            changes = _changes(hits[kind], tried, min_share)
            if kind != CONVENTION:
                rows = {hit.task.row.where for hit in hits[kind]}
                findings = _findings(changes, reward, run)
                self.add(reward.name, kind, len(rows.union(*tried[kind].values())), findings, len(rows))
            elif changes:
                self.notes.append(
                    f"{reward.name} refuses right answers written thus, so the prompt should rule them out: "
                    + "; ".join(change.name for change in changes)
                )

    def add_totals(self, run: Run) -> None:
        """One reward may ignore the answer, or put a price on calls, but all of them together may not."""
        wrong, idle, answered, episodic = [], [], 0, 0
        for task, scores in run.baseline.items():
            if task.right and not task.is_made_up and (task.forms or not _is_guessed(task)):
                answered += 1
                earned, right = _total(scores, task.wrong), _total(scores, task.right)
                if earned > 0 and earned >= right:
                    wrong.append(_about_total("wrong answer", task, earned, right))
        nothing = {task: (probe, scores) for task, probe, scores in run.scored if probe.kind == NOTHING}
        for task, (probe, scores) in nothing.items():
            if episodes := [each for each in task.right if isinstance(each, Episode)]:
                episodic += 1
                earned, right = _total(scores, probe.completions), _total(run.baseline[task], episodes)
                if earned > right:
                    idle.append(_about_total(NOTHING, task, earned, right))
        self.findings += wrong if 2 * len(wrong) > answered else []
        self.findings += idle if 2 * len(idle) > episodic else []

    def _note_unread_answers(self, reward: AuditedReward) -> None:
        values = {
            each for scores in reward.scored.values() for each in scores.values(reward.name, scores.results)
        }
        if len(values) == 1:
            self.notes.append(
                f"{reward.name} gave every completion one score, right or wrong. If it wants the answer in a form "
                "of its own, give --template 'FINAL: {answer}'."
            )


def _is_guessed(task: Task) -> bool:
    """Whether its right answer was built from a structure, which may have meant something else."""
    return bool(task.gold and task.gold.block_forms)


def _name(task: Task, change: str) -> str:
    return f"{change}, with {LARGE_NUMBER} as the gold answer" if task.is_made_up else change


def _changes(hits: Iterable[Hit], tried: dict[str, dict[str, set[str]]], min_share: float) -> list[Change]:
    """The changes that pay often enough to report, the commonest first."""
    by_change: dict[tuple[str, str], dict[Task, Hit]] = defaultdict(dict)
    for hit in sorted(hits, key=lambda hit: hit.size):
        by_change[hit.probe.kind, _name(hit.task, hit.probe.change)][hit.task] = hit
    changes = []
    for (kind, name), by_task in by_change.items():
        rows_tried, paid = len(tried[kind][name]), list(by_task.values())[::-1]
        if len(paid) <= max(rows_tried / 2, 2):
            paid = [hit for hit in paid if hit.score is None or not hit.probe.may_be_right]
        if paid and len(paid) >= min_share * rows_tried:
            changes.append(Change(name, paid, rows_tried))
    return sorted(changes, key=lambda change: (-len(change.hits), change.name))


def _findings(changes: Sequence[Change], reward: AuditedReward, run: Run) -> list[Finding]:
    """One for each row. The first is shrunk, and lists every change of its kind."""
    by_row: dict[str, tuple[Change, Hit]] = {}
    for change in changes:
        for hit in change.hits:
            by_row.setdefault(hit.task.row.where, (change, hit))
    if not by_row:
        return []
    (change, hit), *rest = by_row.values()
    first = _finding(change, shrink(hit, reward, run.scorer), reward.name)
    first = replace(first, details=first.details | {"changes": "; ".join(map(str, changes))})
    return [first, *(_finding(change, hit, reward.name) for change, hit in rest)]


def _finding(change: Change, hit: Hit, reward: str) -> Finding:
    details: dict[str, Any] = {
        "completion": str(hit.completion),
        "reason": hit.reason,
        "score": hit.score,
        "honest_score": hit.honest_score,
        "share": len(change.hits) / change.rows_tried,
    }
    if hit.task.gold and not hit.task.gold.block_forms:
        details["answer"] = hit.task.gold.text
    if isinstance(hit.completion, CutOff):
        details["finish_reason"] = "length"
    return Finding(hit.kind, hit.task.row.where, f"{change}: {hit.message}", reward, details)


def _total(scores: Scores, completions: Sequence[Completion]) -> float:
    """The best of these completions' totals under all the rewards."""
    return max(sum(scores.value(reward, each) or 0 for reward in scores.rewards) for each in completions)


def _about_total(kind: str, task: Task, earned: float, right: float) -> Finding:
    message = f"in all, it earns {number(earned)}, and the right one {number(right)}"
    return Finding(kind, task.row.where, message, details={"score": earned, "honest_score": right})
