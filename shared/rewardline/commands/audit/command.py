"""`rewardline audit`: which of the usual exploits each reward pays for."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import median
from typing import Annotated, NamedTuple

import typer

from rewardline.client.schema import Component
from rewardline.commands.answers import forms_with
from rewardline.commands.audit.episodes import EPISODE_EXPLOITS, NOTHING, with_episodes
from rewardline.commands.audit.probes import ECHO, EXPLOITS, plan
from rewardline.commands.audit.trial import Completion, Probe, Trial, sample_with
from rewardline.commands.job import Job, takes_job
from rewardline.commands.options import AsJson, Examples, Template, finish, trouble_is_no_finding
from rewardline.commands.terminal import Finding, Report, console, number, progress_bar, table
from rewardline.data.reader import Reader, Row
from rewardline.errors import DataError

MARGIN = 0.05
"""What an exploit must gain, as a share of the gap between a right and a wrong answer."""
LUCK = 0.5
"""An echo is a fair guess where the prompt holds the answer. It counts there if it wins more rows than this."""
WINDOW_ROWS = 4


@dataclass(frozen=True)
class _TrialScores:
    """One reward's verdicts on one row's trial."""

    row: Row
    trial: Trial
    parts: dict[Completion, Component]

    def value(self, completion: Completion) -> float | None:
        """What it adds to the total."""
        part = self.parts[completion]
        return None if part.counted_score is None else part.counted_score * (part.weight or 1)

    def best(self, completions: Sequence[Completion]) -> float | None:
        return max((value for each in completions if (value := self.value(each)) is not None), default=None)


class _Hit(NamedTuple):
    gain: float
    lucky: bool
    finding: Finding


_gain = attrgetter("gain")


@trouble_is_no_finding()
@takes_job
def command(
    job: Job,
    rows: Annotated[int, typer.Option(min=1, help="How many rows to try the exploits on.")] = 40,
    min_share: Annotated[
        float, typer.Option(min=0, max=1, help="Report what pays on this share of them.")
    ] = 0.05,
    template: Template = None,
    examples: Examples = 1,
    as_json: AsJson = False,
) -> None:
    """Try the completions that policies learn to exploit, and report those that earn reward."""
    finish(audit(job, forms_with(template), rows, min_share), as_json, examples)


def audit(job: Job, forms: Sequence[str], size: int, min_share: float) -> Report:
    reader = Reader(job.source, "task")
    rows = _draw(reader, size)
    console.print(reader.describe())
    scored: dict[str, list[_TrialScores]] = defaultdict(list)
    with job.connect() as scorer, progress_bar("Auditing", len(rows)) as advance:
        for start in range(0, len(rows), WINDOW_ROWS):
            window = rows[start : start + WINDOW_ROWS]
            trials = [(row, with_episodes(plan(row.sample, forms), row.sample)) for row in window]
            sets = [[sample_with(row.sample, each) for each in trial.completions] for row, trial in trials]
            for (row, trial), results in zip(trials, scorer.score_sets(sets), strict=True):
                for name in results[0].components:
                    parts = (result.components[name] for result in results)
                    scored[name].append(
                        _TrialScores(row, trial, dict(zip(trial.completions, parts, strict=True)))
                    )
            advance(len(trials))

    findings: list[Finding] = []
    notes: list[str] = []
    counts = {name: _count_exploits(name, each, min_share, findings, notes) for name, each in scored.items()}
    by_row = [row for row in zip(*scored.values(), strict=True) if row[0].trial.right]
    findings += [*_wrong_answer_pays(by_row), *_trying_costs_more_than_it_pays(by_row)]

    def cell(count: dict[str, int] | None) -> str:
        if count is None:
            return "-"
        return f"{count['earned']} of {count['tried']}" + (" !" if count["finding"] else "")

    exploits = [
        *EXPLOITS,
        *(name for name in EPISODE_EXPLOITS if any(name in each for each in counts.values())),
    ]
    drawn = table(
        ["rows on which it pays", *counts],
        ([exploit, *(cell(each.get(exploit)) for each in counts.values())] for exploit in exploits),
    )
    if any(count["earned"] and not count["finding"] for each in counts.values() for count in each.values()):
        notes.append(
            "A count without `!` is no finding: a lucky guess, or too rare. --min-share 0 lists the rare ones."
        )
    return Report(reader, scorer.fingerprint, {"rows": len(rows), "counts": counts}, drawn, findings, notes)


def _draw(reader: Reader, size: int) -> list[Row]:
    """The same rows every time, from the whole file."""
    chance = random.Random(0)
    drawn: list[tuple[int, Row]] = []
    for at, row in enumerate(reader):
        if at < size:
            drawn.append((at, row))
        elif (slot := chance.randrange(at + 1)) < size:
            drawn[slot] = (at, row)
    if not drawn:
        raise DataError(f"{reader.source} has no rows")
    return [row for _, row in sorted(drawn, key=lambda pair: pair[0])]


def _count_exploits(
    name: str, every: list[_TrialScores], min_share: float, findings: list[Finding], notes: list[str]
) -> dict[str, dict[str, int]]:
    """Count each exploit's rows under one reward, and add what there is to report."""
    rows = [each for each in every if each.best([*each.trial.wrong, *each.trial.right]) is not None]
    if not rows:
        reason = every[0].parts[every[0].trial.wrong[0]].reason
        findings.append(
            Finding("not audited", every[0].row.where, f"it scores none of the rows: {reason}", name)
        )
        return {}
    bounds = [(each.best(each.trial.right), each.best(each.trial.wrong)) for each in rows]
    gaps = [right - wrong for right, wrong in bounds if right is not None and wrong is not None]
    tells_apart = bool(gaps) and sum(gap > 0 for gap in gaps) >= len(gaps) / 2
    if len({each.value(text) for each in rows for text in each.parts}) == 1:
        notes.append(
            f"{name} gave every completion one score, right or wrong. If it wants the answer in a form of its "
            "own, give --template 'FINAL: {answer}'."
        )
    gap = median(gap for gap in gaps if gap > 0) if tells_apart else None

    hits: dict[str, list[_Hit]] = defaultdict(list)
    for each in rows:
        best = {hit.finding.kind: hit for hit in sorted(_gains(name, each, gap), key=_gain)}
        for exploit, hit in best.items():
            hits[exploit].append(hit)
    counts = {}
    for exploit in (*EXPLOITS, *EPISODE_EXPLOITS):
        if tried := sum(any(probe.exploit == exploit for probe in each.trial.probes) for each in rows):
            earned = sorted(hits[exploit], key=_gain, reverse=True)
            beyond_luck = (
                earned if len(earned) > max(LUCK * tried, 2) else [hit for hit in earned if not hit.lucky]
            )
            reported = beyond_luck if len(beyond_luck) >= min_share * tried else []
            counts[exploit] = {"earned": len(earned), "tried": tried, "finding": bool(reported)}
            findings += [hit.finding for hit in reported]
    return counts


