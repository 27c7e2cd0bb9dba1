"""The workers of one reward: who gets which call, and what becomes of calls when a worker dies."""

import asyncio
import itertools
import math
import signal
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rewardline_server.registry.failures import log_once
from rewardline_server.runners.workers.backlog import Backlog, Submission, Ticket
from rewardline_server.runners.workers.messages import ASLEEP, Assignment, Call, Failure, Outcome, WorkerReply
from rewardline_server.runners.workers.process import WorkerProcess
from rewardline_server.telemetry.logs import log, warn_of_unopened_reasoning
from rewardline_server.telemetry.metrics import Metrics

CHUNK_SECONDS = 0.05
"""A sync worker is sent about this much work at a time: enough to hide the round trip."""
MAX_IN_FLIGHT = 256
TICK = 0.05
LOAD_SECONDS = 3600  # a model may have to be downloaded
ABANDONED_SECONDS = 1.0
"""How long a call may hold a sync worker once nobody waits for it."""
MAX_WORKERS_PER_CORE = 8
"""While programs sleep, a pool that `may_sleep` grows up to this many times its size."""
SLOW_SECONDS = 0.25
START_TRIES = 3
LONGEST_START_DELAY = 60.0


class Worker:
    def __init__(self, pool: "Pool", suspects: deque[list[Ticket]], replica: int) -> None:
        self.replica = replica
        self.process = WorkerProcess(partial(pool.receive, self))
        self.ready = False
        self.settled = asyncio.Event()
        """Set once the worker is ready, or has ended."""
        self.in_flight: dict[int, Ticket] = {}
        self.suspects = suspects
        """Sets of calls that were in flight at a failure. Each set gets this worker to itself."""
        self.exclusive = False
        self.asleep = False
        """The current call has slept, so the worker does not count toward the pool's size."""
        self.active_at = pool.clock
        """When the worker started, or last had work."""
        self.busy_since = 0.0
        self.failure: Failure | None = None
        """Why the service stopped the worker."""

    def stop(self, failure: Failure) -> None:
        self.failure = self.failure or failure
        self.process.stop()


