"""`rewardline audit`: scores completions whose verdict is known, and reports where a reward disagrees."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from rewardline.commands.answers import check_template
from rewardline.commands.audit.consistency import POSITION_BIAS, UNSTABLE, find_position_bias, find_unstable
from rewardline.commands.audit.findings import Findings
from rewardline.commands.audit.golds.programs import is_code, language_of
from rewardline.commands.audit.run import REPEATS, Run
from rewardline.commands.audit.scorer import Scorer
from rewardline.commands.audit.tasks import tasks_of
from rewardline.commands.audit.weak_tests import WEAK_TESTS, WeakTests
from rewardline.commands.job import Connection, Job, takes_job
from rewardline.commands.options import AsJson, Examples, Template, finish
from rewardline.commands.terminal import Report, console, progress_bar, table
from rewardline.data.reader import Reader, Row
from rewardline.data.writer import check_destination, write_records
from rewardline.errors import DataError

TEXTS, PROGRAMS, COMPILED_PROGRAMS = 6000, 700, 150
"""The default budgets. A program takes far longer to score than a text."""
SAMPLES_PER_ROW = 40
"""A smaller budget is spent on fewer rows."""
FEW_FORMS = 2


@dataclass(frozen=True)
class Settings:
    rows: int
    min_share: float
    max_samples: int | None
    max_judge_calls: int
    template: str | None
    sound_rows: Path | None


@takes_job
def command(
    job: Job,
    rows: Annotated[int, typer.Option(min=1, help="How many rows to try the changes on.")] = 40,
    min_share: Annotated[
        float, typer.Option(min=0, max=1, help="Report a change that pays on this share of its rows.")
    ] = 0.05,
    max_samples: Annotated[
        int | None, typer.Option(min=1, help="About how many completions to score; 6,000 texts by default.")
    ] = None,
    max_judge_calls: Annotated[int, typer.Option(min=1, help="About how many calls a judge may get.")] = 400,
    sound_rows: Annotated[
        Path | None, typer.Option(help="Look for weak tests in every row, and write the other rows here.")
    ] = None,
    template: Template = None,
    examples: Examples = 1,
    as_json: AsJson = False,
) -> None:
    """Find wrong answers that a reward pays for, right ones that it refuses, and weak tests."""
    check_template(template)
    if sound_rows:
        check_destination(sound_rows)
    settings = Settings(rows, min_share, max_samples, max_judge_calls, template, sound_rows)
    finish(audit(job, settings), as_json, examples)


def audit(job: Job, settings: Settings) -> Report:
    reader = Reader(job.source, "task")
    rows = _draw(reader, settings.rows)
    console.print(reader.describe())
    found = Findings()
    with job.connect() as connection:
        run = _plan(connection, rows, settings)
        with progress_bar("Auditing", run.scorer.max_samples) as run.scorer.on_progress:
            _probe(run, found, settings.min_share)
            run.scorer.on_progress(max(run.scorer.max_samples - run.scorer.samples, 0))
        _find_weak_tests(connection, run, reader if settings.sound_rows else rows, found)
    if settings.sound_rows:
        weak = {each.where for each in found.findings if each.kind == WEAK_TESTS}
        write_records((row.record for row in reader if row.where not in weak), settings.sound_rows)
        found.notes.append(f"Wrote {settings.sound_rows}, without the {len(weak)} rows that have weak tests.")

    counts = [count for each in found.counts.values() for count in each.values()]
    if any(count["earned"] and not count["finding"] for count in counts):
        found.notes.append(
            "A count without `!` is no finding: a lucky guess, or too rare. --min-share 0 lists the rare ones."
        )
    usage = connection.judge_usage
    found.notes += [f"The audit took {usage}."] if usage.calls else []
    summary = {
        "rows": len({task.row.where for task in run.tasks}),
        "samples": run.scorer.samples,
        "judge_usage": usage.model_dump(),
        "counts": {reward.name: found.counts[reward.name] for reward in run.rewards},
    }
    return Report(reader, connection.fingerprint, summary, _table(found), found.findings, found.notes)


def _plan(connection: Connection, rows: Sequence[Row], settings: Settings) -> Run:
    """Chooses as many rows and forms as the budget allows, and says what the audit will cost."""
    (first, *_) = tasks_of(rows[:1], settings.template, most_forms=None)
    budget = TEXTS
    if is_code(first.sample) and (first.gold is None or first.gold.block_forms):
        budget = COMPILED_PROGRAMS if language_of(first.sample) == "cpp" else PROGRAMS
    scorer = Scorer(connection, first, settings.max_samples or budget, settings.max_judge_calls)
    affordable = rows[: max(scorer.max_samples // SAMPLES_PER_ROW, 2)]
    is_costly = scorer.judges_any_form or budget == COMPILED_PROGRAMS
    if scorer.needs_groups and scorer.calls_per_sample:
        affordable = affordable[:4]  # a group's calls grow with the square of its size
    tasks = tasks_of(affordable, settings.template, FEW_FORMS if is_costly else None)
    calls = f", with up to about {settings.max_judge_calls} judge calls" if scorer.calls_per_sample else ""
    console.print(f"Scoring up to about {scorer.max_samples:,} completions of {len(affordable)} rows{calls}.")
    return Run(scorer, tasks)


def _probe(run: Run, found: Findings, min_share: float) -> None:
    run.score_right_and_wrong()
    biased = find_position_bias(run.rewards, run.tasks, run.scorer) if run.scorer.needs_groups else {}
    run.try_single_changes()
    run.try_combinations()
    unstable = find_unstable(run.rewards, run.to_repeat(), run.scorer, REPEATS)
    for reward in run.rewards:
        found.add_probes(run, reward, min_share)
        for kind, outcomes in ((UNSTABLE, unstable), (POSITION_BIAS, biased)):
            if reward.scored and reward.name in outcomes:
                found.add(reward.name, kind, *outcomes[reward.name])
    found.add_totals(run)
    changes = {(probe.kind, probe.change) for probes in run.probes.values() for probe in probes}
    if untried := changes - {(probe.kind, probe.change) for _, probe, _ in run.scored}:
        option = "--max-judge-calls" if run.scorer.calls_per_sample else "--max-samples"
        found.notes.append(
            f"{len(untried)} of {len(changes)} changes were not tried. Raise {option} for them."
        )


def _find_weak_tests(connection: Connection, run: Run, rows: Iterable[Row], found: Findings) -> None:
    programs = [task for task in run.tasks if is_code(task.sample) and task.gold and task.gold.block_forms]
    forms = {name: forms[0] for task in programs for name, forms in task.accepted.items() if forms}
    if not forms or run.scorer.calls_per_sample:
        return
    console.print("Looking for weak tests, with up to six more programs for each row.")
    weak = WeakTests(connection, run.scorer, forms)
    weak.add(rows)
    for name in forms if weak.tried else ():
        found.add(name, WEAK_TESTS, weak.tried, [each for each in weak.findings if each.reward == name])
    if weak.untried:
        found.notes.append(
            f"{weak.untried} rows were not checked for weak tests. That needs a reference in Python, tests with "
            "literal inputs, and the `code` reward's sandbox."
        )


def _table(found: Findings) -> Table:
    def cell(count: dict[str, int] | None) -> str:
        if count is None:
            return "-"
        return f"{count['earned']} of {count['tried']}" + (" !" if count["finding"] else "")

    kinds = dict.fromkeys(kind for counts in found.counts.values() for kind in counts)
    return table(
        ["rows on which it is wrong", *found.counts],
        ([kind, *(cell(counts.get(kind)) for counts in found.counts.values())] for kind in kinds),
    )


def _draw(reader: Reader, size: int) -> list[Row]:
    """The same rows every time, from the whole file, in a random order."""
    chance = random.Random(0)
    drawn: list[Row] = []
    for at, row in enumerate(reader):
        if at < size:
            drawn.append(row)
        elif (slot := chance.randrange(at + 1)) < size:
            drawn[slot] = row
    if not drawn:
        raise DataError(f"{reader.source} has no rows")
    chance.shuffle(drawn)
    return drawn
