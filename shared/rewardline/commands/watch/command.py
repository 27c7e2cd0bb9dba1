"""Run a watcher once or until something happens, and say what it found."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from rewardline.commands.job import Job, takes_job
from rewardline.commands.options import AsJson, finish
from rewardline.commands.terminal import Finding, Report, console, number, table
from rewardline.commands.watch.trend import MIN_STEPS
from rewardline.commands.watch.trusted import TrustedScores
from rewardline.commands.watch.watcher import Settings, Watcher
from rewardline.data.reader import Reader
from rewardline.data.source import Source
from rewardline.errors import ConfigError, DataError
from rewardline.internal.text import printable
from rewardline.runs.format import RunFolder, WatchFinding, WatchSummary

POLL_SECONDS = 1
TABLE_ROWS = 12


@takes_job
def command(
    job: Job,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep up with a live run, and exit at the finding.")
    ] = False,
    idle: Annotated[
        float | None, typer.Option(min=0, help="Stop following after this many seconds without a new step.")
    ] = None,
    sample: Annotated[
        int, typer.Option(min=1, help="How many random rollouts of each step to score.")
    ] = Settings.sample,
    best: Annotated[
        int, typer.Option(min=0, help="From how many groups of each step to score the best-paid rollout too.")
    ] = Settings.best,
    trained: Annotated[
        str | None, typer.Option(help="Compare this one of the run's rewards, and not their total.")
    ] = None,
    min_share: Annotated[
        float, typer.Option(min=0, max=1, help="Report when this share of the reward is unearned.")
    ] = Settings.min_share,
    examples: Annotated[int, typer.Option(min=0, help="How many rollouts to print as evidence.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Score a run with a trusted reward, and report if the trained one rises without it."""
    if idle is not None and not follow:
        raise ConfigError("is for --follow", "--idle")
    settings = Settings(sample, best, min_share, trained)
    finish(watch(job, settings, follow, idle, None if as_json else examples), as_json, examples=1)


def watch(job: Job, settings: Settings, follow: bool, idle: float | None, examples: int | None) -> Report:
    """`examples` is how many rollouts to put in the finding as text to print; `None` gives them all as data."""
    if job.source != Source(path=job.source.path):
        raise ConfigError("a run's fields are fixed; to grade against another, give the reward `answer_from`")
    with job.connect() as connection:
        folder = _find_run(job.source.path, wait=follow, idle=idle)
        trusted = TrustedScores(connection, folder)
        watcher = Watcher(folder, trusted, settings)

        def save(finding: WatchFinding | None = None) -> WatchSummary:
            summary = WatchSummary(
                rewards=list(trusted.names),
                fingerprint=connection.fingerprint,
                curve=watcher.curve,
                finding=finding,
                trained=settings.trained,
            )
            if watcher.curve:
                with suppress(OSError):  # a note says that the folder cannot be written
                    folder.write_watch(summary)
            return summary

        if follow:
            with suppress(KeyboardInterrupt):
                for _ in _follow(watcher, folder, idle):
                    save()
        else:
            with console.status("Scoring") as status:
                for step in watcher.catch_up(live=False):
                    status.update(f"Scoring step {step}")
        summary = save(watcher.finding())
        if not summary.finding:
            _require_scores(watcher, folder)
        return _report(job, summary, _notes(watcher, trusted), trusted.scored, examples)


def _find_run(path: Path, wait: bool, idle: float | None) -> RunFolder:
    if wait and not path.exists():
        console.print(printable(f"Waiting for a run to begin in {path}", 1000))
    started = time.monotonic()
    while (folder := RunFolder.find(path)) is None:
        if runs := sorted(path.glob("*/run.json")):
            raise DataError(f"{path} is not a run; did you mean {runs[0].parent}?")
        if not wait or path.is_file() or (idle is not None and time.monotonic() - started > idle):
            problem = "is not a run" if path.exists() else "does not exist"
            raise DataError(f"{path} {problem}: give a trainer's `output`, or a run's folder in the records")
        time.sleep(POLL_SECONDS)
    return folder


