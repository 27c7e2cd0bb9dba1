"""The inside of a worker process."""

import asyncio
import fcntl
import json
import os
import pickle
import resource
import signal
import socket
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from inspect import isawaitable
from pathlib import Path
from typing import Any

from rewardline import Component, ConfigError, InvalidTask, Sample
from rewardline.internal.plugins import describe
from rewardline.reward_function import REWARDS
from rewardline.sample import closes_unopened_reasoning
from rewardline_server.models.batcher import MODEL_THREAD
from rewardline_server.registry.failures import Traceback
from rewardline_server.registry.returns import BadReturn, clean_failure, read_components
from rewardline_server.registry.signature import Instance, Signature
from rewardline_server.rewards.built_in import BuiltIn
from rewardline_server.runners.channel import HEADER, frame
from rewardline_server.runners.workers.messages import ASLEEP, Assignment, Call, Failure, Outcome
from rewardline_server.samples.raw_sample import parse_sample
from rewardline_server.sandbox.limits import on_sleep

HEARTBEAT = 0.05
SPARE_DESCRIPTORS = 16
ALWAYS_CHECKED, THEN_EVERY = 256, 64
"""Which of a worker's samples are searched for reasoning that was closed and never opened."""

_write_component = Component.__pydantic_serializer__.to_json


def main(assignment: Assignment, channel: socket.socket, lifeline: socket.socket) -> None:
    _isolate(channel, lifeline)
    try:
        worker = RewardWorker(assignment)
    except BaseException as error:
        channel.sendall(frame(Failure("unavailable", clean_failure(describe(error)))))
        return
    if assignment.memory_mb:
        _limit_memory(assignment.memory_mb)
    on_sleep.append(lambda: channel.sendall(frame(ASLEEP)))
    channel.sendall(frame(None))
    if assignment.is_async:
        asyncio.run(worker.serve_concurrently(channel))
    else:
        worker.serve_in_order(channel)


