"""A run's config as the page shows it: by dotted key, and without credentials, since the page is made to be shared."""

import json
from collections.abc import Iterator
from typing import Any

from rewardline.internal.credentials import mask_settings
from rewardline.internal.text import printable
from rewardline.runs.format import RunFolder


def read_settings(folder: RunFolder, notes: list[str]) -> dict[str, Any]:
    if config := folder.read_config():
        return dict(_flatten(config))
    notes.append(f"{folder.config_file.name} is missing or cannot be read.")
    return {}


def show_setting(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return printable(text, 500)


def _flatten(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", mask_settings(value, str(key))
