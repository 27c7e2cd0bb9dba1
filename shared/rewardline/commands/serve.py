"""`rewardline serve` and `ray`. Their work is in the server package, which is imported only when they run."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from rewardline.internal.extras import require

ServiceConfig = Annotated[Path | None, typer.Argument(help="Plug-ins and named rewards, in YAML.")]
AllowKeyless = Annotated[
    bool, typer.Option("--allow-keyless", help="Listen beyond loopback without REWARDLINE_API_KEY.")
]


def serve(
    config: ServiceConfig = None,
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8400,
    allow_keyless: AllowKeyless = False,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart when the config or a plug-in is saved. For development.")
    ] = False,
    child: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the reward service."""
    require("server")
    if reload:
        import_module("rewardline_server.registry.reload").serve_and_reload(config, host, port, allow_keyless)
    else:
        import_module("rewardline_server.serve").serve(config, host, port, allow_keyless, child)


def serve_on_ray(
    config: ServiceConfig = None,
    replicas: Annotated[int, typer.Option(min=1)] = 2,
    cpus: Annotated[float, typer.Option(min=0, help="Cores to reserve for each replica.")] = 1,
    gpus: Annotated[float, typer.Option(min=0, help="GPUs for each replica, or a share of one.")] = 0,
    address: Annotated[
        str | None, typer.Option(help="The cluster; by default RAY_ADDRESS, or the one on this machine.")
    ] = None,
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8400,
    allow_keyless: AllowKeyless = False,
) -> None:
    """Run replicas of the reward service on Ray Serve."""
    require("server")
    require("ray")
    arguments = {
        "config": config,
        "replicas": replicas,
        "cpus": cpus,
        "gpus": gpus,
        "allow_keyless": allow_keyless,
    }
    import_module("rewardline_server.ray_serve").run(arguments, address, host, port)
