"""A warm interpreter that forks one child for each run.

It starts with an empty environment and never sees a sample, so a child inherits no secret and no test.
"""

import _socket
import gc
import os
import random
import signal
import site
import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

from rewardline_server.sandbox.inside import (
    ROLES,
    adaptations,
    candidate,
    confinement,
    plain_data,
    tester,
    wire,
)

CONTROL, PEER = 3, 4
_SEEDED = random.Random(0)


def main(channel: int) -> None:
    connection = _socket.socket(fileno=channel)
    settings = wire.receive(channel)
    root = settings["root"]
    children: set[int] = set()
    try:
        pytest = _start_pytest(settings) if settings["pytest"] else None
        jails = _prepare(settings)
        wire.send(channel, None)
        while request := _next_request(connection):
            command, argument, descriptors = request
            if command == "reap":
                children.remove(argument)
                wire.send(channel, os.waitstatus_to_exitcode(os.waitpid(argument, 0)[1]))
                continue
            if not (pid := os.fork()):
                _child(
                    f"{root}/{ROLES[argument]}",
                    jails[ROLES[argument]] if jails else None,
                    descriptors,
                    pytest,
                )
            children.add(pid)
            for descriptor in descriptors:
                os.close(descriptor)
            wire.send(channel, pid)
    except Exception as error:
        wire.send(channel, f"{type(error).__name__}: {error}".replace("\n", " "))
    finally:  # the worker has gone, perhaps killed in the middle of a run
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        import_module("rewardline_server.sandbox.scratch").remove(root)


def _start_pytest(settings: dict[str, Any]) -> Any:
    path = list(sys.path)
    sys.path += settings["packages_path"]
    module = import_module("rewardline_server.sandbox.inside.pytest_session")
    session = module.PytestSession(f"{settings['root']}/tests")
    sys.path[:] = path
    return session


def _prepare(settings: dict[str, Any]) -> dict[str, confinement.Jail]:
    standard = [path for path in sys.path if path not in settings["own_path"]]
    listable = standard + settings["packages_path"] if settings["packages"] else []
    jails = {
        role: confinement.Jail(f"{settings['root']}/{role}", listable, **rules)
        for role, rules in settings["jails"].items()
    }
    if jails:
        adaptations.install(settings["root"], settings["packages"], settings["packages_path"])
    confinement.raise_inherited_limits()
    sys.path[:] = standard + settings["packages_path"]
    sys.argv[:] = [""]
    sys.set_int_max_str_digits(0)
    site.setquit()
    warnings.simplefilter("ignore")
    _open_streams()
    _warm_up()
    gc.collect()
    gc.freeze()
    return jails


def _open_streams() -> None:
    """Streams on an empty file, as a child's will be, so that no child has to make its own."""
    with open(os.memfd_create("empty"), "rb") as empty:
        for number in (0, 1):
            os.dup2(empty.fileno(), number)
    sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", closefd=False)  # type: ignore[misc]  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", encoding="utf-8", closefd=False)  # type: ignore[misc]  # noqa: SIM115


def _warm_up() -> None:
    """Do once what Python does on first use, and would otherwise do again in every child."""
    reader, writer = os.pipe()
    for _ in range(20):
        exec(compile("from typing import List\ndef f(x: List[int]): return [y for y in x]", "", "exec"), {})
        wire.send(writer, plain_data.encode([1, "a", (2.5, None), {1: {2}}], repr))
        plain_data.decode(wire.receive(reader), repr)
    os.close(reader)
    os.close(writer)


def _next_request(connection: _socket.socket) -> tuple[str, int, list[int]] | None:
    try:
        data, descriptors = wire.receive_descriptors(connection, 64)
    except ConnectionError:
        return None
    if not data:
        return None
    command, argument = data.decode().split()
    return command, int(argument), descriptors


def _child(scratch: str, jail: confinement.Jail | None, descriptors: list[int], pytest: Any) -> NoReturn:
    code = 1
    try:
        job = _confine(scratch, jail, descriptors)
        if job["task"] == "execute":
            _execute(job["command"])
        is_graded = job.get("graded", True)
        if is_graded:
            _seed()
        if job["task"] == "test":
            tester.serve(job, CONTROL, PEER, pytest)
        os.close(CONTROL)
        if job["task"] == "serve":
            code = candidate.serve_calls(job["program"], PEER, job["shares_folder"])
        else:
            code = candidate.run_script(job["program"], is_graded)
    finally:
        os._exit(code)


def _execute(command: list[str]) -> NoReturn:
    os.close(CONTROL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a command would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(command[0], command)


def _seed() -> None:
    """Tests that draw their inputs must draw the same for every sample."""
    random.seed(0)
    # NumPy seeds each generator, its global one included, from `secrets`, which reads this.
    random._urandom = _SEEDED.randbytes  # type: ignore[attr-defined]


def _confine(scratch: str, jail: confinement.Jail | None, descriptors: list[int]) -> dict[str, Any]:
    """Take the run's descriptors as 0 to 4, enter the jail, and tell the supervisor whether that worked."""
    control = descriptors[CONTROL]
    try:
        job: dict[str, Any] = wire.receive_trusted(control)
        os.chdir(scratch)
        os.environ["HOME"] = os.environ["TMPDIR"] = scratch
        if not jail:
            os.setsid()  # so that the processes it may start are killed with it
        confinement.limit(job["memory_bytes"], job["cpu_seconds"], job["file_bytes"])
        if jail:
            jail.enter()
    except Exception as error:
        wire.send(control, f"{type(error).__name__}: {error}")
        raise
    # Each descriptor is above its number, so none is overwritten early.
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
    os.closerange(len(descriptors), 1024)
    wire.send(CONTROL, None)
    return job
