"""The service at ten times its capacity, and the time per sample as requests grow."""

import asyncio
import http.client
import json
import re
import statistics
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import psutil
import uvloop
from common import Row, data_folder, read, samples, uncached_service

SECONDS = 30
TIMES = 10


def connect(url: str) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(url.removeprefix("http://"))


def probe(url: str) -> list[float]:
    """On new connections, as probes come, and in a process that the load generator does not delay."""
    waits, end = [], time.monotonic() + SECONDS
    while (started := time.monotonic()) < end:
        with closing(connect(url)) as connection:
            connection.request("GET", "/health")
            assert connection.getresponse().read() == b'{"status":"ok"}'
        waits.append(time.monotonic() - started)
        time.sleep(0.01)
    return waits


def percentiles(seconds: list[float]) -> str:
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return f"p50 {1000 * cuts[49]:.0f} ms, p99 {1000 * cuts[98]:.0f} ms, at most {1000 * max(seconds):.0f} ms"


class Sender:
    """Repeats one request over bare sockets. An HTTP library would need more CPU than the service does."""

    def __init__(self, url: str, body: bytes) -> None:
        self._port = int(url.rpartition(":")[2])
        self._request = b"POST /score HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self.waits: dict[int, list[float]] = defaultdict(list)

    async def send(self) -> None:
        started = time.monotonic()
        reader, writer = (
            self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        )
        writer.write(self._request)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        self._idle.append((reader, writer))
        status = int(head.split()[1])
        assert status == 200 or (status == 429 and b"retry-after" in head), head
        self.waits[status].append(time.monotonic() - started)

    async def capacity(self, seconds: float) -> float:
        """Requests a second, from callers that wait for their answers."""

        async def caller() -> None:
            while time.monotonic() < started + seconds:
                await self.send()

        started = time.monotonic()
        await asyncio.gather(*(caller() for _ in range(8)))
        return len(self.waits.pop(200)) / (time.monotonic() - started)


async def flood(url: str, body: bytes, prober: ProcessPoolExecutor) -> None:
    (service,) = (each for each in psutil.Process().children() if "serve" in each.cmdline())
    sender, memory = Sender(url, body), []
    await sender.capacity(0.5)  # the workers start
    rate = await sender.capacity(3)
    health, started, sent = prober.submit(probe, url), time.monotonic(), 0
    async with asyncio.TaskGroup() as requests:
        while (elapsed := time.monotonic() - started) < SECONDS:
            while sent < TIMES * rate * elapsed:  # on schedule, whatever the answers
                requests.create_task(sender.send())
                sent += 1
            if elapsed >= 3 * len(memory):
                memory.append(service.memory_info().rss >> 20)
            await asyncio.sleep(0.002)
    accepted = len(sender.waits[200]) / (time.monotonic() - started)
    print(f"  capacity {rate:.0f} requests/s; offered {sent / SECONDS:.0f}, scored {accepted:.0f}")
    for status, seconds in sorted(sender.waits.items()):
        print(f"  {status}: {len(seconds)} requests, {percentiles(seconds)}")
    print(f"  /health: {percentiles(health.result())}")
    print(f"  MB of the main process, every 3 s: {memory}", flush=True)


def report_scaling(url: str, rows: list[Row]) -> None:
    connection, timings = connect(url), defaultdict(list)
    for _ in range(5):
        for size in (1000, 3000, 10_000):
            body = json.dumps({"rewards": ["math"], "samples": rows[:1000] * (size // 1000)})
            started = time.perf_counter()
            connection.request("POST", "/score", body)
            answer = connection.getresponse().read()
            timings[size].append((time.perf_counter() - started) / size)
            assert len(json.loads(answer)["results"]) == size
    for size, seconds in timings.items():
        print(f"{size} samples a request: {1e6 * statistics.median(seconds):.0f} µs a sample")


def main() -> None:
    rows = samples(
        [row for row in read(data_folder(__doc__) / "math_verdicts.jsonl") if "gsm8k" in row["source"]]
    )
    plugins = [str(Path(__file__).with_name("load_rewards.py").resolve())]
    with ProcessPoolExecutor(1, get_context("spawn")) as prober:
        prober.submit(int).result()
        for name, config, reward, size in (
            ("`math`, 256 samples a request, default limits", {}, "math", 256),
            ("a 10 ms plug-in, one sample a request, a queue of 500", {"limits": {"queue": 500}}, "slow", 1),
        ):
            print(name)
            body = json.dumps({"rewards": [reward], "samples": rows[:size]}).encode()
            with uncached_service(plugins=plugins, **config) as url:
                uvloop.run(flood(url, body, prober))
    with uncached_service() as url:
        report_scaling(url, rows)


if __name__ == "__main__":
    main()
