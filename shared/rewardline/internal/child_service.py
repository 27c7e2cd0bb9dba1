"""Run a service as a child process, for callers that were given no URL."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rewardline.errors import ServiceUnavailable
from rewardline.internal.extras import require

SERVE_COMMAND = (sys.executable, "-P", "-m", "rewardline", "serve")


@contextmanager
def child_service(config: Path | None = None) -> Iterator[str]:
    """Start a service on a free loopback port and yield its URL. It ends when this process does."""
    require("server")
    command = [*SERVE_COMMAND, "--port=0", "--child"]
    process = subprocess.Popen(
        [*command, "--", str(config)] if config else command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is the caller's to handle, and it may still need scores
    )
    with stopping(process, seconds=5):
        assert process.stdout is not None
        if not (url := process.stdout.readline().decode().strip()):
            raise ServiceUnavailable("the reward service did not start; its message is above")
        yield url


@contextmanager
def stopping(process: subprocess.Popen[bytes], seconds: float) -> Iterator[None]:
    """At the end of the block, ask the process to stop, and kill it if it has not within `seconds`."""
    with process:
        try:
            yield
        finally:
            process.terminate()
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                process.kill()
