"""A page's script and style, which it holds inline so that it is one document."""

import base64
import hashlib
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from rewardline.internal import json_text


def script(folder: Traversable, *names: str) -> str:
    """The shared script, followed by the page's own files."""
    return _join(files(__package__) / "shared.js", *(folder / name for name in names))


def style(folder: Traversable) -> str:
    return _join(files(__package__) / "shared.css", folder / "page.css")


def embedded_json(value: Any) -> str:
    """JSON that cannot end the element that holds it."""
    return json_text.encode(value).decode().replace("<", "\\u003c")


def policy_hash(source: str) -> str:
    """How a Content-Security-Policy allows this inline source and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _join(*sources: Traversable) -> str:
    return "\n".join(source.read_text("utf-8") for source in sources)
