"""Write what the service scores to run folders. A thread does the writing, so scoring never waits or fails."""

import queue
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import xxhash

from rewardline import InvalidTask, Result, Sample
from rewardline.internal.json_text import encode
from rewardline.runs.format import Kind, SavedRollout
from rewardline_server.config import MAX_DEPTH, RecordConfig
from rewardline_server.samples.raw_sample import LARGEST_CHECKED, RawSample
from rewardline_server.telemetry.logs import log
from rewardline_server.telemetry.metrics import Metrics
from rewardline_server.telemetry.recording import Recording, StepFile, folder_name, folder_size

QUEUE_BYTES = 256 << 20
"""About how much may wait for the disk."""
GATHER_SECONDS = 0.05
"""Requests that come within this time are written together."""
CLOSE_SECONDS = 5
MEASURE_SECONDS = 30
"""How often the folder's size is measured, since replicas add to it and people delete from it."""
WARN_SECONDS = 60
LAST_STEP = 10**12
_MESSAGES = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])

OUTCOMES = ("written", "sampled_out", "duplicate", "dropped_full", "dropped_slow", "dropped_error")


class _ScoredRequest(NamedTuple):
    """One request."""

    samples: Sequence[RawSample]
    results: Sequence[Result]
    context: dict[str, Any]
    fingerprint: str
    request_id: str
    time: float
    size: int


class Recorder:
    def __init__(self, settings: RecordConfig, base: Path, metrics: Metrics) -> None:
        self._counters = {outcome: metrics.recorded.labels(outcome) for outcome in OUTCOMES}
        self._dropped = Counter[str]()
        self._root = (base / settings.path.expanduser()).absolute()
        self._share, self._max_bytes = settings.share, settings.max_gb * 1e9
        self._queue: queue.SimpleQueue[_ScoredRequest | None] = queue.SimpleQueue()
        self._bytes_queued = self._bytes_dequeued = 0  # one thread adds to each, so they need no lock
        self._bytes_on_disk, self._next_measure = 0, 0.0
        self._next_warning: defaultdict[str, float] = defaultdict(float)
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def add(
        self,
        samples: Sequence[RawSample],
        results: Sequence[Result],
        context: dict[str, Any],
        fingerprint: str,
        request_id: str,
    ) -> None:
        """Returns at once. The samples and results must not be changed afterwards."""
        if not samples:
            return
        if self._bytes_queued - self._bytes_dequeued > QUEUE_BYTES:
            self._drop("dropped_slow", len(samples), "the disk does not keep up")
            return
        size = sum(2000 + sample.size for sample in samples)
        self._bytes_queued += size
        self._queue.put(_ScoredRequest(samples, results, context, fingerprint, request_id, time.time(), size))

    def close(self) -> None:
        """Write what is waiting, unless the disk hangs."""
        self._queue.put(None)
        self._thread.join(CLOSE_SECONDS)

    def _run(self) -> None:
        while True:
            waiting = [self._queue.get()]
            if waiting[0] is not None:
                time.sleep(GATHER_SECONDS)
            waiting += [self._queue.get() for _ in range(self._queue.qsize())]
            by_run: defaultdict[str, list[_ScoredRequest]] = defaultdict(list)
            for scored in filter(None, waiting):
                by_run[_run_name(scored.context)].append(scored)
            for name, requests in by_run.items():
                self._write_run(name, requests)
                self._bytes_dequeued += sum(scored.size for scored in requests)
            if None in waiting:
                return

    def _write_run(self, name: str, requests: list[_ScoredRequest]) -> None:
        left = sum(len(scored.samples) for scored in requests)
        try:
            if self._is_full():
                self._drop("dropped_full", left, f"{self._root} has reached record.max_gb")
                return
            first = requests[0]
            by_time = _given_step(first.context) is None
            recording = Recording(
                self._root / folder_name(name), name, first.fingerprint, first.time, by_time
            )
            by_file: defaultdict[tuple[Kind, int], list[_ScoredRequest]] = defaultdict(list)
            for scored in requests:
                step = recording.step_of(_given_step(scored.context), scored.time)
                kind: Kind = "eval" if scored.context.get("eval") is True else "train"
                by_file[kind, step].append(scored)
            for (kind, step), of_file in by_file.items():
                with recording.appending(kind, step) as file:
                    for scored in of_file:
                        self._write_request(file, scored, step)
                        left -= len(scored.samples)
        except Exception as error:  # whatever it is, later requests must still be recorded
            self._drop("dropped_error", left, f"{type(error).__name__}: {error}")

    def _write_request(self, file: StepFile, scored: _ScoredRequest, step: int) -> None:
        key = _request_key(scored)
        if key in file.requests:
            self._counters["duplicate"].inc(len(scored.samples))
            return
        lines = self._lines(scored, step, key)
        size = sum(map(len, lines))
        if self._bytes_on_disk + size > self._max_bytes:
            self._drop("dropped_full", len(lines), f"{self._root} has reached record.max_gb")
        elif lines:
            file.append(key, lines)
            self._counters["written"].inc(len(lines))
        # Dropped lines count too, so that nothing more is tried until the next measurement.
        self._bytes_on_disk += size

    def _lines(self, scored: _ScoredRequest, step: int, request: str) -> list[bytes]:
        lines = []
        first_of_group: dict[str, RawSample] = {}
        for raw, result in zip(scored.samples, scored.results, strict=True):
            leader = raw if raw.group is None else first_of_group.setdefault(str(raw.group), raw)
            if self._share < 1 and _lottery_ticket(leader, step) >= self._share:
                self._counters["sampled_out"].inc()
                continue
            try:
                sample, completion_json = _decode(raw)
                rollout = SavedRollout(sample, result, step, scored.context, request=request)
                lines.append(rollout.to_line(completion_json))
            except (InvalidTask, ValueError) as error:
                self._drop("dropped_error", 1, str(error))
        return lines

    def _is_full(self) -> bool:
        if time.monotonic() >= self._next_measure:
            self._bytes_on_disk = folder_size(self._root)
            self._next_measure = time.monotonic() + MEASURE_SECONDS
        return self._bytes_on_disk >= self._max_bytes

    def _drop(self, outcome: str, count: int, cause: str) -> None:
        self._counters[outcome].inc(count)
        self._dropped[outcome] += count
        if time.monotonic() >= self._next_warning[outcome]:
            self._next_warning[outcome] = time.monotonic() + WARN_SECONDS
            fields = {"cause": cause, "dropped": self._dropped[outcome]}
            log.warning("recording dropped samples", extra={"fields": fields})


