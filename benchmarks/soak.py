"""Scores mixed samples twice: quietly, and then while workers are killed and the service is restarted."""

import argparse
import json
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from common import Row
from processes import family_of

from rewardline import Client, ServiceUnavailable

CALL = 1000
"""Samples in one call of the client, which splits it further."""
PROGRAMS = 3
"""Of those, the samples for `code`."""
FLAT = 1.1


def math_row(draw: random.Random) -> Row:
    a, b = draw.randint(2, 999), draw.randint(2, 999)
    given, answer = draw.choices(
        [
            (a * b + draw.randint(0, 1), a * b),
            (rf"\frac{{{2 * a}}}{{{2 * b}}}", f"{a}/{b + draw.randint(0, 1)}"),
            (f"{a}(x+{b})", f"{a}x+{a * b}"),
            (a, None),
        ],
        [85, 13, 1, 1],
    )[0]
    return {"completion": f"<think>{a} and {b}.</think> So it is \\boxed{{{given}}}.", "answer": answer}


def text_row(draw: random.Random) -> Row:
    words = draw.choices(["red", "green", "blue", "naïve", "\x00", "\ud800", "😀"], k=draw.randint(1, 40))
    reasoning = draw.choice(["", f"<think>{' '.join(words)}</think>"])
    return {"completion": f"{reasoning}<answer>{' '.join(words[:3])}</answer>", "answer": "red green"}


def code_row(draw: random.Random) -> Row:
    a, b = draw.randint(0, 99), draw.randint(0, 99)
    program = f"print(int(input()) {draw.choice('++-')} {b})"
    return {"completion": program, "answer": {"inputs": [str(a)], "outputs": [str(a + b)]}}


# Each kind's share of the calls, its samples, and its rewards.
KINDS: list[tuple[int, Callable[[random.Random], Row], list[Any]]] = [
    (5, math_row, ["math"]),
    (4, text_row, ["exact_match"]),
    (3, text_row, ["f1", {"type": "format", "weight": 0.2}]),
    (1, text_row, [{"type": "gate", "rewards": ["format", "f1"]}]),
    (2, text_row, ["checksum", "batched"]),
    (2, text_row, ["awaited"]),
    (3, text_row, ["share"]),
]
ROTATION = [kind for turn in range(5) for share, *kind in KINDS if turn < share]


