"""`rewardline score`: a file of samples in, one result per line out."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from rewardline._client import Client
from rewardline._errors import DataError
from rewardline._files import read_samples
from rewardline._json import encode
from rewardline._protocol import RewardLike
from rewardline._schema import Component, Result, Sample

FORMAT_VERSION = 1
WINDOW = 4096


def score_file(client: Client, path: Path, rewards: Sequence[RewardLike] | None, output: Path | None) -> None:
    if output and output.exists() and path.exists() and output.samefile(path):
        raise DataError(f"{output} is the file being scored; choose another --output")
    # A first pass finds any broken row before work starts, and where each group ends.
    piped = None if path.is_file() else list(read_samples(path))  # a pipe can be read only once
    total, group_ends = 0, {}
    for total, sample in enumerate(read_samples(path) if piped is None else piped, 1):
        if sample.group is not None:
            group_ends[str(sample.group)] = total
    if not total:
        raise DataError(f"{path} has no rows")
    fingerprint = client.score([], rewards).fingerprint
    stamp = {"fingerprint": fingerprint, "format_version": FORMAT_VERSION}

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    progress = Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=console, redirect_stdout=False
    )
    summary = Summary()
    try:
        destination = output.open("wb") if output else nullcontext(sys.stdout.buffer)
    except OSError as error:
        raise DataError(f"{output} cannot be written: {error.strerror}") from None
    with destination as lines, progress:
        task = progress.add_task("Scoring", total=total)
        for window in _windows(read_samples(path) if piped is None else piped, group_ends):
            for result in client.score(window, rewards, fingerprint=fingerprint).results:
                lines.write(encode(vars(result) | stamp) + b"\n")
                summary.add(result)
            lines.flush()
            progress.advance(task, len(window))
    summary.show(console)


def _windows(samples: Iterable[Sample], group_ends: dict[str, int]) -> Iterator[list[Sample]]:
    """Consecutive runs of samples, cut only where no group is open. They grow, so progress shows early."""
    window: list[Sample] = []
    size, open_until = 64, 0
    for row, sample in enumerate(samples, 1):
        window.append(sample)
        if sample.group is not None:
            open_until = max(open_until, group_ends[str(sample.group)])
        if len(window) >= size and row >= open_until:
            yield window
            window, size = [], min(2 * size, WINDOW)
    if window:
        yield window


@dataclass
class Tally:
    statuses: Counter[str] = field(default_factory=Counter)
    sum: float = 0.0

    def add(self, verdict: Result | Component) -> None:
        self.statuses[verdict.status] += 1
        self.sum += verdict.score or 0.0


class Summary:
    """Each reward's mean and statuses, and an example of each kind of failure."""

    def __init__(self) -> None:
        self._total = Tally()
        self._rewards: dict[str, Tally] = defaultdict(Tally)
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, result: Result) -> None:
        self._total.add(result)
        for name, component in result.components.items():
            self._rewards[name].add(component)
            if component.status in ("invalid", "error"):
                example = f"row {self._total.statuses.total()}: {component.reason}"
                self._examples.setdefault((name, component.status), example)

    def show(self, console: Console) -> None:
        statuses = ("ok", "skipped", "invalid", "error")
        table = Table("reward", "mean", *statuses)
        for name, tally in (*self._rewards.items(), ("total", self._total)):
            mean = f"{tally.sum / tally.statuses['ok']:.4f}" if tally.statuses["ok"] else "-"
            table.add_row(name, mean, *(str(tally.statuses[status]) for status in statuses))
        console.print(table)
        for (name, status), example in self._examples.items():
            console.print(f"First {status} of {name}, {example}")