def _run_name(context: dict[str, Any]) -> str:
    name = context.get("run")
    if isinstance(name, int | float) and abs(name) < 1e30:
        return str(name)
    return name if isinstance(name, str) and name else "default"


def _given_step(context: dict[str, Any]) -> int | None:
    step = context.get("step", context.get("global_step"))
    if isinstance(step, str) and step.isascii() and step.isdecimal() and len(step) < 13:
        return int(step)
    if isinstance(step, int | float) and not isinstance(step, bool) and 0 <= step < LAST_STEP:
        return int(step)
    return None


def _request_key(scored: _ScoredRequest) -> str:
    """The same for a request and its retry.

    A policy often writes one completion twice, so a lone sample is a retry only if the request's id recurs.
    """
    content = xxhash.xxh3_128(encode([scored.fingerprint, scored.context]))
    if len(scored.samples) == 1:
        content.update(scored.request_id.encode())
    for sample in scored.samples:
        for name, data in sample.fields.items():
            if name != "token_ids":  # a client leaves them out once it learns that nothing reads them
                content.update(data)
    return content.hexdigest()[:16]


def _lottery_ticket(sample: RawSample, step: int) -> float:
    """Between 0 and 1, and the same for a group's members in every request and on every replica."""
    names = ("prompt", "answer") if sample.group is None else ("prompt",)
    task = [data for name in names if (data := sample.fields.get(name, b"null")) != b"null"]
    if sample.group is None and not task:
        task = [sample.fields["completion"]]
    return xxhash.xxh3_64_intdigest(b",".join([encode([step, str(sample.group)]), *task])) / 2**64


def _decode(raw: RawSample) -> tuple[Sample, bytes | None]:
    """Where it can, the completion stays JSON: parsing and writing it again would double recording's cost."""
    completion = raw.fields["completion"]
    if not (completion.startswith(b'"') or _is_plain_conversation(completion)):
        return raw.decode(), None
    if not completion.isascii():
        completion.decode()  # raises ValueError unless it is UTF-8
    return replace(raw, fields=raw.fields | {"completion": b'""'}).decode(), completion


def _is_plain_conversation(data: bytes) -> bool:
    """Whether it is on one line, was validated on arrival, and has nothing too deep or long for a reader."""
    if len(data) > LARGEST_CHECKED or b"\n" in data or b"\r" in data:
        return False
    try:
        values = [memoryview(value) for message in _MESSAGES.decode(data) for value in message.values()]
    except (ValueError, RecursionError):
        return False
    return all(value[0] == ord('"') or len(value) < MAX_DEPTH for value in values)
