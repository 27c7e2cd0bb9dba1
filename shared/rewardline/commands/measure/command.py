"""`rewardline measure`: how well each reward agrees with labels or preferences."""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Annotated, Any

import typer
from rich.console import Group
from rich.table import Table

from rewardline.client.schema import Result, RewardSpec
from rewardline.commands.answers import prompt_text
from rewardline.commands.job import Connection, Job, takes_job
from rewardline.commands.measure.agreement import (
    Accuracy,
    Agreement,
    Comparison,
    ScoredCompletion,
    Verdict,
    agreement,
    compare,
)
from rewardline.commands.measure.labels import LabelColumns, LabelledRow, Labels, in_scoring_order
from rewardline.commands.stream import Scoring
from rewardline.commands.terminal import Finding, Report, number, table
from rewardline.errors import ConfigError, DataError
from rewardline.sample import Sample, completion_turns

LENGTH_BIAS = 0.2
"""A bias is a finding when its whole interval is further than this from 0."""
MAX_SUBSETS = 40
"""How many are printed. The JSON has all."""


@dataclass
class _Verdicts:
    """What is kept of each row: no texts, so that memory stays small."""

    by_reward: dict[str, list[Verdict | None]] = field(default_factory=lambda: defaultdict(list))
    subsets: list[str | None] = field(default_factory=list)
    first_nulls: dict[str, str] = field(default_factory=dict)

    def add(self, labelled: LabelledRow, results: Sequence[Result], threshold: float) -> None:
        self.subsets.append(labelled.subset)
        lengths = [len(_text(sample)) for sample in (*labelled.good, *labelled.bad)]
        for name in results[0].components:
            scored = []
            for result, length in zip(results, lengths, strict=True):
                part = result.components[name]
                if part.score is None:
                    self.first_nulls.setdefault(name, f"{labelled.row.where}: {part.status}: {part.reason}")
                else:
                    scored.append(ScoredCompletion(part.score, length, part.reason[:200]))
            good, bad = scored[: len(labelled.good)], scored[len(labelled.good) :]
            self.by_reward[name].append(
                Verdict(good, bad, threshold) if len(scored) == len(results) else None
            )


