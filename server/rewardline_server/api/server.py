"""The listening sockets, and uvicorn on one of them."""

import asyncio
import resource
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from rewardline import ConfigError, RewardlineError
from rewardline_server.api import auth
from rewardline_server.api.app import create_app
from rewardline_server.scoring.service import Service

BACKLOG = 4096
STALLED_READER_SECONDS = 5


def listen(host: str, port: int, count: int, anywhere: bool) -> list[socket.socket]:
    """`count` sockets on one port, among which the kernel spreads connections. Fails if the port is in use."""
    _allow_many_connections()
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not anywhere:
            auth.require_key_beyond_loopback(str(address[0]))
        # The first is shared only once it listens. Shared from the start, it could join another service's.
        first = socket.socket(family)
        first.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        first.bind(address)
        first.listen(BACKLOG)
        listeners = [first]
        for _ in range(count - 1):
            listeners.append(other := socket.socket(family))
            for each in (first, other):
                each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            other.bind(first.getsockname())
            other.listen(BACKLOG)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listeners


async def run(service: Service, listener: socket.socket, on_ready: Callable[[], object]) -> None:
    """Answer requests until SIGTERM or Ctrl-C. `/health` is answered while the rewards load."""
    settings = uvicorn.Config(
        create_app(service, auth.api_key()),
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        backlog=BACKLOG,
        # Callers keep a connection between training steps; closing it first would race their next request.
        timeout_keep_alive=75,
    )
    server = _Server(settings)

    async def load() -> None:
        try:
            await service.start()
        except RewardlineError:
            server.should_exit = server.force_exit = True
            raise
        on_ready()

    loading = asyncio.create_task(load())
    try:
        # uvloop accepts one connection for each listener and pass, and a busy loop's passes are long.
        await server.serve([listener, *(listener.dup() for _ in range(31))])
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


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files is less than one step's requests from some trainers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        if 0 <= soft < (wanted := 65_536 if hard < 0 else min(hard, 65_536)):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