def score_call(client: Client, number: int) -> list[tuple[str, int]]:
    """Each sample's status, and a hash of its whole result."""
    draw, (make, rewards) = random.Random(number), ROTATION[number % len(ROTATION)]
    ids = range(number * CALL, (number + 1) * CALL)
    programs = [code_row(draw) | {"id": at} for at in ids[:PROGRAMS]]
    others = [make(draw) | {"id": at, "group": at // 8} for at in ids[PROGRAMS:]]
    results = client.score(programs, ["code"]).results + client.score(others, rewards).results
    assert [result.id for result in results] == list(ids), "a sample has no result, or more than one"
    return [(sys.intern(result.status), hash(result.model_dump_json())) for result in results]


class Target:
    """A service that comes back on the same port."""

    def __init__(self, folder: Path) -> None:
        self._config, self.log = folder / "service.yaml", folder / "service.log"
        plugin = str(Path(__file__).with_name("load_rewards.py").resolve())
        self._config.write_text(json.dumps({"plugins": [plugin], "cache": False}))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._start()

    def _start(self) -> None:
        command = [sys.executable, "-m", "rewardline", "serve", f"--port={self.port}", self._config]
        with self.log.open("a") as log:
            self.process = psutil.Popen(command, stderr=log, stdout=subprocess.DEVNULL)

    def restart(self) -> list[psutil.Process]:
        """With SIGKILL. Returns the processes that must not outlive it."""
        family = self.process.children(recursive=True)
        self.process.kill()
        self.process.wait()
        self._start()
        return family

    def kill_a_worker(self, draw: random.Random) -> bool:
        """Spares new workers: a sample whose second worker dies too is taken for the cause, by design."""
        with suppress(psutil.NoSuchProcess, IndexError):
            workers = family_of(self.process).workers
            draw.choice([each for each in workers if time.time() - each.create_time() > 3]).kill()
            return True
        return False

    def megabytes(self) -> tuple[float, float]:
        """The main process's resident memory, and the whole family's, with shared pages counted once."""
        total = 0
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                total += process.memory_full_info().pss
        return self.process.memory_info().rss / 2**20, total / 2**20


class Havoc(threading.Thread):
    """Kills a worker about twice a second, restarts the service half-way, and watches memory."""

    def __init__(self, target: Target, calls: int) -> None:
        super().__init__()
        self._target, self._calls = target, calls
        self.done = self.kills = 0
        self.orphans: list[psutil.Process] = []
        self.memory: list[list[tuple[float, float]]] = [[]]
        """For each of the service's two lives."""
        self.finished = threading.Event()

    def run(self) -> None:
        draw, next_kill, next_reading = random.Random(0), 0.0, 0.0
        while not self.finished.wait(0.02):
            if len(self.memory) == 1 and self.done >= self._calls // 2:
                self.orphans = self._target.restart()
                self.memory.append([])
            if (now := time.monotonic()) >= next_kill:
                self.kills += self._target.kill_a_worker(draw)
                next_kill = now + draw.uniform(0.25, 0.75)
            if now >= next_reading:
                self.memory[-1].append(self._target.megabytes())
                next_reading = now + 2


def score_all(client: Client, calls: int, havoc: Havoc | None = None) -> list[tuple[str, int]]:
    started, results = time.perf_counter(), []
    with ThreadPoolExecutor(3) as callers:
        for part in callers.map(lambda number: score_call(client, number), range(calls)):
            results += part
            if havoc:
                havoc.done += 1
    statuses = dict(Counter(status for status, _ in results))
    name, seconds = "soak" if havoc else "quiet run", time.perf_counter() - started
    print(f"{name}: {len(results)} results in {seconds:.0f} s, {statuses}", flush=True)
    return results


def memory_is_flat(readings: list[tuple[float, float]]) -> bool:
    """The first quarter is warm-up. A run too short to have quarters is not judged."""
    if (size := len(readings) // 4) < 3:
        return True
    flat = True
    for name, series in zip(("main process", "all processes"), zip(*readings, strict=True), strict=True):
        quarters = [statistics.median(series[at * size : (at + 1) * size]) for at in range(4)]
        print(f"  {name}, MB by quarter: {', '.join(f'{each:.0f}' for each in quarters)}")
        flat &= quarters[3] <= FLAT * quarters[1]
    return flat


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_000_000)
    calls = parser.parse_args().samples // CALL
    with tempfile.TemporaryDirectory() as folder:
        target = Target(Path(folder))
        havoc = Havoc(target, calls)
        try:
            with Client(f"http://127.0.0.1:{target.port}", retry_seconds=120) as client:
                expected = score_all(client, calls)
                havoc.start()
                found = score_all(client, calls, havoc)
        except ServiceUnavailable:
            print(target.log.read_text()[-4000:], file=sys.stderr)
            raise
        finally:
            havoc.finished.set()
            if havoc.is_alive():
                havoc.join()
            target.process.terminate()
            target.process.wait()
    differing = [at for at, (a, b) in enumerate(zip(expected, found, strict=True)) if a != b]
    left, restarts = sum(map(is_alive, havoc.orphans)), len(havoc.memory) - 1
    print(f"{havoc.kills} workers killed, {restarts} restart, {left} processes left behind")
    print(f"{len(differing)} results differ", *differing[:20])
    flat = list(map(memory_is_flat, havoc.memory))
    sys.exit(bool(differing or left or not (all(flat) and havoc.kills and restarts)))


if __name__ == "__main__":
    main()
