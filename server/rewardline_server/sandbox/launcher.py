"""The worker's side of the fork server: start a confined child, and collect it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rewardline_server.sandbox import policy, scratch
from rewardline_server.sandbox.errors import SandboxError
from rewardline_server.sandbox.inside import ROLES, wire
from rewardline_server.sandbox.toolchains import Toolchain

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # the order of a set must not depend on the worker
    "PYTHONUTF8": "1",
    "MALLOC_ARENA_MAX": "1",  # each further arena would take 64 MB of the memory limit
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}
_PRELUDE_PACKAGES = ("sortedcontainers",)
_PYTEST_PACKAGES = ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments")
_BOOT = """
import sys
sys.path += sys.argv[2:]
from rewardline_server.sandbox.inside.fork_server import main
main(int(sys.argv[1]))
"""


class Launcher:
    """Starts Python programs that may import `packages`, or else the commands of a `toolchain`."""

    def __init__(
        self,
        isolated: bool,
        packages: Sequence[str],
        with_pytest: bool = False,
        toolchain: Toolchain | None = None,
    ) -> None:
        if sys.platform != "linux":
            raise SandboxError("programs can be run only on Linux")
        try:
            if isolated:
                import_module("pyseccomp")
        except (ImportError, OSError, RuntimeError) as error:
            raise _unavailable(f"libseccomp cannot be used: {error}") from None
        self.isolated = isolated
        self.idle_testers: dict[tuple[int, ...], Child] = {}
        """At most one process that has run only stateless tests, under its limits."""
        self.root = os.path.realpath(tempfile.mkdtemp(prefix="rewardline-"))
        for role in ROLES:
            Path(self.root, role).mkdir()
        if toolchain:
            jails = policy.toolchain_jails(toolchain, self.folder("compiler")) if isolated else {}
        else:
            packages = [*packages, *_PRELUDE_PACKAGES, *(_PYTEST_PACKAGES if with_pytest else ())]
            jails = policy.python_jails(packages) if isolated else {}
        specs = filter(None, map(find_spec, ("rewardline_server", "landlock")))
        own_path = [str(Path(spec.origin or "").parents[1]) for spec in specs]
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-S", "-P", "-c", _BOOT, str(theirs.fileno()), *own_path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_ENVIRONMENT
                | {key: os.environ[key] for key in ("LD_LIBRARY_PATH",) if key in os.environ},
                start_new_session=True,  # it outlives a killed worker for just long enough to clean up
            )
        self.close = weakref.finalize(self, _shut_down, self._channel, self._process, self.root)
        settings = {
            "root": self.root,
            "jails": jails,
            "pytest": with_pytest,
            "packages": list(packages),
            "own_path": own_path,
            "packages_path": sorted({str(path.parent) for path in policy.package_locations(packages)}),
        }
        wire.send(self._channel.fileno(), settings)
        if refusal := self._receive():
            self.close()
            raise _unavailable(refusal)

    def folder(self, role: str) -> str:
        return f"{self.root}/{role}"

    def spawn(
        self, role: str, job: dict[str, Any], streams: Sequence[int], peer: int | None = None
    ) -> "Child":
        """Start a child with `streams` as its standard input, output and error."""
        control, theirs = socket.socketpair()
        with theirs:
            descriptors = [*streams, theirs.fileno(), *([] if peer is None else [peer])]
            pid = self._request(f"spawn {ROLES.index(role)}", descriptors)
        child = Child(weakref.proxy(self), pid, control, self.folder(role), job["file_bytes"])
        with suppress(OSError):  # `wait_until_confined` says why
            wire.send_trusted(control.fileno(), job)
        return child

    def collect(self, pid: int) -> int:
        """Kill a child, and give its exit code."""
        for kill in (os.kill,) if self.isolated else (os.kill, os.killpg):
            with suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
        return int(self._request(f"reap {pid}"))

    def _request(self, command: str, descriptors: Sequence[int] = ()) -> Any:
        try:
            socket.send_fds(self._channel, [command.encode()], descriptors)
        except OSError:
            raise SandboxError("the sandbox's fork server has ended") from None
        if isinstance(reply := self._receive(), str):
            raise SandboxError(f"the sandbox's fork server failed: {reply}")
        return reply

    def _receive(self) -> Any:
        try:
            return wire.receive(self._channel.fileno())
        except EOFError:
            raise SandboxError("the sandbox's fork server has ended") from None


class Child:
    """A confined process. Its pid stays its own until `stop`."""

    def __init__(
        self, launcher: Launcher, pid: int, control: socket.socket, folder: str, file_bytes: int
    ) -> None:
        self.launcher, self.pid, self.control, self.folder = launcher, pid, control, folder
        self.scratch_bytes = scratch.FULL_FILES * file_bytes
        self._end: int | None = None
        self._is_confined = False

    def wait_until_confined(self) -> None:
        if self._is_confined:
            return
        try:
            refusal = wire.receive(self.control.fileno())
        except EOFError:
            raise SandboxError("a sandboxed process ended before it began") from None
        if refusal:
            raise SandboxError(f"a process could not be confined: {refusal}")
        self._is_confined = True

    def resume(self, job: dict[str, Any], peer: int) -> None:
        """Give an idle tester its next sample."""
        try:
            wire.send_trusted(self.control.fileno(), None)
            socket.send_fds(self.control, [b"."], [peer])
            wire.send_trusted(self.control.fileno(), job)
        except OSError:
            raise SandboxError("an idle sandboxed process has ended") from None

    def cpu_seconds(self) -> float:
        try:
            return time.clock_gettime(~self.pid << 3 | 2)  # the id that clock_getcpuclockid would give
        except OSError:
            raise SandboxError("the sandbox's fork server has ended") from None

    def stop(self) -> int:
        """End the process if it has not ended, and give its exit code."""
        if self._end is None:
            self.control.close()
            self._end = self.launcher.collect(self.pid)
        return self._end

    def finish(self) -> None:
        self.stop()
        scratch.empty(self.folder)


def _unavailable(cause: str) -> SandboxError:
    return SandboxError(
        f"programs cannot be isolated on this host ({cause}). It needs Landlock and seccomp; "
        "to run them without isolation, set `sandbox: none` in the service's config"
    )


def _shut_down(channel: socket.socket, process: subprocess.Popen[bytes], root: str) -> None:
    channel.close()
    process.wait()
    scratch.remove(root)
