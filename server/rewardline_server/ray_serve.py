"""The service as replicas on Ray Serve: `rewardline ray`, and `build` for Serve's own config files."""

import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import ray
from pydantic import NonNegativeFloat, PositiveInt
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from starlette.types import ASGIApp, Receive, Scope, Send

from rewardline import ConfigError, RequestError, RewardlineError
from rewardline.internal.config import Section, load_config
from rewardline.internal.validation import validate, within
from rewardline_server.api.app import create_app
from rewardline_server.api.auth import api_key, require_key_beyond_loopback
from rewardline_server.api.errors import error_response
from rewardline_server.config import LogConfig, ServiceConfig
from rewardline_server.serve import create_service
from rewardline_server.telemetry import logs
from rewardline_server.telemetry.logs import log

NAME = "rewardline"


class Arguments(Section):
    config: Path | None = None
    replicas: PositiveInt = 2
    cpus: NonNegativeFloat = 1
    """Cores for each replica. `gpus` is for each replica too."""
    gpus: NonNegativeFloat = 0
    allow_keyless: bool = False


def build(args: Mapping[str, Any]) -> Any:
    """The Serve application. The config and the key are read here, so that every replica has the same."""
    arguments = validate(Arguments, args)
    if arguments.gpus > 1 and arguments.gpus % 1:
        raise ConfigError("is a whole number, or a share of one GPU", "gpus")
    config = load_config(ServiceConfig, arguments.config) if arguments.config else ServiceConfig()
    if "workers" not in config.model_fields_set:  # its default counts this machine's cores
        config.workers = max(2, math.ceil(arguments.cpus))
    config.processes = 1  # Ray's replicas take their place
    deployment = serve.deployment(
        serve.ingress()(Replica),
        name="rewards",
        num_replicas=arguments.replicas,
        ray_actor_options={"num_cpus": arguments.cpus, "num_gpus": arguments.gpus},
        # The service queues, batches and refuses for itself, so Ray should hold nothing back.
        max_ongoing_requests=100_000,
        graceful_shutdown_timeout_s=600,
        logging_config={"enable_access_log": False},
    )
    # As an argument, unlike in a runtime environment, the key does not show in Ray's dashboard.
    return deployment.bind(arguments, config, api_key())


class Replica:
    async def __init__(self, arguments: Arguments, config: ServiceConfig, key: str | None) -> None:  # type: ignore[misc]
        # multiprocessing would run Ray's script, and so import Ray, in every worker.
        vars(sys.modules["__main__"]).pop("__file__", None)
        logs.configure(config.log)
        key = key or api_key()
        with within(file=arguments.config):
            self._service = create_service(config, arguments.config.parent if arguments.config else Path())
            await self._service.start()
        # Any replica may answer a scrape, so each needs series of its own.
        self._service.metrics.labels = {"replica": serve.get_replica_context().replica_id.unique_id}
        app = create_app(self._service, key)
        self._app = app if key or arguments.allow_keyless else LoopbackOnly(app)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._app

    async def __del__(self) -> None:
        if hasattr(self, "_service"):  # it may have failed to load
            await self._service.close()


class LoopbackOnly:
    """Serve's proxy may listen anywhere, whatever we ask for, so each request is checked."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and not _came_by_loopback(scope):
            message = "without REWARDLINE_API_KEY or allow_keyless, this service answers only on loopback"
            app = error_response(RequestError(message, 403, "forbidden"))
        await app(scope, receive, send)


def _came_by_loopback(scope: Scope) -> bool:
    # The address that the proxy accepted on. Unlike the caller's, no header can change it.
    return bool(scope.get("server")) and ip_address(scope["server"][0]).is_loopback


def run(args: dict[str, Any], address: str | None, host: str, port: int) -> None:
    """Deploy on a running cluster, and stay until SIGTERM or Ctrl-C."""
    logs.configure(LogConfig())
    if not (api_key() or args["allow_keyless"]):
        require_key_beyond_loopback(host)
    # Replicas have another working folder.
    application = build(args | {"config": args["config"] and args["config"].absolute()})
    try:
        ray.init(address or os.environ.get("RAY_ADDRESS") or "auto", logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise RewardlineError(f"cannot join a Ray cluster; `ray start --head` starts one ({error})") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    before = serve.status()
    if NAME in before.applications:
        raise RewardlineError(f"this cluster already runs the service; ray.serve.delete({NAME!r}) removes it")
    for resource, each in (("CPU", args["cpus"]), ("GPU", args["gpus"])):
        needed, free = round(each * args["replicas"], 4), ray.available_resources().get(resource, 0)
        if needed > free:
            # Serve would wait for ever, and then take its whole shutdown timeout to give up.
            raise RewardlineError(
                f"the replicas need {needed:g} {resource}s, and the cluster has {free:g} free"
            )

    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    try:
        if before.proxies:
            url = "the address of the cluster's Serve proxies, which were already running"
        else:
            serve.start(http_options={"host": host, "port": port})
        serve.run(application, name=NAME)
        log.info("Serving rewards at %s", url)
        threading.Event().wait()
    except KeyboardInterrupt:
        log.info("Finishing the accepted requests")
    except (RuntimeError, RayError, RayServeException) as error:
        raise RewardlineError(f"the service did not start: {_cause(error)}") from None
    finally:
        serve.delete(NAME)
        if not before.proxies and not serve.status().applications:
            serve.shutdown()


def _cause(error: Exception) -> str:
    """The last line of a traceback, which Ray has logged whole."""
    status = serve.status().applications.get(NAME)
    messages = [each.message for each in status.deployments.values() if each.message] if status else []
    return str(messages[0] if messages else error).strip().rpartition("\n")[2]
