"""The options and exit codes that the commands share."""

import errno
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, ParamSpec

import typer

from rewardline.commands.terminal import Report
from rewardline.errors import RewardlineError

FINDINGS, TROUBLE = 1, 2
"""Exit codes, as those of grep and diff."""
_HOST_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EPIPE)
"""These need no traceback."""

P = ParamSpec("P")

AsJson = Annotated[bool, typer.Option("--json", help="Print every finding, as one JSON object.")]
Examples = Annotated[int, typer.Option(min=0, help="How many findings of each kind to print.")]
Template = Annotated[
    str | None, typer.Option(help="How your reward wants an answer stated, such as 'FINAL: {answer}'.")
]


def with_exit_codes(command: Callable[P, None], reports_findings: bool) -> Callable[P, None]:
    """A crash exits with `TROUBLE`, where Python would give 1. So does any error of a command that has findings."""

    @wraps(command)
    def run(*arguments: P.args, **keywords: P.kwargs) -> None:
        try:
            return command(*arguments, **keywords)
        except typer.Exit:
            raise
        except (RewardlineError, SystemExit) as error:  # rich exits with 1 when its reader has gone
            if not reports_findings:
                raise
            message = f"error: {error if isinstance(error, RewardlineError) else 'the output was cut short'}"
        except Exception as error:
            is_plain = isinstance(error, OSError) and error.errno in _HOST_ERRORS
            message = f"error: {error}" if is_plain else traceback.format_exc()
        with suppress(OSError):  # standard error may be on the full disk too
            print(message, file=sys.stderr, flush=True)
        raise typer.Exit(TROUBLE)

    return run


def finish(report: Report, as_json: bool, examples: int) -> None:
    report.show(as_json, examples)
    sys.stdout.flush()
    raise typer.Exit(FINDINGS if report.findings else 0)
