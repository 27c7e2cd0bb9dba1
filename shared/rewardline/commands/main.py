"""The `rewardline` command."""

import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from rewardline.commands import diff, score, serve, train
from rewardline.commands.audit import command as audit
from rewardline.commands.check import command as check
from rewardline.commands.export import command as export
from rewardline.commands.measure import command as measure
from rewardline.commands.options import with_exit_codes
from rewardline.commands.report import command as report
from rewardline.commands.watch import command as watch
from rewardline.errors import RewardlineError

app = typer.Typer(
    help="Serve rewards for RL on language models, score and check data with them, and train against them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve.serve,
    "ray": serve.serve_on_ray,
    "score": score.command,
    "check": check.command,
    "audit": audit.command,
    "diff": diff.command,
    "measure": measure.command,
    "watch": watch.command,
    "train": train.train,
    "eval": train.evaluate,
    "vllm": train.serve_vllm,
    "report": report.command,
    "export": export.command,
    "list": train.list_algorithms,
}
REPORTING = {"check", "audit", "diff", "measure", "watch", "report"}
"""The commands whose exit code 1 can only mean a finding."""

for _name, _command in COMMANDS.items():
    _register = app.command(_name, context_settings={"ignore_unknown_options": _name == "vllm"})
    _register(with_exit_codes(_command, reports_findings=_name in REPORTING))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rewardline {version('rewardline')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="rewardline")
    except RewardlineError as error:
        sys.exit(f"error: {error}")
