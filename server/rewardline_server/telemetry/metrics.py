"""Prometheus metrics. Labels are names that the config or the code defines, so they are bounded."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import prometheus_client
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    multiprocess,
    values,
)
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from rewardline import Component
from rewardline_server.remote.usage import JudgeCalls

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
SCORES = (-10, -5, -2, -1, -0.5, 0, 0.1, 0.25, 0.5, 0.75, 0.9, 1, 2, 5, 10)
SIZES = (1, 4, 16, 64, 256, 1024, 4096, 16_384)
STATUSES = ("ok", "skipped", "invalid", "error")

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics(Collector):
    def __init__(self, all_processes: Collector | None = None) -> None:
        """`render` shows `all_processes` if it is given, and else this process's own figures."""
        self.labels: dict[str, str] = {}
        """Added to every series, to tell replicas behind one address apart."""
        self._registry = CollectorRegistry()
        self._rewards: dict[tuple[str, str], RewardMetrics] = {}
        self._shown = all_processes or self._registry
        self._process = ProcessCollector(pid=os.getppid if all_processes else os.getpid, registry=None)
        ours: dict[str, Any] = {"namespace": "rewardline", "registry": self._registry}
        gauge: dict[str, Any] = ours | {"multiprocess_mode": "livesum"}
        by_type, by_name = ["reward"], ["reward", "name"]

        self._request_counters: dict[tuple[str, int], Counter] = {}
        self._requests = Counter("requests", "HTTP requests", ["route", "status"], **ours)
        self.request_seconds = Histogram(
            "request_seconds", "Time to score a request", buckets=SECONDS, **ours
        )
        self.queued_bytes = Gauge("queued_bytes", "Held of `limits.queue_mb`", **gauge)
        self.fallbacks = Counter(
            "fallbacks", "Numbers sent for a null score", ["route", "reward", "status"], **ours
        )

        self.components = Counter("components", "Components scored", ["reward", "status"], **ours)
        self.queued_samples = Gauge("queued_samples", "Samples waiting or being scored", by_name, **gauge)
        self.reward_seconds = Histogram(
            "reward_seconds", "A reward's time on a request", by_name, buckets=SECONDS, **ours
        )
        self.batch_size = Histogram(
            "batch_size", "Samples that a request gave a reward", by_name, buckets=SIZES, **ours
        )
        self.score = Histogram("score", "Unweighted scores", by_name, buckets=SCORES, **ours)

        self.workers = Gauge("workers", "Worker processes", by_type, **gauge)
        self.worker_restarts = Counter("worker_restarts", "Workers lost or killed", by_type, **ours)
        self.cache_hits = Counter(
            "cache_hits", "Samples that took another's score, past or in flight", by_type, **ours
        )
        self.cache_misses = Counter(
            "cache_misses", "Samples that were looked for, and scored", by_type, **ours
        )
        self.cache_bytes = Gauge("cache_bytes", "The score cache's size", **gauge)

        self.recorded = Counter("recorded_samples", "Samples given to the recorder", ["outcome"], **ours)
        self._judge_calls = Counter("judge_calls", "Calls that a judge answered", ["name"], **ours)
        self._judge_tokens = Counter("judge_tokens", "Tokens in those calls", ["name", "kind"], **ours)

    def of_reward(self, reward_type: str, name: str) -> "RewardMetrics":
        """`name` is the config's or the type's, never one that a request chose."""
        if (reward_type, name) not in self._rewards:
            self._rewards[reward_type, name] = RewardMetrics(self, reward_type, name)
        return self._rewards[reward_type, name]

    def count_request(self, route: str, status: int) -> None:
        if (route, status) not in self._request_counters:
            self._request_counters[route, status] = self._requests.labels(route, status)
        self._request_counters[route, status].inc()

    def count_judge_calls(self, name: str, counted: JudgeCalls) -> None:
        if counted.calls:
            self._judge_calls.labels(name).inc(counted.calls)
            self._judge_tokens.labels(name, "prompt").inc(counted.prompt_tokens)
            self._judge_tokens.labels(name, "completion").inc(counted.completion_tokens)

    def render(self) -> bytes:
        return prometheus_client.generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        for family in (*self._process.collect(), *self._shown.collect()):
            family.samples = [each._replace(labels=each.labels | self.labels) for each in family.samples]
            yield family


class SharedMetrics:
    """Makes the metrics of processes that are forked from this one add up, by way of files in `folder`."""

    def __init__(self, folder: Path) -> None:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]

    def open(self) -> Metrics:
        """The calling process's part."""
        return Metrics(multiprocess.MultiProcessCollector(None))  # type: ignore[no-untyped-call]

    def forget_process(self, pid: int) -> None:
        """Drop a dead process's gauges. Its counts stay."""
        multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]


class RewardMetrics:
    """One reward's series, looked up once."""

    def __init__(self, metrics: Metrics, reward_type: str, name: str) -> None:
        self.queued = metrics.queued_samples.labels(reward_type, name)
        self._statuses = {status: metrics.components.labels(reward_type, status) for status in STATUSES}
        self._seconds = metrics.reward_seconds.labels(reward_type, name)
        self._batch_size = metrics.batch_size.labels(reward_type, name)
        self._score = metrics.score.labels(reward_type, name)

    def observe(self, components: Sequence[Component], seconds: float) -> None:
        self._seconds.observe(seconds)
        self._batch_size.observe(len(components))
        for component in components:
            self._statuses[component.status].inc()
            if component.score is not None:
                self._score.observe(component.score)
