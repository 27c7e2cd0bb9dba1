"""A worker process as the service sees it: messages out, messages in, and its end."""

import asyncio
import multiprocessing
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import forkserver

from rewardline_server.runners.channel import Channel
from rewardline_server.runners.workers.main import main
from rewardline_server.runners.workers.messages import Assignment

_CONTEXT = multiprocessing.get_context("forkserver")
# Starting and reaping block, and multiprocessing cannot do them from two threads at once.
_THREAD = ThreadPoolExecutor(1, "workers")


def start_fork_server() -> None:
    _CONTEXT.set_forkserver_preload(["rewardline_server.runners.workers.warm"])
    os.environ["PYTHONSAFEPATH"] = "1"  # or a `random.py` in the working folder would shadow Python's
    forkserver.ensure_running()
    del os.environ["PYTHONSAFEPATH"]


class WorkerProcess(Channel):
    async def run(self, assignment: Assignment) -> int:
        """Start the process, pass on its messages until it ends or is stopped, and return its exit code."""
        loop = asyncio.get_running_loop()
        (channel, their_channel), (lifeline, their_lifeline) = socket.socketpair(), socket.socketpair()
        process = _CONTEXT.Process(target=main, args=(assignment, their_channel, their_lifeline))
        with channel, lifeline:
            with their_channel, their_lifeline:
                await loop.run_in_executor(_THREAD, process.start)
            assert process.pid is not None
            try:
                await loop.create_unix_connection(lambda: self, sock=channel)
                await self.closed.wait()
                self.close()
            finally:
                for kill in (os.killpg, os.kill):  # it may not have its own group yet
                    with suppress(ProcessLookupError, PermissionError):
                        kill(process.pid, signal.SIGKILL)
        await loop.run_in_executor(_THREAD, process.join)
        return process.exitcode or 0

    @property
    def stopped(self) -> bool:
        return self.closed.is_set()

    def stop(self) -> None:
        self.closed.set()
