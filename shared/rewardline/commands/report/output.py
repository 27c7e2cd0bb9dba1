"""Write the page, and print a summary of what went wrong in the runs."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from rewardline.commands.report import page
from rewardline.commands.report.run import read_runs
from rewardline.commands.report.steps import parse_steps
from rewardline.commands.report.summary import Summary, findings, headlines, notes, summarise, warnings
from rewardline.errors import ConfigError
from rewardline.internal.text import printable

RUNS_PER_TABLE = 3


def report(runs: list[Path], output: Path, as_json: bool, steps: Sequence[str] = ()) -> int:
    """Write the page, print the summary, and give the exit code: 1 if there are findings."""
    if output.is_file() and output.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"{output} exists and is not an HTML file; choose another name", "--output")
    read = read_runs(runs, parse_steps(steps))
    summaries = [summarise(run) for run in read]
    html = page.render(read, summaries)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(html, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"{output} cannot be written: {error.strerror}", "--output") from None
    if as_json:
        print(json.dumps({"output": str(output), "runs": list(map(asdict, summaries))}, indent=2))
    else:
        _print_table(summaries, output)
    return int(any(summary.findings for summary in summaries))


def _print_table(summaries: Sequence[Summary], output: Path) -> None:
    console = Console(markup=False, emoji=False, highlight=False)

    def fit(text: str) -> str:
        return text.replace("→", "to").encode(console.encoding, "replace").decode(console.encoding)

    for first in range(0, len(summaries), RUNS_PER_TABLE):
        some = summaries[first : first + RUNS_PER_TABLE]
        table = Table(
            "", *(Column(fit(each.name), overflow="fold") for each in some), box=None, pad_edge=False
        )
        table.add_row("Progress", *(each.progress for each in some))
        for metric, label in headlines(summaries).items():
            table.add_row(label, *(fit(each.headline(metric)) for each in some))
        for source in dict.fromkeys(source for each in some for source in each.sources):
            for prefix, label in (("", "training"), ("eval/", "held out")):
                metric = f"{prefix}source/{source}/reward"
                if any(metric in each.metrics for each in some):
                    cells = (f"{printable(source)}, {label}", *(each.headline(metric) for each in some))
                    table.add_row(*map(fit, cells))
        console.print(table, "")
    lines = [f"Warning: {text}" for text in warnings(summaries)]
    lines += [f"Finding: {found.message}" for _, found in findings(summaries)] or ["No findings."]
    for line in (*lines, *notes(summaries), f"Wrote {printable(str(output), 1000)}"):
        console.print(fit(line), soft_wrap=True)
