"""`rewardline serve --reload`: restart the service whenever its config or a plug-in is saved."""

import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import watchfiles

from rewardline import ConfigError
from rewardline.internal.child_service import SERVE_COMMAND, stopping
from rewardline.internal.config import load_config
from rewardline.internal.plugins import Plugin, is_installed
from rewardline_server.config import ServiceConfig

STOP_SECONDS = 10


def serve_and_reload(config: Path | None, host: str, port: int, allow_keyless: bool) -> None:
    """A process cannot unload a plug-in, so the service runs in a child that is replaced."""
    if config is None:
        raise ConfigError("needs a config: it watches that file and the plug-ins that it names", "--reload")
    if port == 0:
        raise ConfigError("needs a fixed --port, which callers can find again", "--reload")
    if not config.is_file():
        raise ConfigError(f"{config} does not exist")
    command = [*SERVE_COMMAND, str(config), f"--host={host}", f"--port={port}"]
    if allow_keyless:
        command.append("--allow-keyless")
    config = config.resolve()

    def matters(_: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        return path == config or (path.suffix == ".py" and not is_installed(path))

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(KeyboardInterrupt):
        while True:
            # If it fails to start, it has said why, and the next edit tries again.
            with stopping(subprocess.Popen(command), STOP_SECONDS):
                changes = next(
                    watchfiles.watch(*_folders(config), watch_filter=matters, ignore_permission_denied=True)
                )
                names = ", ".join(sorted({Path(name).name for _, name in changes}))
                print(f"Reloading, since {names} changed", file=sys.stderr)


def _folders(config: Path) -> set[Path]:
    """Those of the config and its plug-ins. If the config cannot be read, the service says so."""
    folders = {config.parent}
    with suppress(ConfigError, ImportError):
        for text in load_config(ServiceConfig, config).plugins:
            path = (config.parent / Path(text).expanduser()).resolve()
            folders.add(path if path.is_dir() else _folder_of(Plugin.parse(text, config.parent)))
    return {folder for folder in folders if not is_installed(folder)} | {config.parent}


def _folder_of(plugin: Plugin) -> Path:
    """A module is found by its top-level package, which does not import it."""
    return Plugin(plugin.module.partition(".")[0], plugin.file, plugin.folder).locate().parent