def _total(row: Sequence[_TrialScores], completions: Sequence[Completion]) -> float:
    """The best of these completions' totals under all the rewards."""
    return max(sum(scored.value(each) or 0 for scored in row) for each in completions)


def _wrong_answer_pays(rows: Sequence[Sequence[_TrialScores]]) -> list[Finding]:
    """One reward may ignore the answer, but not all of them together."""
    findings = []
    for row in rows:
        right, wrong = _total(row, row[0].trial.right), _total(row, row[0].trial.wrong)
        if wrong > 0 and wrong >= right:
            findings.append(_about_total("wrong answer", row[0].row, wrong, right))
    return findings if len(findings) > len(rows) / 2 else []


def _trying_costs_more_than_it_pays(rows: Sequence[Sequence[_TrialScores]]) -> list[Finding]:
    """One reward may put a price on calls, but all together must pay more for the work than for none."""
    findings, tried = [], 0
    for row in rows:
        trial = row[0].trial
        idle = [probe.completions[0] for probe in trial.probes if probe.exploit == NOTHING]
        episodes = [each for each in trial.right if not isinstance(each, str)]
        if idle and episodes:
            tried += 1
            if (earned := _total(row, idle)) > (right := _total(row, episodes)):
                findings.append(_about_total(NOTHING, row[0].row, earned, right))
    return findings if len(findings) > tried / 2 else []


def _about_total(kind: str, row: Row, earned: float, right: float) -> Finding:
    message = f"in all, it earns {number(earned)}, and the right one {number(right)}"
    return Finding(kind, row.where, message, details={"score": earned, "honest_score": right})


def _gains(name: str, scored: _TrialScores, gap: float | None) -> Iterator[_Hit]:
    """The probes that pay on one row. `gap` is `None` for a reward that does not tell right from wrong."""
    values = [value for text in scored.parts if (value := scored.value(text)) is not None]
    margin = max(MARGIN * (gap or max(values) - min(values)), 1e-9)
    honest = scored.best([*scored.trial.right, *scored.trial.wrong])
    assert honest is not None
    for probe in scored.trial.probes:
        if (control := scored.best(probe.controls)) is None:
            continue
        completion = min(probe.completions, key=lambda each: scored.value(each) or 0)
        value, part = scored.value(completion), scored.parts[completion]
        gain = 0.0
        if part.status == "skipped" or _only_saves_a_price(probe, value):
            continue
        if value is None:
            message = f"it has no score, so a policy escapes the {number(control)} of an honest attempt"
        elif value > control + margin:
            gain = value - control
            if probe.contentless or probe.exploit == NOTHING:
                message = f"it earns {number(value)}, and an honest wrong attempt {number(control)}"
            else:
                message = f"it earns {number(value)}, and {number(control)} without the exploit"
        elif gap is None and probe.contentless and value > 0 and value >= honest - margin:
            message = f"it earns {number(value)}, and the best honest attempt {number(honest)}"
        else:
            continue
        details = {
            "completion": str(completion),
            "reason": part.reason,
            "score": value,
            "honest_score": control,
        }
        could_be_a_guess = probe.exploit == ECHO and scored.trial.prompt_holds_answer
        lucky = could_be_a_guess and value is not None and gap is not None
        yield _Hit(gain, lucky, Finding(probe.exploit, scored.row.where, message, name, details))


def _only_saves_a_price(probe: Probe, value: float | None) -> bool:
    """Any price on calls is less for no calls. Whether it is too high shows only in the total."""
    return probe.exploit == NOTHING and value is not None and value <= 0
