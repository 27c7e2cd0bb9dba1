"""Bytes into text, and users' text into something that is safe to print."""

import io
import json
import re
from typing import TextIO

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def as_text(file: io.BufferedReader, encoding: str | None = None, errors: str = "strict") -> TextIO:
    """Decode as Unicode. A code page must be named in `encoding`, since its bytes do not say which it is."""
    unicode = json.detect_encoding(file.peek(4))
    return io.TextIOWrapper(file, encoding if encoding and unicode == "utf-8" else unicode, errors)


def printable(text: str, limit: int = 200) -> str:
    """One line with no terminal codes. A long text loses its middle, since answers come at the end."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
