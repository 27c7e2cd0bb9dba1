"""The service on rollouts of a real length, against a plain loop over math-verify and against `json.loads`."""

import argparse
import itertools
import json
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from common import Row, read
from math_verify import parse, verify
from processes import cpu_seconds, family_of

from rewardline import Client
from rewardline.internal.child_service import child_service

REWARDS = ["math", "format", {"type": "length", "max_tokens": 400_000}, "repetition"]
CHARACTERS_PER_TOKEN = 4
GROUP = 16
STEP = 8192


class Rollouts:
    """Each has reasoning made of MATH-500's solutions, and then its own problem's solution."""

    def __init__(self, problems: list[Row]) -> None:
        self._problems, self._random = problems, random.Random(0)
        self._numbers = itertools.count()
        self._ids = self._random.choices(range(150_000), k=400_000)

    def make(self, count: int, tokens: int, with_ids: bool = True) -> list[Row]:
        return list(self.stream(count, tokens, with_ids))

    def stream(self, count: int, tokens: int, with_ids: bool = True) -> Iterator[Row]:
        size = tokens * CHARACTERS_PER_TOKEN
        for number in itertools.islice(self._numbers, count):
            problem = self._problems[number // GROUP % len(self._problems)]
            passages = self._random.choices(self._problems, k=size // 300)
            reasoning = "\n\n".join(each["solution"] for each in passages)[:size]
            start = self._random.randrange(len(self._ids) - tokens)
            yield {
                "prompt": problem["problem"],
                "completion": f"<think>{reasoning}</think>{problem['solution']}",
                "answer": problem["answer"],
                "group": number // GROUP,
                **({"token_ids": self._ids[start : start + tokens]} if with_ids else {"num_tokens": tokens}),
            }


class Cost(NamedTuple):
    """Milliseconds for each sample."""

    wall: float
    main: float
    workers: float
    client: float


def measure(client: Client, main: psutil.Process, samples: list[Row], rewards: list[Any]) -> Cost:
    def clocks() -> list[float]:
        serial, http, workers = family_of(main)
        return [time.perf_counter(), cpu_seconds(serial + http), cpu_seconds(workers), time.process_time()]

    before = clocks()
    scores = client.score(samples, rewards).scores
    after = clocks()
    assert None not in scores
    return Cost(*(1000 * (end - start) / len(samples) for start, end in zip(before, after, strict=True)))


def loads_ms(samples: list[Row]) -> float:
    encoded = [json.dumps(sample) for sample in samples[:64]]
    started = time.process_time()
    for each in encoded:
        json.loads(each)
    return 1000 * (time.process_time() - started) / len(encoded)


def loop_ms(samples: list[Row], whole: bool = False) -> float:
    """Unless `whole`, math-verify is given only what follows the reasoning, which is far quicker."""
    started = time.perf_counter()
    for sample in samples:
        text = sample["completion"] if whole else sample["completion"].rpartition("</think>")[2]
        verify(parse(f"${sample['answer']}$"), parse(text))
    return 1000 * (time.perf_counter() - started) / len(samples)


@contextmanager
def memory_added(process: psutil.Process, label: str) -> Iterator[None]:
    before, peak, done = process.memory_info().rss, 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    (thread := threading.Thread(target=watch)).start()
    yield
    done.set()
    thread.join()
    print(f"  {label}: {before >> 20} MB before, {max(peak - before, 0) >> 20} MB more at the peak")


def speed(client: Client, main: psutil.Process, rollouts: Rollouts, scale: float) -> None:
    warm_up = rollouts.make(64, 16_000)
    client.score(warm_up, REWARDS)
    loop_ms(warm_up[::8])
    for tokens, count in ((16_000, 512), (32_000, 256), (320_000, 32)):
        count = max(GROUP, int(count * scale))
        samples = rollouts.make(count, tokens)
        ours, loop, loads = measure(client, main, samples, REWARDS), loop_ms(samples), loads_ms(samples)
        whole = loop_ms(samples[:: len(samples) // 8], whole=True)
        counted = measure(client, main, rollouts.make(count, tokens, with_ids=False), ["math", "repetition"])
        print(
            f"{count} rollouts of {tokens} tokens, in ms each:\n"
            f"  the service {ours.wall:.2f}, the loop on final texts {loop:.2f}: {loop / ours.wall:.2f} times as fast\n"
            f"  the loop on whole texts {whole:.0f}: {whole / ours.wall:.0f} times as fast\n"
            f"  CPU: main process {ours.main:.3f}, workers {ours.workers:.2f}, client {ours.client:.2f}\n"
            f"  json.loads {loads:.2f}: the main process takes {ours.main / loads:.2f} of that\n"
            f"  math and repetition, with counts: main process {counted.main:.3f}, workers {counted.workers:.2f}: "
            f"it can keep {counted.workers / counted.main:.0f} cores busy"
        )


def memory(client: Client, main: psutil.Process, rollouts: Rollouts, scale: float) -> None:
    """The rollouts come from a generator, so that the client's figure is its own and not the step's."""
    for count in (int(STEP * scale) // 8, int(STEP * scale)):
        print(f"A step of {count} rollouts of 16000 tokens:")
        with memory_added(psutil.Process(), "client"), memory_added(main, "service's main process"):
            client.score(rollouts.stream(count, 16_000), REWARDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds math500.jsonl")
    parser.add_argument("--only", choices=["speed", "memory"])
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the rollouts, for a quick run")
    arguments = parser.parse_args()
    rollouts = Rollouts(read(arguments.data / "math500.jsonl"))
    for part in (memory, speed):
        if arguments.only in (None, part.__name__):
            with child_service(None) as url, Client(url) as client:
                (service,) = psutil.Process().children()
                part(client, service, rollouts, arguments.scale)


if __name__ == "__main__":
    main()
