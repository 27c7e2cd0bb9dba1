"""`rewardline list`: losses, advantage estimators and presets, with their defaults."""

import json
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from rewardline_trainer import advantages, losses
from rewardline_trainer.algorithm.presets import PRESETS
from rewardline_trainer.learner.recipe import load_plugins


def show(plugins: list[Path]) -> None:
    load_plugins(plugins)
    loss_table = Table("loss", "inputs", "defaults")
    for name, entry in losses._LOSSES.items():
        defaults = entry.formula.defaults | {"aggregation": entry.aggregation}
        loss_table.add_row(name, ", ".join(entry.formula.inputs), _inline(defaults))
    estimator_table = Table("advantage", "inputs", "defaults")
    for name, formula in advantages._ESTIMATORS.items():
        estimator_table.add_row(name, ", ".join(formula.inputs), _inline(formula.defaults))
    preset_table = Table("preset", "parts")
    for name, parts in PRESETS.items():
        preset_table.add_row(name, _inline(parts))
    Console(markup=False, highlight=False).print(loss_table, estimator_table, preset_table)


def _inline(settings: dict[str, Any]) -> str:
    return json.dumps(settings)[1:-1].replace('"', "")