@takes_job
def command(
    job: Job,
    chosen: Annotated[str, typer.Option(help="The column of the preferred completions.")] = "chosen",
    rejected: Annotated[str, typer.Option(help="The column of the others.")] = "rejected",
    label: Annotated[
        str | None, typer.Option(help="The column that says if a completion is right; by default `correct`.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(help="The column that names a row's subset; by default `subset` or `source`."),
    ] = None,
    threshold: Annotated[
        float, typer.Option(help="A labelled completion above this score is accepted.")
    ] = 0.5,
    rows: Annotated[
        int | None, typer.Option(min=1, help="Measure on this many rows, drawn at random.")
    ] = None,
    examples: Annotated[int, typer.Option(min=0, help="How many of each reward's worst disagreements.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")] = False,
) -> None:
    """Measure how well each reward agrees with labelled completions or preference pairs."""
    if not math.isfinite(threshold):
        raise ConfigError("must be a finite number", "--threshold")
    report = measure(job, LabelColumns(chosen, rejected, label, by), threshold, rows, examples)
    report.show(as_json, max(examples, 1))
    if not any(figures["scored"] for figures in report.summary["rewards"].values()):
        raise DataError("no row got a score")


def measure(job: Job, columns: LabelColumns, threshold: float, limit: int | None, examples: int) -> Report:
    labels = Labels(job.source, columns, limit)
    with job.connect() as connection:
        verdicts = _score(labels, connection, threshold)
    preferences = labels.has_preferences
    agreements = {
        name: agreement(rows, verdicts.subsets, preferences) for name, rows in verdicts.by_reward.items()
    }
    comparisons = compare(verdicts.by_reward)
    summary = {
        "rows": len(verdicts.subsets),
        "labels": "preferences" if preferences else "completions",
        "threshold": None if preferences else threshold,
        "rewards": {name: asdict(figures) for name, figures in agreements.items()},
        "comparisons": list(map(asdict, comparisons)),
        "judge_usage": connection.judge_usage.model_dump(),
    }
    findings = [
        *_length_findings(agreements, str(job.source)),
        *_disagreements(labels, verdicts.by_reward, examples),
    ]
    notes = [
        *map(_describe, comparisons),
        *(f"First null of {name}, {reason}" for name, reason in verdicts.first_nulls.items()),
        *_threshold_notes(agreements, verdicts.by_reward, threshold),
        *_scale_notes(agreements, job),
    ]
    if connection.judge_usage.calls:
        notes.append(str(connection.judge_usage))
    tables = Group(*_tables(agreements, preferences, len(verdicts.subsets)))
    return Report(labels, connection.fingerprint, summary, tables, findings, notes)


def _score(labels: Labels, connection: Connection, threshold: float) -> _Verdicts:
    scoring = Scoring(connection, labels, inspect=lambda row: None)
    results = (result for window in scoring.results() for _, result in window)
    verdicts = _Verdicts()
    for index, labelled in enumerate(labels.labelled_rows()):
        own = list(islice(results, len(labelled.good) + len(labelled.bad)))
        verdicts.add(labelled, in_scoring_order(own, index), threshold)
    next(results, None)  # lets the progress bar finish
    return verdicts


def _text(sample: Sample) -> str:
    if isinstance(sample.completion, str):
        return sample.completion
    turns = (turn for turn in completion_turns(sample) if turn.role == "assistant")
    return "\n".join(turn.text + "".join(map(str, turn.calls)) for turn in turns)


def _length_findings(agreements: Mapping[str, Agreement], where: str) -> Iterator[Finding]:
    for name, figures in agreements.items():
        low, high = figures.length_bias_interval or (0, 0)
        if low > LENGTH_BIAS or high < -LENGTH_BIAS:
            kind, length = ("prefers length", "longer") if low > 0 else ("prefers brevity", "shorter")
            message = (
                f"it favours the {length} completion where the labels do not: its length bias is "
                f"{figures.length_bias:+.2f} ({low:+.2f} to {high:+.2f}), and counting characters gives +1"
            )
            yield Finding(kind, where, message, name)


def _disagreements(
    labels: Labels, verdicts: Mapping[str, Sequence[Verdict | None]], examples: int
) -> Iterator[Finding]:
    """Each reward's worst, for which the data is read once more."""
    worst: list[tuple[str, int, Verdict]] = []
    for name, rows in verdicts.items():
        wrong = [
            (name, index, verdict) for index, verdict in enumerate(rows) if verdict and not verdict.credit
        ]
        worst += heapq.nlargest(examples, wrong, key=lambda each: each[2].error)
    wanted = {index for _, index, _ in worst}
    needed = islice(labels.labelled_rows(), max(wanted, default=-1) + 1)
    read = {index: labelled for index, labelled in enumerate(needed) if index in wanted}
    return (_disagreement(name, read[index], verdict) for name, index, verdict in worst)


def _disagreement(name: str, labelled: LabelledRow, verdict: Verdict) -> Finding:
    sample = [*labelled.good, *labelled.bad][0]
    details: dict[str, Any] = {"id": labelled.row.sample.id, "prompt": prompt_text(sample)}
    if verdict.good and verdict.bad:
        good, bad = verdict.sides()
        message = f"the chosen scores {number(min(good))}, and the rejected {number(max(bad))}"
        details["chosen"] = _text(labelled.good[good.index(min(good))])
        details["rejected"] = _text(labelled.bad[bad.index(max(bad))])
    else:
        (scored,) = verdict.good or verdict.bad
        mistake = "a false reject" if verdict.good else "a false accept"
        message = f"{mistake}: it scores {number(scored.score)}: {scored.reason}"
        details |= {"completion": _text(sample), "answer": sample.answer}
    return Finding("worst disagreements", labelled.row.where, message, name, details)


def _describe(comparison: Comparison) -> str:
    (first, second), (low, high) = comparison.rewards, comparison.interval
    figures = (
        f"{first} less {second} is {100 * comparison.difference:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f}) "
        f"on {comparison.rows} rows, p = {comparison.p_value:.2g}"
    )
    if comparison.better is None:
        return f"{first} and {second} do not differ beyond noise: {figures}."
    return f"{comparison.better} beats {second if comparison.better == first else first}: {figures}."


def _threshold_notes(
    agreements: Mapping[str, Agreement], verdicts: Mapping[str, Sequence[Verdict | None]], threshold: float
) -> Iterator[str]:
    for name, figures in agreements.items():
        scores = [each.score for row in verdicts[name] if row for each in (*row.good, *row.bad)]
        if figures.auc is not None and figures.scale and not min(scores) < threshold < max(scores):
            yield (
                f"{name} scores from {number(min(scores))} to {number(max(scores))}, all on one side of "
                f"{number(threshold)}. Judge it by its AUC, or give a --threshold."
            )


def _scale_notes(agreements: Mapping[str, Agreement], job: Job) -> Iterator[str]:
    written = {}
    for reward in job.rewards or ():
        spec = RewardSpec.model_validate(reward)
        unweighted = spec.model_dump(exclude_defaults=True, exclude={"weight"})
        written[spec.name or spec.type] = unweighted if len(unweighted) > 1 else spec.type
    for name, figures in agreements.items():
        if scale := figures.scale:
            numbers = ", ".join(f"{key}: {value:.6g}" for key, value in scale.items())
            yield f"To standardise {name}: {{type: scale, rewards: [{json.dumps(written.get(name, name))}], {numbers}}}"


def _tables(agreements: Mapping[str, Agreement], preferences: bool, rows: int) -> Iterator[Table]:
    def cells(figures: Accuracy) -> list[object]:
        low, high = figures.interval or (0, 0)
        accuracy = (
            ["-", "-"]
            if figures.accuracy is None
            else [f"{figures.accuracy:.1%}", f"{100 * low:.1f}-{100 * high:.1f}"]
        )
        mistakes = figures.ties if preferences else f"{figures.false_accepts}, {figures.false_rejects}"
        return [*accuracy, mistakes, f"{figures.null_share:.1%}"]

    headings = ["accuracy", "95% interval", "ties" if preferences else "false accepts, rejects", "null"]
    lines = []
    for name, figures in agreements.items():
        bias = "-" if figures.length_bias is None else f"{figures.length_bias:+.2f}"
        auc = "-" if figures.auc is None else f"{figures.auc:.3f}"
        lines.append([name, *cells(figures), bias, *([] if preferences else [auc])])
    yield table(
        [f"reward, on {rows} rows", *headings, "length bias", *([] if preferences else ["AUC"])], lines
    )
    for name, figures in agreements.items():
        if len(figures.subsets) > 1:
            subsets = islice(figures.subsets.items(), MAX_SUBSETS)
            more = f" ({MAX_SUBSETS} of {len(figures.subsets)})" if len(figures.subsets) > MAX_SUBSETS else ""
            lines = [[subset, part.scored, *cells(part)] for subset, part in subsets]
            yield table([f"{name}, by subset{more}", "scored", *headings], lines)
