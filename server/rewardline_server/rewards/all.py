"""Importing this module registers every built-in reward: a file here, or a folder's `reward.py`."""

import importlib
import pkgutil
from pathlib import Path

_FOLDER = Path(__file__).parent

for _entry in pkgutil.iter_modules([str(_FOLDER)]):
    _inside = ".reward" if (_FOLDER / _entry.name / "reward.py").exists() else ""
    importlib.import_module(f"{__package__}.{_entry.name}{_inside}")
