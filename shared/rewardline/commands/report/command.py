"""`rewardline report`: training runs as one HTML page."""

from pathlib import Path
from typing import Annotated

import typer

from rewardline.internal.extras import require


def command(
    runs: Annotated[list[Path], typer.Argument(help="The output folders of one or more runs.")],
    output: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    step: Annotated[
        list[str] | None, typer.Option(help="Also show these steps' rollouts, such as 303 or 300-310,400.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Draw training runs in one self-contained page."""
    require("report")
    from rewardline.commands.report.output import report  # needs the extra

    raise typer.Exit(report(runs, output, as_json, step or []))
