"""Write what the service scores to run folders. A thread does the writing, so scoring never waits or fails."""

import queue
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rewardline import DataError, InvalidTask, Result
from rewardline.runs.dropped import Dropped, editing_dropped
from rewardline.runs.format import Kind, RunFolder, SavedRollout
from rewardline_server.config import RecordConfig
from rewardline_server.samples.for_recording import decode_for_line, group_fraction, request_key
from rewardline_server.samples.raw_sample import RawSample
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

OUTCOMES = ("written", "sampled_out", "duplicate", "dropped_full", "dropped_slow", "dropped_error")


class _Full(Exception):
    """The records have reached `max_gb`."""


class _ScoredRequest(NamedTuple):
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
        self._unsaved_drops: defaultdict[str, Dropped] = defaultdict(Dropped)
        self._drops_lock = threading.Lock()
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
            self._drop(context, "dropped_slow", len(samples), "the disk does not keep up")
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
            self._save_drops()
            if None in waiting:
                return

    def _write_run(self, name: str, requests: list[_ScoredRequest]) -> None:
        unwritten = {id(scored): scored for scored in requests}
        try:
            recording = self._open(name, requests[0])
            by_file: defaultdict[tuple[Kind, int], list[_ScoredRequest]] = defaultdict(list)
            for scored in requests:
                step = recording.step_of(_given_step(scored.context), scored.time)
                kind: Kind = "eval" if scored.context.get("eval") is True else "train"
                by_file[kind, step].append(scored)
            for (kind, step), of_file in by_file.items():
                self._require_room(0)
                with recording.appending(kind, step) as file:
                    for scored in of_file:
                        self._write_request(file, scored, step)
                        del unwritten[id(scored)]
            with editing_dropped(recording.path) as dropped:
                dropped.stopped = False
        except Exception as error:  # whatever it is, later requests must still be recorded
            is_full = isinstance(error, _Full)
            cause = str(error) if is_full else f"{type(error).__name__}: {error}"
            for scored in unwritten.values():
                outcome = "dropped_full" if is_full else "dropped_error"
                self._drop(scored.context, outcome, len(scored.samples), cause, stopped=True)

    def _open(self, name: str, first: _ScoredRequest) -> Recording:
        by_time = _given_step(first.context) is None
        return Recording(self._root / folder_name(name), name, first.fingerprint, first.time, by_time)

    def _write_request(self, file: StepFile, scored: _ScoredRequest, step: int) -> None:
        key = request_key(scored.samples, [scored.fingerprint, scored.context], scored.request_id)
        if key in file.requests:
            self._counters["duplicate"].inc(len(scored.samples))
        elif lines := self._lines(scored, step, key):
            self._require_room(sum(map(len, lines)))
            file.append(key, lines)
            self._counters["written"].inc(len(lines))

    def _lines(self, scored: _ScoredRequest, step: int, request: str) -> list[bytes]:
        lines = []
        first_of_group: dict[str, RawSample] = {}
        for raw, result in zip(scored.samples, scored.results, strict=True):
            leader = raw if raw.group is None else first_of_group.setdefault(str(raw.group), raw)
            if self._share < 1 and group_fraction(leader, step) >= self._share:
                self._counters["sampled_out"].inc()
                continue
            try:
                sample, completion_json = decode_for_line(raw)
                rollout = SavedRollout(sample, result, step, scored.context, request=request)
                lines.append(rollout.to_line(completion_json))
            except (InvalidTask, ValueError) as error:
                self._drop(scored.context, "dropped_error", 1, str(error))
        return lines

    def _require_room(self, size: int) -> None:
        """Bytes that do not fit count too, so that nothing more is tried until the next measurement."""
        if time.monotonic() >= self._next_measure:
            self._bytes_on_disk = folder_size(self._root)
            self._next_measure = time.monotonic() + MEASURE_SECONDS
        self._bytes_on_disk += size
        if self._bytes_on_disk > self._max_bytes:
            raise _Full(f"{self._root} has reached record.max_gb")

    def _drop(
        self, context: dict[str, Any], outcome: str, count: int, cause: str, stopped: bool = False
    ) -> None:
        step = _given_step(context)
        drop = Dropped(samples=count, first_step=step, last_step=step, cause=cause, stopped=stopped)
        with self._drops_lock:
            self._unsaved_drops[_run_name(context)].add(drop)
        self._counters[outcome].inc(count)
        self._dropped[outcome] += count
        if time.monotonic() >= self._next_warning[outcome]:
            self._next_warning[outcome] = time.monotonic() + WARN_SECONDS
            fields = {"cause": cause, "dropped": self._dropped[outcome]}
            log.warning("recording dropped samples", extra={"fields": fields})

    def _save_drops(self) -> None:
        """Add them to each recording's own count. The log and the metrics have them even if this fails."""
        with self._drops_lock:
            drops, self._unsaved_drops = self._unsaved_drops, defaultdict(Dropped)
        for name, drop in drops.items():
            with suppress(OSError, DataError):
                if RunFolder(path := self._root / folder_name(name)).read_info().recording:
                    with editing_dropped(path) as dropped:
                        dropped.add(drop)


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
