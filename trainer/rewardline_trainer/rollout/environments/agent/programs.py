"""The two ways to run a user's agent: as a function in this process, or as a command."""

import asyncio
import inspect
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from threading import Thread
from typing import IO, Any

import anyio

from rewardline.internal.json_text import encode
from rewardline.internal.parameters import named_parameters
from rewardline.internal.plugins import describe
from rewardline_trainer.outage import Outage
from rewardline_trainer.rollout.environments.caller import Caller

OUTAGE_EXIT_CODE = os.EX_TEMPFAIL
STOP_SECONDS = 2
"""How long a command has to clean up between SIGTERM and SIGKILL."""
OUTPUT_BYTES = 1 << 20
ERROR_BYTES = 1000


class Crash(Exception):
    """The agent failed, and did not say that the cause was an outage."""


class Function:
    """A sync function gets a thread for each episode. Async ones share an event loop, which is not the proxy's."""

    def __init__(self, function: Callable[..., Any], loop: asyncio.AbstractEventLoop) -> None:
        self._function, self._loop = function, loop
        parameters = inspect.signature(function).parameters.values()
        self._takes_every_column = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._names = {each.name for each in named_parameters(function)}

    async def run(self, base_url: str, api_key: str, row: dict[str, Any]) -> Any:
        """Call the function, and return its result. Raises `Outage` or `Crash`."""
        offered = row | {"base_url": base_url, "api_key": api_key}
        given = {
            name: value for name, value in offered.items() if self._takes_every_column or name in self._names
        }
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._call(given), self._loop))

    async def _call(self, arguments: dict[str, Any]) -> Any:
        call = Caller()
        try:
            return await call(self._function, **arguments)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            raise _find_outage(error) or Crash(describe(error)) from None
        finally:
            call.stop()


class Command:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments = arguments

    async def run(self, base_url: str, api_key: str, row: dict[str, Any]) -> Any:
        """Run the command, and return what it prints. Raises `Outage` or `Crash`."""
        variables = {
            "OPENAI_BASE_URL": base_url,
            "OPENAI_API_KEY": api_key,
            "ANTHROPIC_BASE_URL": base_url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": api_key,
        }
        # Files, not pipes: a child that inherits a pipe would keep it open after the command has ended.
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(encode(row) + b"\n")
            stdin.seek(0)
            process = await asyncio.create_subprocess_exec(
                *self._arguments,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=os.environ | variables,
                start_new_session=True,
            )
            try:
                code = await process.wait()
            finally:
                await _end_group(process)
            if code:
                kind = Outage if code == OUTAGE_EXIT_CODE else Crash
                raise kind(f"exit code {code}: {_tail(stderr, ERROR_BYTES)}")
            return _tail(stdout, OUTPUT_BYTES)


@contextmanager
def background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """Its thread is a daemon and is never joined, so that an agent that blocks cannot keep the process alive."""
    loop = asyncio.new_event_loop()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_forever()

    Thread(target=run, daemon=True).start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)


def _find_outage(error: BaseException) -> Outage | None:
    """Frameworks wrap what a tool raises in an error of their own, or in a group."""
    if isinstance(error, Outage):
        return error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    return next((found for each in inner if each and (found := _find_outage(each))), None)


async def _end_group(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        try:
            with anyio.move_on_after(STOP_SECONDS):
                await process.wait()
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    await process.wait()


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
    return file.read().decode(errors="replace").strip()
