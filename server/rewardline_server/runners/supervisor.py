"""Keeps the service's processes running."""

import logging
import multiprocessing
import multiprocessing.connection
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess

from rewardline import ConfigError
from rewardline_server.telemetry.logs import log

CANNOT_START = 3
"""The exit code of a process that found a mistake in the config, and has printed it."""
RESTART_DELAY = 0.1

_FORK = multiprocessing.get_context("fork")


class Supervisor:
    """Forks its processes, so that a replacement has the plug-ins as they were at start-up, and their fingerprint.

    uvicorn's own supervisor imports the app anew in each process, and runs only one kind of process.
    """

    def __init__(self, on_end: Callable[[int], None]) -> None:
        """`on_end` is given the id of each process that has died."""
        self.lifeline, self._own_end = os.pipe()
        """A descriptor that reaches its end once the supervisor has closed, or died."""
        self._on_end = on_end
        self._targets: dict[BaseProcess, Callable[[], None]] = {}

    def start(self, name: str, target: Callable[[], None]) -> None:
        process = _FORK.Process(target=self._run, args=(target,), name=name)
        process.start()
        self._targets[process] = target

    def run(self) -> None:
        """Replace each process that ends, until a signal raises an exception here."""
        while True:
            multiprocessing.connection.wait([process.sentinel for process in self._targets], timeout=1)
            time.sleep(RESTART_DELAY)
            for process in [each for each in self._targets if each.exitcode is not None]:
                if process.exitcode == CANNOT_START:
                    sys.exit(1)
                fields = {"process": process.name, "exit_code": process.exitcode}
                log.warning("a process ended, and is replaced", extra={"fields": fields})
                self._on_end(process.pid or 0)
                self.start(process.name, self._targets.pop(process))

    def close(self, first: str) -> None:
        """Send SIGTERM to the processes named `first` and wait for them. The rest stop by the lifeline."""
        early = [process for process in self._targets if process.name == first]
        for process in early:
            process.terminate()
        try:
            for process in early:
                process.join()
        finally:
            os.close(self._own_end)
        for process in self._targets:
            process.join()

    def _run(self, target: Callable[[], None]) -> None:
        os.close(self._own_end)
        try:
            with suppress(KeyboardInterrupt):
                target()
        except ConfigError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(CANNOT_START)
        finally:
            logging.shutdown()  # multiprocessing exits without it
