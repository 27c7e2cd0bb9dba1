"""`rewardline train`, `eval`, `vllm` and `list`. Their work is in the trainer, imported only when they run."""

import gc
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from rewardline.internal.extras import require


def train(
    config: Annotated[Path, typer.Argument(help="The run, in YAML.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(help="Such as steps=100 or data.eval=x.jsonl.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue from the last checkpoint.")] = False,
    allow_changed_reward: Annotated[
        bool, typer.Option("--allow-changed-reward", help="Resume although the rewards' fingerprint differs.")
    ] = False,
) -> None:
    """Train a policy against the reward service."""
    _load("launch").launch(config, overrides or [], resume, allow_changed_reward)


def evaluate(
    config: Annotated[Path, typer.Argument(help="A run's config, with data.eval.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(help="Such as model=runs/demo/final or eval.samples=8.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    output: Annotated[Path, typer.Option(help="Where to write each prompt's pass rate.")] = Path(
        "pass-rates.jsonl"
    ),
    between: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="The pass rates to keep, both included."),
    ] = None,
    rows: Annotated[
        Path | None, typer.Option(help="Where to write the rows that are kept, as they were.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(help="A new folder for the scored completions, for `export` and `report`.")
    ] = None,
) -> None:
    """Sample and score held-out prompts, without training."""
    _load("evaluate").run(config, overrides or [], as_json, output, rows, between, save)


def serve_vllm(
    config: Annotated[Path, typer.Argument(help="The run, whose generator.url says where to listen.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="Overrides such as model=x, then flags for `vllm serve`.")
    ] = None,
) -> None:
    """Start a vLLM server with the flags that a run needs."""
    _load("serve_vllm", extra="vllm").start(config, arguments or [])


def list_algorithms(
    plugins: Annotated[list[Path] | None, typer.Argument(help="Files that register more.")] = None,
) -> None:
    """List the losses, advantage estimators and presets, with their defaults."""
    _load("listing").show(plugins or [])


def _load(module: str, extra: str = "train") -> ModuleType:
    """Import a trainer module. The garbage collector is paused, since it would spend seconds on torch's objects."""
    gc.disable()
    try:
        require(extra)
        return import_module(f"rewardline_trainer.{module}")
    finally:
        gc.freeze()
        gc.enable()
