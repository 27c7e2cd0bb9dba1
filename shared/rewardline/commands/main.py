"""The `rewardline` command."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from rewardline.commands import diff, score, serve, train
from rewardline.commands.audit import command as audit
from rewardline.commands.check import command as check
from rewardline.commands.measure import command as measure
from rewardline.commands.report import command as report
from rewardline.commands.watch import command as watch
from rewardline.errors import RewardlineError

app = typer.Typer(
    help="Serve rewards for RL on language models, score and check data with them, and train against them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.command("serve")(serve.serve)
app.command("ray")(serve.serve_on_ray)
app.command("score")(score.command)
app.command("check")(check.command)
app.command("audit")(audit.command)
app.command("diff")(diff.command)
app.command("measure")(measure.command)
app.command("watch")(watch.command)
app.command("train")(train.train)
app.command("eval")(train.evaluate)
app.command("vllm", context_settings={"ignore_unknown_options": True})(train.serve_vllm)
app.command("report")(report.command)
app.command("list")(train.list_algorithms)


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
