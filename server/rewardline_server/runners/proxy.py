"""Lets several HTTP processes share the runners of one process, and so its workers, models and judge limits."""

import asyncio
import itertools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rewardline import Component, RequestError
from rewardline_server.remote.usage import JudgeCalls
from rewardline_server.runners.channel import Channel
from rewardline_server.runners.dispatch import PoolKey, Runners
from rewardline_server.runners.on_event_loop import RemoteCall
from rewardline_server.runners.workers.messages import Call, Outcome
from rewardline_server.telemetry.logs import log

CANCEL = "cancel"


class _BatchingChannel(Channel):
    """Sends the items of one pass of the event loop as one message."""

    def __init__(self) -> None:
        super().__init__(self._receive_batches)
        self._outbox: list[tuple[Any, ...]] = []

    def post(self, *item: Any) -> None:
        if not self._outbox:
            asyncio.get_running_loop().call_soon(self._flush)
        self._outbox.append(item)

    def handle(self, *item: Any) -> None:
        raise NotImplementedError

    def _flush(self) -> None:
        batch, self._outbox = self._outbox, []
        self.send(batch)

    def _receive_batches(self, batches: list[list[tuple[Any, ...]]]) -> None:
        for item in itertools.chain.from_iterable(batches):
            self.handle(*item)


class RunnersServer(_BatchingChannel):
    """Answers one `RunnersProxy`."""

    def __init__(self, runners: Runners) -> None:
        super().__init__()
        self._runners = runners
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def handle(self, *item: Any) -> None:
        number, method, arguments = item
        if method != CANCEL:
            self._tasks[number] = asyncio.create_task(self._answer(number, method, arguments))
        elif task := self._tasks.pop(number, None):
            task.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for task in self._tasks.values():
            task.cancel()

    async def _answer(self, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            self.post(number, await getattr(self._runners, method)(*arguments))
        except Exception:
            log.exception("internal error")
            self.post(number, RuntimeError("the runners failed"))
        self._tasks.pop(number, None)


class _Connection(_BatchingChannel):
    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[Any]] = {}

    async def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        number = next(self._numbers)
        self._answers[number] = answer = asyncio.get_running_loop().create_future()
        self.post(number, method, arguments)
        try:
            if isinstance(result := await answer, Exception):
                raise result
            return result
        finally:
            if self._answers.pop(number, None):  # its caller has left
                self.post(number, CANCEL, ())

    def handle(self, *item: Any) -> None:
        number, result = item
        if (answer := self._answers.pop(number, None)) and not answer.done():
            answer.set_result(result)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for number in list(self._answers):
            self.handle(number, ConnectionResetError())


class RunnersProxy:
    """The `Runners` behind a Unix socket."""

    def __init__(self, address: Path) -> None:
        self._address = address
        self._connection: _Connection | None = None
        self._connecting = asyncio.Lock()

    async def start(self) -> None:
        await self.seconds_since_progress()  # the socket is not answered until the rewards are loaded

    async def close(self) -> None:
        if self._connection:
            self._connection.close()

    async def call_workers(
        self, pool: PoolKey, calls: Sequence[Call], keys: Sequence[bytes] | None
    ) -> list[Outcome]:
        outcomes: list[Outcome] = await self._call("call_workers", pool, calls, keys)
        return outcomes

    async def call_remote(self, call: RemoteCall) -> tuple[list[list[Component]], JudgeCalls]:
        components, counted = await self._call("call_remote", call)
        return components, counted

    async def seconds_since_progress(self) -> float:
        return float(await self._call("seconds_since_progress"))

    async def _call(self, method: str, *arguments: Any) -> Any:
        """If the runners' process dies, the call is made once more, to its replacement."""
        for _ in range(2):
            with suppress(ConnectionError):
                if not self._connection or self._connection.closed.is_set():
                    await self._connect()
                assert self._connection
                return await self._connection.call(method, arguments)
        raise RequestError("the process that runs the rewards has ended", 503, "restarting")

    async def _connect(self) -> None:
        async with self._connecting:
            if not self._connection or self._connection.closed.is_set():
                loop = asyncio.get_running_loop()
                _, self._connection = await loop.create_unix_connection(_Connection, str(self._address))
