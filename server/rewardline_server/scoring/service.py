"""The one scoring path that every route uses: a request is admitted, validated, scored and recorded."""

import asyncio
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from rewardline import ConfigError, RequestError, Result
from rewardline.client.schema import ScoreRequest
from rewardline.internal.json_text import encode_exactly
from rewardline.internal.validation import validate, within
from rewardline_server.config import ServiceConfig
from rewardline_server.registry.catalog import Catalog, names_in
from rewardline_server.runners.dispatch import Runners
from rewardline_server.samples.slices import in_slices
from rewardline_server.scoring.cache import ScoreCache
from rewardline_server.scoring.quota import Quota
from rewardline_server.scoring.scorer import Job, Scorer
from rewardline_server.scoring.selection import Selection
from rewardline_server.telemetry.logs import LogFields
from rewardline_server.telemetry.metrics import Metrics
from rewardline_server.telemetry.recorder import Recorder

SELECTIONS_KEPT, LONGEST_KEPT = 256, 4096
MOST_REWARDS = 2048


class Service:
    """What one process that answers requests holds. Several of them split the limits evenly."""

    def __init__(
        self,
        config: ServiceConfig,
        folder: Path,
        catalog: Catalog,
        runners: Runners,
        metrics: Metrics,
    ) -> None:
        self.config, self.limits = config, config.limits
        self.catalog, self.runners, self.metrics = catalog, runners, metrics
        self.bodies = Quota((config.limits.queue_mb << 20) // config.processes)
        self.queues = Quota(max(1, config.limits.queue // config.processes))
        self.ready = asyncio.Event()
        self._cache = ScoreCache((config.limits.cache_mb << 20) // config.processes, metrics)
        self._recorder = Recorder(config.record, folder, metrics) if config.record else None
        self._reasoning = config.reasoning.build()
        self._selections: dict[bytes, Selection] = {}
        for reward in catalog.configured:  # so that their series exist before the first request
            for each in reward.walk():
                metrics.of_reward(each.spec.type, each.listed_name)

    async def start(self) -> None:
        await self.runners.start()
        self.ready.set()

    async def close(self) -> None:
        await self.runners.close()
        if self._recorder:
            await asyncio.to_thread(self._recorder.close)

    def select(self, specs: Any) -> Selection:
        """The rewards for a request's `rewards`, as JSON gave them. A run repeats a few, so they are remembered."""
        key = encode_exactly(specs)
        if selection := self._selections.get(key):
            return selection
        if next(islice(names_in(specs), MOST_REWARDS, None), None) is not None:
            raise ConfigError(
                f"a request may name {MOST_REWARDS} rewards, composites' parts included", "rewards"
            )
        asked = validate(ScoreRequest, {"samples": [], "rewards": specs}, "field").rewards
        rewards = self.catalog.resolve(asked) if asked else self.catalog.default
        if not rewards:
            raise ConfigError("name at least one reward: the service's config has no `default`", "rewards")
        selection = Selection(rewards, recording=self._recorder is not None)
        if len(key) <= LONGEST_KEPT:
            if len(self._selections) == SELECTIONS_KEPT:
                del self._selections[next(iter(self._selections))]
            self._selections[key] = selection
        return selection

    async def score(self, job: Job, log_fields: LogFields, queue_timeout: float = 0) -> list[Result]:
        """Raises `ConfigError` or `RequestError`, and `Overloaded` if there is no room in `queue_timeout` seconds."""
        selection, samples = job.selection, job.samples
        log_fields["rewards"], log_fields["samples"] = selection.types, len(samples)
        if len(samples) * selection.size > self.limits.components:
            message = f"a request's samples times its rewards may come to {self.limits.components}; split it"
            raise RequestError(message, 413, "too_large", "samples")
        held = await self.queues.acquire(len(samples), selection.types, queue_timeout)
        try:
            await self._validate(job)
            await self.ready.wait()
            job.accepted, started = True, time.perf_counter()
            cache = self._cache if self.config.cache and job.use_cache else None
            results = await Scorer(job, self.runners, cache, self.metrics).results()
        finally:
            self.queues.release(held, selection.types)
        self.metrics.request_seconds.observe(time.perf_counter() - started)
        _log_errors(results, log_fields)
        if self._recorder and job.record:
            self._recorder.add(samples, results, job.context, selection.fingerprint, log_fields["request_id"])
        return results

    async def _validate(self, job: Job) -> None:
        keep_token_ids = "token_ids" not in job.selection.unread
        async for index in in_slices(range(len(job.samples))):
            try:
                job.samples[index].validate(self._reasoning, keep_token_ids)
            except ConfigError:
                with within(f"samples[{index}]"):
                    raise


def _log_errors(results: Sequence[Result], log_fields: LogFields) -> None:
    failed = [
        (name, part)
        for result in results
        for name, part in result.components.items()
        if part.status == "error"
    ]
    if failed:
        log_fields["errors"], log_fields["reason"] = len(failed), f"{failed[0][0]}: {failed[0][1].reason}"