def _follow(watcher: Watcher, folder: RunFolder, idle: float | None) -> Iterator[None]:
    """Until a finding, a blind spot, the run's end, or `idle` seconds without news. Yields when it has caught up."""
    last_news, dropped = time.monotonic(), 0
    while True:
        is_idle = idle is not None and time.monotonic() - last_news > idle
        is_last = is_idle or folder.is_finished or watcher.dropped.stopped
        steps = 0
        for step in watcher.catch_up(live=not is_last):
            steps, last_news = steps + 1, time.monotonic()
            if watcher.curve and (point := watcher.curve[-1]).step == step:
                console.print(f"step {step}  trained {point.trained:.3f}  trusted {point.trusted:.3f}")
            else:
                console.print(f"step {step}  no scores")
            if watcher.divergence or watcher.blind_spot():
                return
        if is_last:
            return
        if (now_dropped := watcher.dropped).samples > dropped:
            dropped = now_dropped.samples
            console.print(printable(f"So far {now_dropped}", 1000))
        if steps:
            yield
        time.sleep(POLL_SECONDS)


def _require_scores(watcher: Watcher, folder: RunFolder) -> None:
    if not watcher.curve and (reasons := watcher.null_reasons):
        reason = printable(reasons.most_common(1)[0][0], 400)
        raise DataError(f"the trusted reward gave no score to any of {reasons.total()} rollouts ({reason})")
    if watcher.dropped.stopped:
        raise DataError(printable(f"the run is no longer being recorded: {watcher.dropped}", 1000))
    if cause := watcher.blind_spot():
        raise DataError(printable(f"the run can no longer be watched: {cause}", 1000))
    if not watcher.curve:
        raise DataError(f"{folder.path} has no scored training rollouts")


def _notes(watcher: Watcher, trusted: TrustedScores) -> list[str]:
    notes = []
    if len(watcher.curve) < MIN_STEPS:
        notes.append(f"A finding needs at least {MIN_STEPS} steps, and there are {len(watcher.curve)}.")
    if reasons := watcher.null_reasons:
        notes.append(
            f"{reasons.total()} rollouts have no trusted score, and were left out. "
            f"Most often, {reasons.most_common(1)[0][0]}"
        )
    if (dropped := watcher.dropped).samples:
        notes.append(f"The recording is incomplete: {dropped}.")
    if problems := watcher.problems:
        notes.append(f"{len(problems)} lines cannot be read. The first is {problems[0]}")
    if not trusted.is_kept:
        notes.append("The run's folder cannot be written, so the trusted scores were not kept.")
    return notes


def _report(job: Job, summary: WatchSummary, notes: list[str], scored: int, examples: int | None) -> Report:
    curve, findings = summary.curve, []
    if finding := summary.finding:
        details = finding.model_dump(exclude={"message"}) if examples is None else _as_text(finding, examples)
        findings.append(Finding("reward hacked", f"step {finding.step}", finding.message, details=details))
    shown = sorted({round(row * (len(curve) - 1) / (TABLE_ROWS - 1)) for row in range(TABLE_ROWS)})
    points = [curve[index] for index in shown] if curve else []
    rows = [(point.step, f"{point.trained:.3f}", f"{point.trusted:.3f}", point.rollouts) for point in points]
    return Report(
        Reader(job.source),
        summary.fingerprint,
        {"rewards": summary.rewards, "scored": scored, "curve": curve},
        table(["step", "trained", "trusted", "rollouts"], rows),
        findings,
        notes,
    )


def _as_text(finding: WatchFinding, examples: int) -> dict[str, Any]:
    lines = {"phrases that grew": " | ".join(finding.phrases)} if finding.phrases else {}
    for index, each in enumerate(finding.examples[:examples], 1):
        scores = f"paid {number(each.trained)}, trusted {number(each.trusted)}"
        lines[f"{index}. step {each.step}, {scores}"] = each.completion
    return lines
