"""`rewardline score`: samples in, one result per line out."""

import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from rewardline.client.schema import Component, Result
from rewardline.commands.job import Job, takes_job
from rewardline.commands.score_file import read_scores, to_line
from rewardline.commands.stream import Scoring
from rewardline.commands.terminal import console, table
from rewardline.data.reader import Reader, Row
from rewardline.errors import ConfigError, DataError, RewardlineError
from rewardline.internal.text import printable


@takes_job
def command(
    job: Job,
    output: Annotated[Path | None, typer.Option(help="Where results go; by default standard output.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep the results that --output has.")] = False,
) -> None:
    """Score a data set, writing one result per line."""
    if not score(job, output, resume):
        raise typer.Exit(1)


def score(job: Job, output: Path | None, resume: bool) -> bool:
    """Returns whether any row got a score."""
    reader = Reader(job.source)
    if resume and not output:
        raise ConfigError("needs the --output to continue", "--resume")
    if output and output.is_file() and any(file.exists() and output.samefile(file) for file in reader.files):
        raise DataError(f"{output} is the file being scored; choose another --output")
    earlier = read_scores(output) if resume and output and output.exists() else iter(())
    summary = Totals()
    kept_rows = kept_bytes = 0

    def keep_earlier_result(row: Row) -> None:
        nonlocal kept_rows, kept_bytes
        if saved := next(earlier, None):
            saved.confirm(row)
            if saved.result.fingerprint != connection.fingerprint:
                raise DataError(
                    f"{saved.where} was scored with other rewards; give those, or another --output"
                )
            summary.add(saved.result)
            kept_rows, kept_bytes = kept_rows + 1, saved.end

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with job.connect() as connection:
        scoring = Scoring(connection, reader, keep_earlier_result)
        if extra := next(earlier, None):
            raise DataError(f"{extra.where} is the result of no row: {job.source} has only {scoring.total}")
        with _opened(output, kept_bytes) as lines:
            for window in scoring.results(skip=kept_rows):
                for row, result in window:
                    lines.write(to_line(row.sample, result, connection.fingerprint))
                    summary.add(result)
                lines.flush()
    summary.show()
    if connection.judge_usage.calls:
        console.print(str(connection.judge_usage))
    return summary.has_scores


@contextmanager
def _opened(output: Path | None, keep: int) -> Iterator[BinaryIO]:
    """The destination, after its first `keep` bytes."""
    if output is None:
        yield sys.stdout.buffer
        return
    try:
        with output.open("r+b") if keep else output.open("wb") as file:
            if keep:
                file.seek(keep - 1)
                if file.read(1) != b"\n":
                    file.write(b"\n")
                file.truncate()
            yield file
    except OSError as error:
        raise DataError(f"{output} cannot be written: {error.strerror}") from None
    except (KeyboardInterrupt, RewardlineError):
        console.print(f"The results so far are in {printable(str(output))}; continue with --resume.")
        raise


@dataclass
class Tally:
    statuses: Counter[str] = field(default_factory=Counter)
    sum: float = 0.0

    def add(self, verdict: Result | Component) -> None:
        self.statuses[verdict.status] += 1
        self.sum += verdict.score or 0.0


class Totals:
    """Each reward's mean and statuses, and an example of each kind of failure."""

    def __init__(self) -> None:
        self._total = Tally()
        self._rewards: dict[str, Tally] = defaultdict(Tally)
        self._examples: dict[tuple[str, str], str] = {}

    @property
    def has_scores(self) -> bool:
        return self._total.statuses["ok"] > 0

    def add(self, result: Result) -> None:
        self._total.add(result)
        for name, component in result.components.items():
            self._rewards[name].add(component)
            if component.status in ("invalid", "error"):
                example = f"row {self._total.statuses.total()}: {component.reason}"
                self._examples.setdefault((name, component.status), example)

    def show(self) -> None:
        statuses = ("ok", "skipped", "invalid", "error")
        rows = []
        for name, tally in (*self._rewards.items(), ("total", self._total)):
            mean = f"{tally.sum / tally.statuses['ok']:.4f}" if tally.statuses["ok"] else "-"
            rows.append([name, mean, *(tally.statuses[status] for status in statuses)])
        console.print(table(["reward", "mean", *statuses], rows), soft_wrap=False)
        for (name, status), example in self._examples.items():
            console.print(printable(f"First {status} of {name}, {example}", 500))
        if skipped := self._total.statuses["skipped"]:
            console.print(f"No reward applied to {skipped} of {self._total.statuses.total()} rows.")
        if not self.has_scores:
            console.print("error: no row got a score")
