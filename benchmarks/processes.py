"""A running service's processes, and the CPU time that they have used."""

from pathlib import Path
from typing import NamedTuple

import psutil


class Family(NamedTuple):
    serial: list[psutil.Process]
    """The one process that every sample passes through. On a small host it answers HTTP too."""
    http: list[psutil.Process]
    workers: list[psutil.Process]


def family_of(service: psutil.Process) -> Family:
    """Raises `IndexError` until the service has started its workers' fork server."""
    descendants = service.children(recursive=True)
    fork_servers = [each for each in descendants if "forkserver" in " ".join(each.cmdline())]
    workers = [each for each in fork_servers if each.parent() in fork_servers]
    serial = [each.parent() for each in fork_servers if each not in workers][0]  # noqa: RUF015
    http = [each for each in service.children() if each != serial] if serial != service else []
    return Family([serial], http, workers)


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """From the scheduler, since psutil's own figure moves in steps of 10 ms."""
    threads = [thread for process in processes for thread in Path(f"/proc/{process.pid}/task").iterdir()]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9
