"""`rewardline serve`: the service as one process, or as several under a supervisor.

supervisor ─┬─ http, `processes` times    requests, validation, the cache, totals
            └─ runners ── workers         the queues of calls, models, judges
"""

import asyncio
import gc
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing import connection
from pathlib import Path
from typing import TextIO

import uvloop

from rewardline.internal.config import load_config
from rewardline.internal.validation import within
from rewardline_server.api import auth, server
from rewardline_server.config import ServiceConfig
from rewardline_server.registry.catalog import Catalog
from rewardline_server.runners.dispatch import LocalRunners
from rewardline_server.runners.proxy import RunnersProxy, RunnersServer
from rewardline_server.runners.supervisor import Supervisor
from rewardline_server.runners.workers.process import start_fork_server
from rewardline_server.scoring.composites import COMPOSITES
from rewardline_server.scoring.service import Service
from rewardline_server.telemetry import logs
from rewardline_server.telemetry.metrics import Metrics, SharedMetrics


def serve(path: Path | None, host: str, port: int, allow_keyless: bool, child: bool) -> None:
    """A `child` writes only its URL to standard output, and stops when standard input closes."""
    parent = _attach_to_parent() if child else None
    config = load_config(ServiceConfig, path) if path else ServiceConfig()
    logs.configure(config.log, quiet=child)
    listeners = server.listen(host, port, config.processes, anywhere=bool(auth.api_key()) or allow_keyless)
    announce = partial(_announce, listeners[0].getsockname()[:2], parent)
    # uvicorn raises a signal again once it has drained; leave by way of the clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if config.processes == 1:
        with within(file=path):
            service = create_service(config, _folder_of(path))
            uvloop.run(server.run(service, listeners[0], announce))
    else:
        with tempfile.TemporaryDirectory(prefix="rewardline-") as scratch:  # which only this user can open
            _Processes(config, path, listeners, Path(scratch)).run(announce)


def create_service(config: ServiceConfig, folder: Path) -> Service:
    """A service that runs its rewards from this process. The config's paths are relative to `folder`."""
    start_fork_server()  # first, so that it warms up while the plug-ins load
    catalog, metrics = _load_catalog(config, folder), Metrics()
    return Service(config, folder, catalog, LocalRunners(catalog, config, metrics), metrics)


class _Processes:
    def __init__(
        self, config: ServiceConfig, path: Path | None, listeners: list[socket.socket], scratch: Path
    ) -> None:
        self._config, self._path, self._listeners = config, path, listeners
        with within(file=path):
            self._catalog = _load_catalog(config, _folder_of(path))
        self._metrics = SharedMetrics(scratch)
        self._supervisor = Supervisor(on_end=self._metrics.forget_process)
        # The supervisor holds every socket, so connections wait for a process that is being replaced.
        self._runners_address, self._runners_socket = scratch / "runners", socket.socket(socket.AF_UNIX)
        self._runners_socket.bind(str(self._runners_address))
        self._runners_socket.listen()
        self._ready, self._report_ready = socket.socketpair()

    def run(self, announce: Callable[[], None]) -> None:
        try:
            self._supervisor.start("runners", self._serve_runners)
            for listener in self._listeners:
                self._supervisor.start("http", partial(self._serve_http, listener))
            _in_thread(lambda: self._ready.recv(len(self._listeners), socket.MSG_WAITALL), then=announce)
            self._supervisor.run()
        finally:
            self._close_sockets()
            self._supervisor.close(first="http")

    def _serve_http(self, listener: socket.socket) -> None:
        self._close_sockets(keep=listener)
        _in_thread(lambda: connection.wait([self._supervisor.lifeline]), then=_terminate)
        runners = RunnersProxy(self._runners_address)
        service = Service(self._config, _folder_of(self._path), self._catalog, runners, self._metrics.open())
        uvloop.run(server.run(service, listener, lambda: self._report_ready.send(b".")))

    def _serve_runners(self) -> None:
        self._close_sockets(keep=self._runners_socket)
        for number in (signal.SIGINT, signal.SIGTERM):  # the HTTP processes still need it while they drain
            signal.signal(number, lambda *_: None)
        start_fork_server()
        with within(file=self._path):
            uvloop.run(self._answer_proxies(LocalRunners(self._catalog, self._config, self._metrics.open())))

    async def _answer_proxies(self, runners: LocalRunners) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        loop.add_reader(self._supervisor.lifeline, task.cancel)
        try:
            await runners.start()
            await loop.create_unix_server(lambda: RunnersServer(runners), sock=self._runners_socket)
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            pass
        finally:
            loop.remove_reader(self._supervisor.lifeline)
            await runners.close()

    def _close_sockets(self, keep: socket.socket | None = None) -> None:
        for each in (*self._listeners, self._runners_socket):
            if each is not keep:
                each.close()


def _folder_of(path: Path | None) -> Path:
    return path.parent if path else Path()


def _load_catalog(config: ServiceConfig, folder: Path) -> Catalog:
    catalog = Catalog(config, folder, COMPOSITES)
    # A large request makes many objects and no cycles. At Python's own pace, collecting doubles its cost.
    gc.freeze()
    gc.set_threshold(50_000, 200, 1)
    return catalog


def _announce(address: tuple[str, int], parent: TextIO | None) -> None:
    host, port = address
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    logs.log.info("Serving rewards at %s", url)
    if parent:
        print(url, file=parent, flush=True)


def _attach_to_parent() -> TextIO:
    pipe, lifeline = os.fdopen(os.dup(1), "w"), os.dup(0)
    os.dup2(2, 1)  # what plug-ins print
    _in_thread(lambda: os.read(lifeline, 1), then=_terminate)
    return pipe


def _terminate() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


def _in_thread(wait: Callable[[], object], then: Callable[[], None]) -> None:
    def run() -> None:
        wait()
        then()

    threading.Thread(target=run, daemon=True).start()
