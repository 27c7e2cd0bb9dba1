"""Messages over a descriptor, each behind its length.

A sender that may be hostile writes JSON. One that the receiver trusts uses `marshal`, which is several times
faster and can carry compiled code.
"""

import _socket
import array
import json
import marshal
import os
from typing import Any

MAX_BYTES = 64 << 20
_MARSHAL_VERSION = 2  # later ones show which objects the sender also holds elsewhere
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def send(descriptor: int, message: Any) -> None:
    write(descriptor, _encode(message).encode())


def receive(descriptor: int) -> Any:
    """Raises `EOFError` if the sender has gone, and `ValueError` if this is no message."""
    size = int.from_bytes(_read(descriptor, 4))
    if size > MAX_BYTES:
        raise ValueError("the message is too large")
    return json.loads(_read(descriptor, size).decode())


def pack(message: Any) -> bytes:
    """Encode a message for a receiver that calls `receive_trusted`."""
    return marshal.dumps(message, _MARSHAL_VERSION)


def send_trusted(descriptor: int, message: Any) -> None:
    write(descriptor, pack(message))


def receive_trusted(descriptor: int) -> Any:
    return marshal.loads(_read(descriptor, int.from_bytes(_read(descriptor, 4))))


def receive_descriptors(connection: _socket.socket, size: int) -> tuple[bytes, list[int]]:
    """Receive from `socket.send_fds`. Importing `socket` would slow every fork."""
    data, ancillary, _, _ = connection.recvmsg(size, _socket.CMSG_SPACE(64))
    return data, [each for _, _, packed in ancillary for each in array.array("i", packed)]


def write(descriptor: int, body: bytes) -> None:
    data = memoryview(len(body).to_bytes(4) + body)
    while data:
        data = data[os.write(descriptor, data) :]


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