class RewardWorker:
    def __init__(self, assignment: Assignment) -> None:
        assignment.source.load()
        self._assignment, self._signature = assignment, Signature(REWARDS[assignment.name])
        self._counts_cpu_time = assignment.is_verifier
        self._create = lru_cache(64)(self._build)
        each = MODEL_THREAD.map if assignment.is_model else map
        self._preloaded = dict(zip(assignment.preload, each(self._build, assignment.preload), strict=True))
        self._reasoning = {each: replace(assignment.reasoning, opened=each) for each in (True, False, None)}
        self._samples_seen, self._saw_unopened_reasoning = 0, False
        self._blocked_seconds = 0.0

    def serve_in_order(self, channel: socket.socket) -> None:
        stream = channel.makefile("rb")
        while header := stream.read(HEADER):
            for number, *call in pickle.loads(stream.read(int.from_bytes(header))):
                channel.sendall(self._reply(number, self._run(Call(*call))))

    async def serve_concurrently(self, channel: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=channel)

        async def answer(number: int, call: Call) -> None:
            writer.write(self._reply(number, await self._run_async(call)))

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_for_blocking())
            while True:
                size = int.from_bytes(await reader.readexactly(HEADER))
                for number, *call in pickle.loads(await reader.readexactly(size)):
                    tasks.create_task(answer(number, Call(*call)))

    def _reply(self, number: int, outcome: Outcome) -> bytes:
        return frame((number, outcome, self._saw_unopened_reasoning))

    def _build(self, params: str) -> Instance:
        assignment = self._assignment
        instance = self._signature.create(
            json.loads(params) | ({"device": assignment.devices[0]} if assignment.devices else {})
        )
        if isinstance(made := instance.function, BuiltIn):
            if assignment.is_model and made.versions != assignment.versions:
                raise ConfigError(
                    "the model's files were changed after start-up; restart the service to use them"
                )
            made.load()
        elif assignment.is_model:
            from rewardline_server.models.user_module import UserModule

            return instance._replace(function=UserModule(made))
        return instance

    def _instance(self, params: str) -> Instance:
        return self._preloaded.get(params) or self._create(params)

    def _parse(self, call: Call) -> list[Sample]:
        samples = [
            parse_sample(fields, self._reasoning[opened], last_turn)
            for fields, opened, last_turn in call.samples
        ]
        for sample in samples:
            self._samples_seen += 1
            if self._samples_seen <= ALWAYS_CHECKED or self._samples_seen % THEN_EVERY == 0:
                self._saw_unopened_reasoning |= closes_unopened_reasoning(sample)
        return samples

    def _encode(self, returned: Any, samples: list[Sample]) -> list[bytes]:
        return list(map(_write_component, read_components(returned, samples, self._signature.takes_many)))

    def _run(self, call: Call) -> Outcome:
        try:
            samples = self._parse(call)  # our own work, so it is not on the sample's clock
            if self._counts_cpu_time:
                # SIGPROF ends the process once it has used this much CPU time, even inside C code.
                signal.setitimer(signal.ITIMER_PROF, call.timeout)
            returned = self._instance(call.params)(samples, call.context)
            if isawaitable(returned):  # an async function behind a plain decorator
                returned = asyncio.run(_wait_for(returned))
            return self._encode(returned, samples)
        except BaseException as error:
            return self._failure(error)
        finally:
            if self._counts_cpu_time:
                signal.setitimer(signal.ITIMER_PROF, 0)

    async def _run_async(self, call: Call) -> Outcome:
        blocked_before = self._blocked_seconds
        try:
            async with asyncio.timeout(call.timeout) as deadline:
                samples = self._parse(call)
                returned = await self._instance(call.params)(samples, call.context)
            return self._encode(returned, samples)
        except BaseException as error:
            if not deadline.expired():
                return self._failure(error)
        crowded = self._blocked_seconds - blocked_before > call.timeout / 4
        return Failure("crowded" if crowded else "time", f"passed the time limit of {call.timeout:g} s")

    async def _watch_for_blocking(self) -> None:
        while True:
            before = time.monotonic()
            await asyncio.sleep(HEARTBEAT)
            self._blocked_seconds += max(0, time.monotonic() - before - 2 * HEARTBEAT)

    def _failure(self, error: BaseException) -> Failure:
        if isinstance(error, InvalidTask):
            return Failure("invalid", clean_failure(error) or "the task is invalid")
        if isinstance(error, MemoryError):
            error.__traceback__ = None  # its frames hold the memory
            return Failure("memory", f"passed the memory limit of {self._assignment.memory_mb} MB")
        if isinstance(error, RecursionError) and self._assignment.is_verifier:
            return Failure("recursion", "passed the limit of nesting")
        traceback = None if isinstance(error, BadReturn) else Traceback.of(error)
        return Failure(
            "raised" if _can_open_files() else "descriptors", clean_failure(describe(error)), traceback
        )


def _can_open_files() -> bool:
    with ExitStack() as opened:
        try:
            for _ in range(SPARE_DESCRIPTORS):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        except OSError:
            return False
    return True


async def _wait_for(awaitable: Any) -> Any:
    return await awaitable


def _isolate(channel: socket.socket, lifeline: socket.socket) -> None:
    os.setsid()  # out of reach of Ctrl-C, and in a group that can be killed with whatever it starts
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for end in (channel, lifeline):
        end.set_inheritable(False)
    # A forked child must not keep the channel open, or this worker's death would go unseen.
    os.register_at_fork(after_in_child=lambda: os.close(channel.detach()) if channel.fileno() >= 0 else None)
    if sys.platform == "linux":
        # The kernel kills the group when the service's end closes, whatever the worker is stuck in.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _limit_memory(megabytes: int) -> None:
    if sys.platform == "linux":
        # Data, not address space: CUDA and thread pools reserve far more than they use.
        held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        limit = held + (megabytes << 20)
        resource.setrlimit(resource.RLIMIT_DATA, (limit if ceiling < 0 else min(limit, ceiling), ceiling))
