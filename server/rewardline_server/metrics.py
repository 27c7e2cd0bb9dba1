"""Prometheus metrics. Labels are registered types, never names that a request chose, so they are bounded."""

from collections import Counter
from collections.abc import Iterator, Sequence

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from rewardline import Result
from rewardline_server.scoring import Reward
from rewardline_server.workers.pool import Pool


class Metrics(Collector):
    def __init__(self, pools: Sequence[Pool]) -> None:
        self._pools = pools
        self._components: Counter[tuple[str, str]] = Counter()
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)
        self._seconds = prometheus.Histogram(
            "rewardline_request_seconds",
            "Time to score a request",
            buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300),
            registry=self._registry,
        )

    def record(self, rewards: Sequence[Reward], results: Sequence[Result], seconds: float) -> None:
        self._seconds.observe(seconds)
        for reward in rewards:
            self._components.update(
                (reward.spec.type, result.components[reward.name].status) for result in results
            )

    def collect(self) -> Iterator[CounterMetricFamily]:
        components = CounterMetricFamily(
            "rewardline_components", "Components scored", labels=["reward", "status"]
        )
        for labels, count in self._components.items():
            components.add_metric(labels, count)
        restarts = CounterMetricFamily(
            "rewardline_worker_restarts", "Workers lost or killed", labels=["reward"]
        )
        for name in dict.fromkeys(pool.assignment.name for pool in self._pools):
            restarts.add_metric(
                [name], sum(pool.restarts for pool in self._pools if pool.assignment.name == name)
            )
        yield from (components, restarts)

    def render(self) -> bytes:
        return prometheus.generate_latest(self._registry)
