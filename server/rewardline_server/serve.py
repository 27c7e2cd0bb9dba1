"""`rewardline serve`: the process around the app."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import threading
from ipaddress import ip_address
from pathlib import Path
from typing import TextIO

import uvicorn
import uvloop

from rewardline import ConfigError
from rewardline._config import load_config
from rewardline._validation import within
from rewardline_server.app import create_app
from rewardline_server.config import ServiceConfig
from rewardline_server.service import Service
from rewardline_server.workers.process import start_fork_server


def serve(path: Path | None, host: str, port: int, allow_keyless: bool, child: bool) -> None:
    """As a `child`, write only the URL to standard output, and stop when standard input closes."""
    parent = _attach_to_parent() if child else None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("rewardline").setLevel(logging.WARNING if child else logging.INFO)
    config = load_config(ServiceConfig, path) if path else ServiceConfig()
    key = os.environ.get("REWARDLINE_API_KEY") or None
    with _bind(host, port, anywhere=bool(key) or allow_keyless) as listener, within(file=path):
        start_fork_server()
        service = Service(config, path.parent if path else Path())
        # uvicorn raises a signal again once it has drained; leave by way of the clean-up below.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        uvloop.run(_run(service, key, listener, parent))


async def _run(service: Service, key: str | None, listener: socket.socket, parent: TextIO | None) -> None:
    # Callers keep a connection between training steps; closing it first would race their next request.
    settings = uvicorn.Config(
        create_app(service, key), log_level="warning", lifespan="off", timeout_keep_alive=75
    )
    server = uvicorn.Server(settings)
    listener.listen(settings.backlog)

    async def load() -> None:
        try:
            await service.start()
        except ConfigError:
            server.should_exit = server.force_exit = True
            raise
        # A large request makes many objects and no cycles; at Python's own pace, collecting doubles its cost.
        gc.freeze()
        gc.set_threshold(50_000)
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logging.getLogger("rewardline").info("Serving rewards at %s", url)
        if parent:
            print(url, file=parent, flush=True)

    loading = asyncio.create_task(load())
    try:
        await server.serve([listener.dup()])
        await loading
    finally:
        loading.cancel()
        await service.catalog.close()


def _bind(host: str, port: int, anywhere: bool) -> socket.socket:
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not (anywhere or ip_address(address[0]).is_loopback):
            raise ConfigError(
                f"anyone who reaches {host} could use the service: set REWARDLINE_API_KEY, or add --allow-keyless"
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listener


def _attach_to_parent() -> TextIO:
    pipe, lifeline = os.fdopen(os.dup(1), "w"), os.dup(0)
    os.dup2(2, 1)  # what plug-ins print

    def stop_with_parent() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    return pipe
