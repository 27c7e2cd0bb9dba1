"""JSON messages over a descriptor, each behind its length. JSON, because the sender may be hostile."""

import json
import os
from typing import Any

MAX_BYTES = 64 << 20
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def send(descriptor: int, message: Any) -> None:
    body = _encode(message).encode()
    data = memoryview(len(body).to_bytes(4) + body)
    while data:
        data = data[os.write(descriptor, data) :]


def receive(descriptor: int) -> Any:
    """Raises `EOFError` if the sender has gone, and `ValueError` if this is no message."""
    size = int.from_bytes(_read(descriptor, 4))
    if size > MAX_BYTES:
        raise ValueError("the message is too large")
    return json.loads(_read(descriptor, size).decode())


def _read(descriptor: int, size: int) -> bytes:
    parts = []
    while size:
        try:
            parts.append(os.read(descriptor, min(size, 1 << 18)))
        except ConnectionError:
            raise EOFError from None
        if not parts[-1]:
            raise EOFError
        size -= len(parts[-1])
    return b"".join(parts)