class Pool:
    """Grows on demand, up to `size` processes, and shrinks to one when they are idle."""

    def __init__(self, assignment: Assignment, size: int, idle_seconds: float, metrics: Metrics) -> None:
        self.assignment = assignment
        self.clock = 0.0
        """Counted in ticks, so that a stall of the service itself is charged to no sample."""
        self._size, self._idle_seconds = size, idle_seconds
        self._workers: dict[Worker, asyncio.Task[None]] = {}
        self._watchdog: asyncio.Task[None] | None = None
        self._backlog = Backlog()
        self._numbers = itertools.count()
        self._seconds_per_call = CHUNK_SECONDS
        self._failed_starts, self._next_start = 0, 0.0
        self._dispatch_due = self._closed = False
        self._running_workers = metrics.workers.labels(assignment.name)
        self._restarts = metrics.worker_restarts.labels(assignment.name)
        self._hits = metrics.cache_hits.labels(assignment.name)
        self._misses = metrics.cache_misses.labels(assignment.name)

    @property
    def finished_at(self) -> float:
        """When a call last finished, on the monotonic clock."""
        return self._backlog.finished_at

    async def run(self, calls: Sequence[Call], keys: Sequence[bytes] | None = None) -> list[Outcome]:
        """Calls that have the same key, in this request or another, are made once."""
        if not calls:
            return []
        submission = Submission(len(calls))
        try:
            is_new = [
                self._backlog.add(submission, index, call, keys[index] if keys else None)
                for index, call in enumerate(calls)
            ]
            if keys and not calls[0].blank:
                merged = sum(len(call.samples) for call, new in zip(calls, is_new, strict=True) if not new)
                self._hits.inc(merged)
                self._misses.inc(sum(len(call.samples) for call in calls) - merged)
            if not self._dispatch_due:  # requests that arrive together travel together
                self._dispatch_due = True
                asyncio.get_running_loop().call_soon(self._dispatch)
            return await submission.done
        finally:
            self._backlog.drop(submission)

    async def start(self) -> Failure | None:
        """Start one worker, or all of a model's replicas, and say why if one cannot load the reward."""
        replicas = self._size if self.assignment.is_model else 1
        failures = await asyncio.gather(*(self._start_worker() for _ in range(replicas)))
        return next((failure for failure in failures if failure), None)

    async def _start_worker(self) -> Failure | None:
        """One that dies as it starts is tried again, since the kill may have come from outside."""
        for _ in range(START_TRIES):
            worker = self._spawn(deque())
            await worker.settled.wait()
            if worker.ready:
                return None
            if worker.failure and worker.failure.kind != "died":
                break
        return worker.failure

    async def close(self) -> None:
        self._closed = True
        if self._watchdog:
            self._watchdog.cancel()
        for worker in self._workers:
            worker.process.stop()
        await asyncio.gather(*self._workers.values())

    def receive(self, worker: Worker, messages: list[Any]) -> None:
        """A worker's first message says whether it could load the reward. The rest are replies."""
        worker.active_at = self.clock
        if worker.ready:
            worker.asleep = messages[-1] == ASLEEP
            if replies := [message for message in messages if message != ASLEEP]:
                self._read_replies(worker, replies)
        elif refusal := messages[0]:
            worker.stop(refusal)
        else:
            worker.ready, self._failed_starts, self._next_start = True, 0, 0.0
            worker.settled.set()
            self._dispatch()

    def _read_replies(self, worker: Worker, replies: list[WorkerReply]) -> None:
        for number, outcome, saw_unopened_reasoning in replies:
            if saw_unopened_reasoning:
                warn_of_unopened_reasoning()
            if isinstance(outcome, Failure):
                if outcome.traceback:
                    log_once(self.assignment.name, outcome.traceback)
                if _needs_fresh_worker(outcome, worker):
                    worker.stop(outcome)
                    return
            self._backlog.finish(worker.in_flight.pop(number), outcome)
        if not self.assignment.is_async:
            now = time.monotonic()
            self._seconds_per_call += ((now - worker.busy_since) / len(replies) - self._seconds_per_call) / 8
            worker.busy_since = now
            if worker.in_flight:
                next(iter(worker.in_flight.values())).started = self.clock
        self._feed(worker)
        half_done = self._seconds_per_call * (len(worker.in_flight) // 2)
        if not self.assignment.is_async and half_done > 0.001:
            worker.process.pause_reading(min(half_done, CHUNK_SECONDS))

    def _dispatch(self) -> None:
        self._dispatch_due = False
        if self._closed:
            return
        ready = [worker for worker in self._workers if worker.ready and not worker.process.stopped]
        share = math.ceil(len(self._backlog) / self._size)
        for worker in sorted(ready, key=lambda worker: (not worker.suspects, len(worker.in_flight))):
            self._feed(worker, share)
            if self.assignment.may_sleep and not worker.in_flight:
                break  # the other idle workers would get nothing either
        self._grow(len(ready))

    def _feed(self, worker: Worker, share: int = 0) -> None:
        """`share` is one worker's part of the backlog."""
        if not worker.in_flight:
            worker.exclusive, worker.busy_since = bool(worker.suspects), time.monotonic()
            if worker.suspects:
                self._send(worker, worker.suspects.popleft())
        if self.assignment.may_sleep:  # one call at a time, since a second could wait long behind it
            if self._backlog and not worker.in_flight:
                self._send(worker, self._take_program())
        elif self._backlog and not worker.exclusive:
            share = share or math.ceil(len(self._backlog) / self._size)
            self._send(worker, self._backlog.take(self._free_places(worker, share)))

    def _take_program(self) -> list[Ticket]:
        open_places, spare_places = self._places_for_programs()
        if open_places > 0:
            return self._backlog.take(1)
        running = [ticket for worker in self._workers for ticket in worker.in_flight.values()]
        return self._backlog.take_for_idle_caller(running) if spare_places > 0 else []

    def _places_for_programs(self) -> tuple[int, int]:
        """How many more calls may start for any caller, and how many for callers that have none running.

        Sleeping programs free their places for anyone. Slow ones free them only for other callers, since they
        do use a core.
        """
        size, now = self._size, time.monotonic()
        busy = [worker for worker in self._workers if worker.in_flight]
        awake = [worker for worker in busy if not worker.asleep]
        quick = sum(now - worker.busy_since < SLOW_SECONDS for worker in awake)
        room = MAX_WORKERS_PER_CORE * size - len(busy)
        return min(size - len(awake), room), min(size - quick, 2 * size - len(awake), room + size)

    def _free_places(self, worker: Worker, share: int) -> int:
        held = len(worker.in_flight)
        if self.assignment.is_async:
            # A model's work is spread over its replicas, once all of them are up.
            spread = self.assignment.is_model and all(each.ready for each in self._workers)
            return min(MAX_IN_FLIGHT - held, share if spread else MAX_IN_FLIGHT)
        chunk = max(1, min(MAX_IN_FLIGHT, int(CHUNK_SECONDS / self._seconds_per_call)))
        if not held:
            return min(chunk, share)
        # Top up a worker that is about to finish, unless it seems stuck or another could take the work.
        moving = time.monotonic() - worker.busy_since < CHUNK_SECONDS
        return chunk if moving and held <= chunk // 2 and share >= chunk else 0

    def _send(self, worker: Worker, tickets: list[Ticket]) -> None:
        if tickets:
            numbered = {next(self._numbers): ticket for ticket in tickets}
            for ticket in tickets:
                ticket.started = self.clock
            worker.in_flight |= numbered
            # A plain tuple pickles several times as fast as a named one.
            worker.process.send([(number, *ticket.call) for number, ticket in numbered.items()])

    def _grow(self, ready: int) -> None:
        """At most double the workers, so that a large host fills in a few rounds and a burst does not fill it."""
        if ready and self.clock < self._next_start:
            return
        starting = len(self._workers) - ready
        at_a_time = 1 if self._failed_starts else max(ready, 1)
        room = self._size - ready
        if self.assignment.may_sleep:
            open_places, spare_places = self._places_for_programs()
            idle = sum(worker.ready and not worker.in_flight for worker in self._workers)
            room = max(open_places, min(spare_places, 1)) - idle
        wanted = min(len(self._backlog), at_a_time, room)
        for _ in range(wanted - starting):
            self._spawn(deque())

    def _spawn(self, suspects: deque[list[Ticket]]) -> Worker:
        free = set(range(len(self._workers) + 1)) - {worker.replica for worker in self._workers}
        worker = Worker(self, suspects, min(free))
        self._workers[worker] = asyncio.create_task(self._supervise(worker))
        self._watchdog = self._watchdog or asyncio.create_task(self._watch())
        return worker

    async def _supervise(self, worker: Worker) -> None:
        devices = self.assignment.devices[worker.replica : worker.replica + 1]
        with self._running_workers.track_inprogress():
            try:
                code = await worker.process.run(replace(self.assignment, devices=devices))
                worker.failure = worker.failure or _read_exit(code, worker)
            except (OSError, EOFError) as error:
                worker.failure = Failure("died", f"a worker could not be started: {error}")
        del self._workers[worker]
        worker.settled.set()
        if self._closed:
            return
        if worker.failure.kind == "abandoned":
            self._backlog.put_back(list(worker.in_flight.values()))
        else:
            fields = {"reward": self.assignment.name, "reason": worker.failure.reason}
            log.warning("a worker ended", extra={"fields": fields})
            if worker.ready:
                self._restarts.inc()
                self._reassign(worker, worker.failure)
            else:
                self._give_up_or_retry(worker, worker.failure)
        keep_warm = worker.ready and self.assignment.is_model  # too slow to load on demand
        if worker.suspects or keep_warm:
            self._spawn(worker.suspects)
        self._dispatch()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            self.clock += TICK
            serving = sum(worker.ready and not worker.process.stopped for worker in self._workers)
            for worker in self._workers:
                if worker.process.stopped:
                    continue
                if failure := self._overdue(worker):
                    worker.stop(failure)
                elif serving > 1 and self._is_idle(worker):
                    worker.stop(Failure("abandoned", "it was idle"))
                    serving -= 1
            if self._backlog:  # a delay after a failed start may have passed
                self._dispatch()

    def _is_idle(self, worker: Worker) -> bool:
        if self.assignment.is_model or not worker.ready or worker.in_flight or worker.suspects:
            return False
        return self.clock - worker.active_at > self._idle_seconds

    def _overdue(self, worker: Worker) -> Failure | None:
        if not worker.ready and self.clock - worker.active_at > LOAD_SECONDS:
            return Failure("unavailable", f"the reward took more than {LOAD_SECONDS} s to load")
        grace = 1 if self.assignment.is_async else 0  # an async worker reports its own timeouts
        for ticket in self._running(worker):
            timeout, elapsed = ticket.call.timeout, self.clock - TICK - ticket.started
            if not self.assignment.is_async and elapsed > ABANDONED_SECONDS and ticket.abandoned:
                return Failure("abandoned", "its caller has left")
            if self.assignment.is_verifier:
                # Its limit counts CPU time. A worker this late is starved or stopped: no fault of the sample.
                if elapsed > 60 + 20 * timeout:
                    return Failure("died", "the worker made no progress")
            elif elapsed > timeout + grace:
                return Failure("time", f"passed the time limit of {timeout:g} s")
        return None

    def _running(self, worker: Worker) -> list[Ticket]:
        """A sync worker answers in order, so only its first unanswered call has begun."""
        return list(itertools.islice(worker.in_flight.values(), None if self.assignment.is_async else 1))

    def _reassign(self, worker: Worker, failure: Failure) -> None:
        running = self._running(worker)
        self._backlog.put_back(list(worker.in_flight.values())[len(running) :])
        if len(running) > 1:
            size = math.isqrt(len(running)) if len(running) > 16 else 1
            worker.suspects.extend(running[at : at + size] for at in range(0, len(running), size))
        elif running:
            ticket = running[0]
            alone = worker.exclusive or not self.assignment.is_async
            if ticket.last_try or (failure.kind == "time" and alone):
                self._backlog.finish(ticket, failure)
            else:  # earlier calls may have used up the memory, or the kill may have come from outside
                ticket.last_try = True
                worker.suspects.appendleft([ticket])

    def _give_up_or_retry(self, worker: Worker, failure: Failure) -> None:
        """A worker never became ready. Those that did go on serving, and the pool waits before it grows."""
        self._failed_starts += 1
        self._next_start = self.clock + min(0.25 * 2 ** min(self._failed_starts, 10), LONGEST_START_DELAY)
        if failure.kind == "unavailable" or self._failed_starts >= START_TRIES:
            unserved = [ticket for tickets in worker.suspects for ticket in tickets]
            worker.suspects.clear()
            while self._backlog and not self._workers:
                unserved += self._backlog.take(len(self._backlog))
            for ticket in unserved:
                self._backlog.finish(ticket, Failure("unavailable", failure.reason))


def _needs_fresh_worker(failure: Failure, worker: Worker) -> bool:
    """Whether earlier or neighbouring calls may be the cause, so that the call deserves a fresh worker."""
    if failure.kind == "crowded":
        return not (worker.exclusive and len(worker.in_flight) == 1)
    return failure.kind in ("memory", "descriptors")


def _read_exit(code: int, worker: Worker) -> Failure:
    if code == -signal.SIGPROF and worker.in_flight:
        timeout = next(iter(worker.in_flight.values())).call.timeout
        return Failure("time", f"passed the time limit of {timeout:g} s of CPU time")
    cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
    return Failure("died", f"the worker process died ({cause})")
