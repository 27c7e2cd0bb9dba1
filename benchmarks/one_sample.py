"""One-sample `math` requests, as slime sends them, against an empty FastAPI route. Needs `wrk` on PATH."""

import asyncio
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiohttp
import httpx
import uvloop
from common import Row, data_folder, read, uncached_service

from rewardline import Client

ROUNDS, SECONDS = 3, 2
PATH = "/slime/math"

EMPTY_APP = """
import socket, sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/slime/math")
async def empty():
    return 0.0
settings = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, backlog=4096)
uvicorn.Server(settings).run([socket.socket(fileno=int(sys.argv[1]))])
"""
WRK_SCRIPT = """
local requests, at = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["content-type"] = "application/json"}, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
"""


@contextmanager
def empty_service() -> Iterator[str]:
    """On the same server as ours: uvicorn, with uvloop and httptools."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", EMPTY_APP, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                httpx.post(url + PATH, timeout=60, trust_env=False).raise_for_status()
                yield url
            finally:
                process.terminate()


class Load(NamedTuple):
    requests: int
    per_second: float


def with_wrk(connections: int, bodies: list[Row], url: str) -> Load:
    with tempfile.TemporaryDirectory() as folder:
        script, lines = Path(folder, "script.lua"), Path(folder, "bodies")
        script.write_text(WRK_SCRIPT)
        lines.write_text("\n".join(map(json.dumps, bodies)))
        options = ["-t1", f"-c{connections}", f"-d{SECONDS}", "--timeout=30", "-s", script]
        report = subprocess.check_output(["wrk", *options, url + PATH, "--", lines], text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return Load(
        int(re.search(r"(\d+) requests in", report)[1]), float(re.search(r"Requests/sec:\s*(\S+)", report)[1])
    )


async def send_all(connections: int, bodies: list[Row], url: str) -> list[float]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=connections)) as session:

        async def send(body: Row) -> float:
            async with session.post(url + PATH, json=body, raise_for_status=True) as response:
                return await response.json()

        return await asyncio.gather(*map(send, bodies))


def as_slime(bodies: list[Row], url: str) -> Load:
    """Steps of 1,000 requests at once, from aiohttp over 64 connections."""
    started = time.perf_counter()
    for at in range(0, len(bodies), 1000):
        uvloop.run(send_all(64, bodies[at : at + 1000], url))
    return Load(len(bodies), len(bodies) / (time.perf_counter() - started))


def compare(name: str, load: Callable[[str], Load], ours: str, empty: str) -> None:
    rounds = [(load(ours).per_second, load(empty).per_second) for _ in range(ROUNDS)]
    a, b = map(statistics.median, zip(*rounds, strict=True))
    ratios = ", ".join(f"{x / y:.2f}" for x, y in rounds)
    print(f"{name}: {a:.0f} against {b:.0f} requests/s, a ratio of {a / b:.2f} ({ratios})", flush=True)


def main() -> None:
    rows = [row for row in read(data_folder(__doc__) / "math_verdicts.jsonl") if "gsm8k" in row["source"]]
    real = [
        {"prompt": row.get("prompt"), "response": row["completion"], "label": row["answer"]} for row in rows
    ]
    short = [
        {"prompt": f"What is {n}*9?", "response": f"It is \\boxed{{{9 * n + n % 2}}}.", "label": str(9 * n)}
        for n in range(5000)
    ]
    with uncached_service() as ours, empty_service() as empty, Client(ours) as client:
        samples = [{key: row.get(key) for key in ("prompt", "completion", "answer")} for row in rows[:1000]]
        expected = client.score(samples, ["math"]).scores
        same = sum(map(float.__eq__, uvloop.run(send_all(1000, real[:1000], ours)), expected))
        print(f"1,000 connections at once: {same} answers are those of one batch")
        for name, bodies in (("GSM8K outputs", real), ("one-line answers", short)):
            compare(f"{name}, as slime sends them", partial(as_slime, bodies[:2000]), ours, empty)
            for count in (64, 1000) if bodies is real else (64,):
                compare(
                    f"{name}, wrk with {count} connections", partial(with_wrk, count, bodies), ours, empty
                )


if __name__ == "__main__":
    main()
