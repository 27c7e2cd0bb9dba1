"""One scoring request's hold on the service: its body, read within the limits, and its caller's presence."""

import asyncio
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Self

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from rewardline import RequestError
from rewardline.internal import json_text
from rewardline_server.config import MAX_DEPTH, Limits
from rewardline_server.samples import raw_json
from rewardline_server.samples.pacing import wait_for_turn
from rewardline_server.scoring.queue_limits import Overloaded, Quota

REQUEST_BYTES = 16 << 10
"""About what an open request costs besides its body."""
LARGE_BODY = 1 << 20
"""A smaller one is parsed out of turn, so that a refusal does not wait behind accepted work."""
INFLATE_STEP = 1 << 20
TICK = 0.25
"""Seconds. Most requests are answered sooner, and save the cost of a task that watches the connection."""
CROWD_BYTES = 200 * REQUEST_BYTES
STALL_SECONDS = 60.0
"""A sender's machine can vanish without closing its connections."""


class IncomingRequest:
    """A caller that hangs up ends the block with `ClientDisconnect`, and one that stalls with a 408."""

    def __init__(self, scope: Scope, receive: Receive, limits: Limits, bodies: Quota) -> None:
        self._scope, self._receive, self._limits, self._bodies = scope, receive, limits, bodies
        self._held = 0
        self._silent_for: float | None = 0.0
        """`None` once the whole body is here."""
        self._cause: Callable[[], Exception] | None = None

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        # In a crowd even quick requests take long, and watching them all would slow it further.
        delay = TICK * min(1 + self._bodies.held() / CROWD_BYTES, 8)
        self._watcher: asyncio.TimerHandle | asyncio.Task[None] = task.get_loop().call_later(
            delay, self._tick
        )
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._bodies.give_back(self._held)
        self._watcher.cancel()
        if self._cause and kind is asyncio.CancelledError and not self._task.uncancel():
            raise self._cause() from None

    async def read(self) -> bytes:
        body = await self._read()
        self._silent_for = None
        if len(body) > LARGE_BODY:
            await wait_for_turn()
        return body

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
        for name, value in self._scope["headers"]:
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
                    await wait_for_turn()
        return b"".join(parts)

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_mb << 20:
            message = f"the body is larger than {self._limits.body_mb} MB; split the request"
            raise RequestError(message, 413, "too_large")

    def _hold(self, size: int) -> None:
        self._check_size(size)
        self._bodies.give_back(self._held)
        self._held = self._bodies.take(REQUEST_BYTES + size) or 0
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


def parse_json(body: bytes, limits: Limits) -> Any:
    if limits.depth < MAX_DEPTH:
        check_depth(body, limits.depth)
    if raw_json.has_more_values(body):
        raise too_many_values()
    try:
        return json_text.decode(body, long_integers=False)  # an error message could not quote one
    except ValueError as error:
        check_depth(body, limits.depth)
        raise invalid_json(error) from None


def check_depth(body: bytes, limit: int) -> None:
    if raw_json.is_deeper(body, limit):
        raise RequestError(f"the body is nested more than {limit} levels deep", 422, "too_deep")


def too_many_values() -> RequestError:
    message = f"the body holds more than {raw_json.MOST_VALUES} JSON values; split the request"
    return RequestError(message, 413, "too_large")


def invalid_json(error: Exception) -> RequestError:
    return RequestError(f"the body is not valid JSON: {error}", 400, "invalid_json")
