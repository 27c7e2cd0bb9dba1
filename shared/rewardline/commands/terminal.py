"""What these commands print. Users' text is never markup, and never a terminal code."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from rewardline.data.reader import Reader
from rewardline.internal.json_text import encode
from rewardline.internal.text import printable

FORMAT_VERSION = 1

_plain_console = partial(Console, markup=False, highlight=False, emoji=False, soft_wrap=True)
console = _plain_console(stderr=True)


@contextmanager
def progress_bar(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, redirect_stdout=False) as progress:
        yield partial(progress.advance, progress.add_task(label, total=total, completed=done))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    drawn = Table(*(printable(heading) for heading in headings))
    for column in drawn.columns:
        column.overflow = "fold"  # an ellipsis would hide the end of a name or a number
    for row in rows:
        drawn.add_row(*(printable(str(cell)) for cell in row))
    return drawn


def number(score: float | None) -> str:
    return "null" if score is None else f"{score:.6g}"


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    where: str
    message: str
    reward: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """The values that are text are printed under the message. The JSON has them all."""


@dataclass
class Report:
    reader: Reader
    fingerprint: str | None
    summary: dict[str, Any]
    table: RenderableType
    findings: list[Finding]
    notes: list[str]

    def show(self, as_json: bool, examples: int) -> None:
        if as_json:
            head = {
                "format_version": FORMAT_VERSION,
                "data": str(self.reader.source),
                "fingerprint": self.fingerprint,
            }
            tail = {"findings": list(map(asdict, self.findings)), "notes": self.reader.notes + self.notes}
            sys.stdout.buffer.write(
                encode(head | {"columns": self.reader.columns} | self.summary | tail) + b"\n"
            )
            return
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        out = _plain_console()
        out.print(self.table, soft_wrap=False)
        alike = defaultdict(list)
        for finding in self.findings:
            alike[f"{finding.reward}: {finding.kind}" if finding.reward else finding.kind].append(finding)
        for title, findings in alike.items():
            more = f" (the first {examples} of {len(findings)})" if len(findings) > examples else ""
            out.print(f"\n{printable(title)}{more}", style="bold")
            for finding in findings[:examples]:
                out.print(f"  {printable(finding.where)}: {printable(finding.message, 400)}")
                for key, text in finding.details.items():
                    if isinstance(text, str):
                        out.print(f"    {key}: {printable(text) or '(empty)'}", style="dim")
        out.print()
        for note in self.notes:
            out.print(printable(note, 1000))
        total = len(self.findings)
        out.print(f"{total or 'No'} finding{'' if total == 1 else 's'}.", style="bold")
