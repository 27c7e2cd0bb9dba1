"""Pickled messages over a Unix socket, between processes of one service."""

import asyncio
import pickle
import socket
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

HEADER = 8
"""Bytes of the length that comes before each pickle."""
SEND_BUFFER_BYTES = 4 << 20
"""With room for a whole message, the sender writes it once and does not wake as the other end reads."""


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(HEADER) + body


class Channel(asyncio.Protocol):
    """One end of the socket. `receive` is given the messages that arrived together."""

    def __init__(self, receive: Callable[[list[Any]], None]) -> None:
        self.closed = asyncio.Event()
        self._receive = receive
        self._buffer = bytearray()
        self._transport: asyncio.Transport | None = None

    def send(self, message: object) -> None:
        if self._transport and not self._transport.is_closing():
            pieces: list[bytes] = []  # a pickler hands over a large value as it is, without a copy
            pickle.dump(message, SimpleNamespace(write=pieces.append), pickle.HIGHEST_PROTOCOL)
            self._transport.writelines([sum(map(len, pieces)).to_bytes(HEADER), *pieces])

    def pause_reading(self, seconds: float) -> None:
        """Let messages gather: waking for one costs more than handling it."""
        if (transport := self._transport) and not transport.is_closing():
            transport.pause_reading()
            asyncio.get_running_loop().call_later(seconds, _resume_reading, transport)

    def close(self) -> None:
        self.closed.set()
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def data_received(self, data: bytes) -> None:
        buffer, start, messages = self._buffer, 0, []
        buffer += data
        with memoryview(buffer) as view:
            while (end := start + HEADER + int.from_bytes(view[start : start + HEADER])) <= len(view):
                messages.append(pickle.loads(view[start + HEADER : end]))
                start = end
        del buffer[:start]
        if messages and not self.closed.is_set():
            self._receive(messages)


def _resume_reading(transport: asyncio.Transport) -> None:
    if not transport.is_closing():
        transport.resume_reading()
