"""One request: its body, read within the limits, and its connection while it is scored."""

import asyncio
import zlib
from collections.abc import Callable, Iterator
from typing import Self

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from rewardline import RequestError
from rewardline_server.samples.slices import yield_to_loop
from rewardline_server.scoring.quota import Overloaded
from rewardline_server.scoring.service import Service
from rewardline_server.telemetry.logs import LogFields

REQUEST_BYTES = 16 << 10
"""About what an open request costs besides its body."""
LARGE_BODY = 1 << 20
"""A smaller one is parsed at once, so that a refusal does not wait behind accepted work."""
INFLATE_STEP = 1 << 20
TICK = 0.25
"""Seconds. Most requests are answered sooner, and save the cost of a task that watches the connection."""
BUSY_BYTES = 200 * REQUEST_BYTES
STALL_SECONDS = 60.0
"""A sender's machine can vanish without closing its connections."""

# Without the second header, nginx would hold heartbeats back.
_STREAMED_HEADERS = [(b"content-type", b"application/json"), (b"x-accel-buffering", b"no")]


class ServiceRequest(Request):
    """A `with` block on it ends in `ClientDisconnect` if the caller hangs up, and in a 408 if the body stalls."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        super().__init__(scope, receive, send)
        self.service: Service = scope["service"]
        self.log_fields: LogFields = scope["log_fields"]
        self._held = 0
        self._silent_for: float | None = None
        """Seconds since the last piece of the body, while it is being read."""
        self._cause: Callable[[], Exception] | None = None
        self._has_begun_response = False

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        # Under load even quick requests take long, and watching them all would slow the service further.
        delay = TICK * min(1 + self.service.bodies.held() / BUSY_BYTES, 8)
        self._watcher: asyncio.TimerHandle | asyncio.Task[None] = task.get_loop().call_later(
            delay, self._tick
        )
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.service.bodies.release(self._held)
        self.service.metrics.queued_bytes.set(self.service.bodies.held())
        self._watcher.cancel()
        if self._cause and kind is asyncio.CancelledError and not self._task.uncancel():
            raise self._cause() from None

    async def read(self) -> bytes:
        """The body, decompressed."""
        self._silent_for = 0.0
        body = await self._read()
        self._silent_for = None
        if len(body) > LARGE_BODY:
            await yield_to_loop()
        return body

    async def send_heartbeat(self) -> None:
        """Begin a 200 response with a space, which JSON ignores and which restarts the caller's read timeout."""
        if not self._has_begun_response:
            self._has_begun_response = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAMED_HEADERS})
        await self._send({"type": "http.response.body", "body": b" ", "more_body": True})

    async def respond(self, response: Response) -> None:
        if self._has_begun_response:
            await self._send({"type": "http.response.body", "body": response.body})
        else:
            await response(self.scope, self._receive, self._send)

    def _tick(self) -> None:
        if self._silent_for is None:
            self._watcher = asyncio.create_task(self._watch())
        elif self._silent_for < STALL_SECONDS:
            self._silent_for += TICK
            self._watcher = self._task.get_loop().call_later(TICK, self._tick)
        else:
            self._end(
                lambda: RequestError(f"no more of the body came for {STALL_SECONDS:g} s", 408, "stalled")
            )

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._end(ClientDisconnect)

    def _end(self, cause: Callable[[], Exception]) -> None:
        self._cause = cause
        self._task.cancel()

    async def _read(self) -> bytes:
        inflater = None
        for name, value in self.scope["headers"]:
            if name == b"content-length" and value.isdigit():
                self._check_size(int(value))
            elif name == b"content-encoding" and value.lower() not in (b"", b"identity"):
                inflater = _Inflater(value.lower())
        parts, sent, size, more = [], 0, 0, True
        while more:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            data, more = message.get("body", b""), message.get("more_body", False)
            sent, self._silent_for = sent + len(data), 0.0
            self._check_size(sent)
            for part in inflater.feed(data, more) if inflater else (data,):
                parts.append(part)
                size += len(part)
                self._hold(size)
                if inflater:
                    await yield_to_loop()
        return b"".join(parts)

    def _check_size(self, size: int) -> None:
        if size > (limit := self.service.limits.body_mb) << 20:
            raise RequestError(f"the body is larger than {limit} MB; split the request", 413, "too_large")

    def _hold(self, size: int) -> None:
        self._check_size(size)
        bodies = self.service.bodies
        bodies.release(self._held)
        self._held = bodies.try_acquire(REQUEST_BYTES + size) or 0
        self.service.metrics.queued_bytes.set(bodies.held())
        if not self._held:
            raise Overloaded("the service holds as many requests as `limits.queue_mb` allows")


class _Inflater:
    """Decompresses in bounded steps, so that the limits apply before the memory is spent."""

    def __init__(self, encoding: bytes) -> None:
        if encoding not in (b"gzip", b"x-gzip", b"deflate"):
            raise RequestError("the body may be plain, gzip or deflate", 415, "unsupported_encoding")
        self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # either header

    def feed(self, data: bytes, more: bool) -> Iterator[bytes]:
        try:
            while data:
                if self._stream.eof:  # gzip members may follow one another
                    self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
                yield self._stream.decompress(data, INFLATE_STEP)
                data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            if not (more or self._stream.eof):
                yield self._stream.flush()
                if not self._stream.eof:
                    raise zlib.error("it is cut short")
        except zlib.error as error:
            raise RequestError(f"the body cannot be decompressed: {error}", 400, "invalid_encoding") from None
