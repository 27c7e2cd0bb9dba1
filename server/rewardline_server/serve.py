"""`rewardline serve`: the process around the app."""

import asyncio
import gc
import multiprocessing
import multiprocessing.connection
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TextIO

import uvicorn
import uvloop

from rewardline import ConfigError
from rewardline.internal.config import load_config
from rewardline.internal.validation import within
from rewardline_server.api import auth
from rewardline_server.api.app import create_app
from rewardline_server.config import ServiceConfig
from rewardline_server.registry.catalog import Catalog
from rewardline_server.runners.dispatch import LocalRunners
from rewardline_server.runners.workers.process import start_fork_server
from rewardline_server.scoring.composites import COMPOSITES
from rewardline_server.scoring.service import Service
from rewardline_server.telemetry import logs
from rewardline_server.telemetry.metrics import Metrics

STALLED_READER_SECONDS = 5


def serve(path: Path | None, host: str, port: int, allow_keyless: bool, child: bool) -> None:
    """As a `child`, write only the URL to standard output, and stop when standard input closes."""
    parent = _attach_to_parent() if child else None
    config = load_config(ServiceConfig, path) if path else ServiceConfig()
    logs.configure(config.log, quiet=child)
    key = auth.api_key()
    shared = config.processes > 1
    with _bind(host, port, anywhere=bool(key) or allow_keyless, shared=shared) as listener:
        _allow_many_connections()
        with _other_processes(config, path, listener.getsockname()[:2], quiet=child):
            _serve_on(listener, config, path, parent)


def create_service(config: ServiceConfig, folder: Path) -> Service:
    """A service that runs its rewards from this process. The config's paths are relative to `folder`."""
    start_fork_server()  # first, so that it warms up while the plug-ins load
    catalog, metrics = Catalog(config, folder, COMPOSITES), Metrics()
    _collect_garbage_rarely()
    return Service(config, folder, catalog, LocalRunners(catalog, config, metrics), metrics)


def _collect_garbage_rarely() -> None:
    """A large request makes many objects and no cycles. At Python's own pace, collecting doubles its cost."""
    gc.freeze()
    gc.set_threshold(50_000, 200, 1)


def _serve_on(
    listener: socket.socket, config: ServiceConfig, path: Path | None, parent: TextIO | None
) -> None:
    with within(file=path):
        service = create_service(config, path.parent if path else Path())
        if config.processes > 1:  # any of them may answer a scrape, so each needs series of its own
            service.metrics.labels = {"replica": str(os.getpid())}
        # uvicorn raises a signal again once it has drained; leave by way of the clean-up in `_run`.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        uvloop.run(_run(service, listener, parent))


@contextmanager
def _other_processes(
    config: ServiceConfig, path: Path | None, address: tuple[str, int], quiet: bool
) -> Iterator[None]:
    """Copies of the service on the same port. The kernel shares the connections out among them."""
    spawn = multiprocessing.get_context("spawn")
    others = [
        spawn.Process(target=_serve_beside_first, args=(config, path, address, quiet))
        for _ in range(config.processes - 1)
    ]
    for process in others:
        process.start()
    stopping = threading.Event()

    def report_end(process: BaseProcess) -> None:
        # It is not replaced: a new copy would load the plug-ins as they are now, which may score otherwise.
        multiprocessing.connection.wait([process.sentinel])
        if not stopping.wait(1):  # a signal to the whole group may reach a copy first
            logs.log.error("one of the service's processes has ended; restart the service to get it back")

    for process in others:
        threading.Thread(target=report_end, args=(process,), daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
        for process in others:
            process.terminate()
        for process in others:
            process.join()


def _serve_beside_first(
    config: ServiceConfig, path: Path | None, address: tuple[str, int], quiet: bool
) -> None:
    first = multiprocessing.parent_process()
    assert first is not None
    _stop_after(first.join)
    logs.configure(config.log, quiet)
    try:
        with suppress(KeyboardInterrupt), _bind(*address, anywhere=True, shared=True) as listener:
            _serve_on(listener, config, path, None)
    except ConfigError as error:
        logs.log.error("one of the service's processes could not start: %s", error)


async def _run(service: Service, listener: socket.socket, parent: TextIO | None) -> None:
    settings = uvicorn.Config(
        create_app(service, auth.api_key()),
        lifespan="off",  # it would keep `/health` from answering while models load
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        backlog=4096,
        # Callers keep a connection between training steps; closing it first would race their next request.
        timeout_keep_alive=75,
    )
    server = _Server(settings)
    listener.listen(settings.backlog)

    async def load() -> None:
        try:
            await service.start()
        except ConfigError:
            server.should_exit = server.force_exit = True
            raise
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logs.log.info("Serving rewards at %s", url)
        if parent:
            print(url, file=parent, flush=True)

    loading = asyncio.create_task(load())
    try:
        # uvloop accepts one connection for each listener and pass, and a busy loop's passes are long.
        await server.serve([listener.dup() for _ in range(32)])
        await loading
    finally:
        loading.cancel()
        await service.close()


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        dropping = asyncio.create_task(self._drop_stalled_readers())
        try:
            await super().shutdown(sockets)
        finally:
            dropping.cancel()

    async def _drop_stalled_readers(self) -> None:
        """uvicorn waits until each answer has been sent, which is never if its caller does not read."""
        unsent: dict[asyncio.Transport, int] = {}
        while True:
            transports = [connection.transport for connection in self.server_state.connections]
            before, unsent = unsent, {each: each.get_write_buffer_size() for each in transports}
            for transport, size in unsent.items():
                if size and size == before.get(transport):
                    transport.abort()
            await asyncio.sleep(STALLED_READER_SECONDS)


def _bind(host: str, port: int, anywhere: bool, shared: bool = False) -> socket.socket:
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not anywhere:
            auth.require_key_beyond_loopback(str(address[0]))
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if shared:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        listener.bind(address)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listener


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files is less than one step's requests from some trainers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        if 0 <= soft < (wanted := 65_536 if hard < 0 else min(hard, 65_536)):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _attach_to_parent() -> TextIO:
    pipe, lifeline = os.fdopen(os.dup(1), "w"), os.dup(0)
    os.dup2(2, 1)  # what plug-ins print
    _stop_after(lambda: os.read(lifeline, 1))
    return pipe


def _stop_after(wait: Callable[[], object]) -> None:
    def wait_and_stop() -> None:
        wait()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait_and_stop, daemon=True).start()
