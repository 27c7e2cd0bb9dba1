"""Throughput against cores, and the CPU time per sample of each kind of process. Needs `wrk` on PATH.

The service is held to the first N cores and given no setting. wrk and the client use the other cores, if there are any.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
from common import read, uncached_service
from one_sample import with_wrk
from processes import cpu_seconds, family_of

from rewardline import Client

CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def service_on(count: int, **config: int) -> Iterator[tuple[str, psutil.Process]]:
    os.sched_setaffinity(0, CORES[:count])
    with uncached_service(**config) as url:
        os.sched_setaffinity(0, CORES[count:] or CORES)
        (process,) = psutil.Process().children()
        yield url, process


def measure(name: str, service: psutil.Process, load: Callable[[], int]) -> None:
    """`load` returns how many samples it sent."""
    load()  # grows the pool
    processes = family_of(service)._asdict()
    before, started = (
        {kind: cpu_seconds(each) for kind, each in processes.items()},
        time.perf_counter(),
    )
    count = load()
    seconds = time.perf_counter() - started
    costs = ", ".join(
        f"{kind} {1e6 * (cpu_seconds(each) - before[kind]) / count:.0f}"
        for kind, each in processes.items()
        if each
    )
    print(f"  {name}: {count / seconds:.0f} samples/s; CPU per sample in µs: {costs}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds math_verdicts.jsonl")
    parser.add_argument(
        "--cores", type=int, nargs="+", default=[n for n in (1, 2, 4, 8, 16, 32, 64) if n <= len(CORES)]
    )
    arguments = parser.parse_args()
    rows = [row for row in read(arguments.data / "math_verdicts.jsonl") if "gsm8k" in row["source"]]
    bodies = [
        {"prompt": row.get("prompt"), "response": row["completion"], "label": row["answer"]} for row in rows
    ]
    samples = [{key: row.get(key) for key in ("prompt", "completion", "answer")} for row in rows]

    def one_sample(url: str, connections: int) -> int:
        return with_wrk(connections, bodies, url).requests

    def batches(client: Client, count: int) -> int:
        return len(client.score((samples[at % len(samples)] for at in range(count)), ["math"]).results)

    # The last run shows what stays serial on a large host, where the service has several processes.
    most = max(arguments.cores)
    for count, config in [
        *((count, {}) for count in arguments.cores),
        (most, {"processes": max(2, most // 4)}),
    ]:
        print(f"{count} cores, {config or 'no setting'}:")
        with service_on(count, **config) as (url, service), Client(url) as client:
            measure("one sample a request", service, partial(one_sample, url, max(64, 16 * count)))
            measure("batches", service, partial(batches, client, 2048 * count))


if __name__ == "__main__":
    main()
