"""The options and exit codes that the commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from rewardline.commands.terminal import Report, console
from rewardline.errors import RewardlineError

FINDINGS, TROUBLE = 1, 2
"""Exit codes, as those of grep and diff."""

AsJson = Annotated[bool, typer.Option("--json", help="Print every finding, as one JSON object.")]
Examples = Annotated[int, typer.Option(min=0, help="How many findings of each kind to print.")]
Template = Annotated[
    str | None, typer.Option(help="How your reward wants an answer stated, such as 'FINAL: {answer}'.")
]


@contextmanager
def trouble_is_no_finding() -> Iterator[None]:
    try:
        yield
    except RewardlineError as error:
        console.print(f"error: {error}")
        raise typer.Exit(TROUBLE) from None


def finish(report: Report, as_json: bool, examples: int) -> None:
    report.show(as_json, examples)
    raise typer.Exit(FINDINGS if report.findings else 0)
