"""The one scoring path that every route uses."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from rewardline import ConfigError, RequestError, Result
from rewardline.client.schema import ScoreRequest
from rewardline.internal.validation import validate, within
from rewardline_server.config import Limits, ServiceConfig
from rewardline_server.registry.catalog import Catalog, names_in
from rewardline_server.runners.dispatch import Runners
from rewardline_server.runners.workers.process import start_fork_server
from rewardline_server.samples.pacing import paced
from rewardline_server.samples.raw_sample import RawSample, encode_fields
from rewardline_server.scoring.cache import ScoreCache
from rewardline_server.scoring.composites import COMPOSITES
from rewardline_server.scoring.queue_limits import Overloaded, Quota
from rewardline_server.scoring.scorer import RequestScorer
from rewardline_server.scoring.selection import Selection
from rewardline_server.telemetry.logs import Notes
from rewardline_server.telemetry.metrics import Metrics
from rewardline_server.telemetry.recorder import Recorder

SELECTIONS_KEPT, LONGEST_KEPT = 256, 4096
MOST_REWARDS = 2048


class Service:
    def __init__(self, config: ServiceConfig, folder: Path) -> None:
        start_fork_server()  # first, so that it warms up while the plug-ins load
        self.config, self.limits = config, config.limits
        self.catalog = Catalog(config, folder, COMPOSITES)
        self.metrics = Metrics()
        self.bodies = Quota(config.limits.queue_mb << 20)
        self.ready = asyncio.Event()
        self._runners = Runners(self.catalog, config, self.metrics)
        self._cache = ScoreCache(config.limits.cache_mb << 20, self.metrics) if config.cache else None
        self._recorder = Recorder(config.record, folder) if config.record else None
        self._reasoning = config.reasoning.build()
        self._queues = Quota(config.limits.queue)
        self._selections: dict[bytes, Selection] = {}
        self.metrics.queued_bytes.set_function(self.bodies.held)
        self.metrics.recorded = self._recorder.counts if self._recorder else {}
        for reward in self.catalog.configured:  # so that their series exist before the first request
            for each in reward.walk():
                self.metrics.of_reward(each.spec.type, each.listed_name)

    async def start(self) -> None:
        await self._runners.start()
        # A large request makes many objects and no cycles; at Python's own pace, collecting doubles its cost.
        gc.freeze()
        # Looking at the older objects stops the loop for as long as the queue is large, so it is rare.
        gc.set_threshold(50_000, 200, 1)
        self.ready.set()

    async def close(self) -> None:
        await self._runners.close()
        if self._recorder:
            await asyncio.to_thread(self._recorder.close)

    def select(self, specs: Any) -> Selection:
        """From a request's `rewards`, as JSON gave them. A run repeats a few, so they are remembered."""
        key = encode_fields({"rewards": specs})["rewards"]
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

    def check_count(self, samples: int, field: str = "samples") -> None:
        check_count(samples, self.limits, field)

    @asynccontextmanager
    async def queue_place(self, queue: str, count: int, patience: float = 0) -> AsyncIterator[None]:
        """Hold `count` places in a queue, or raise `Overloaded` if there is no room in `patience` seconds."""
        deadline = time.monotonic() + patience
        while (held := self._queues.take(count, queue)) is None:
            if time.monotonic() >= deadline:
                raise Overloaded(f"the queue for {queue} is full")
            await asyncio.sleep(0.1)
        try:
            yield
        finally:
            self._queues.give_back(held, queue)

    async def score(
        self,
        selection: Selection,
        rows: Sequence[Any],
        context: dict[str, Any],
        notes: Notes,
        patience: float = 0,
    ) -> list[Result]:
        """`score_encoded`, for samples that are already parsed."""
        self.check_count(len(rows))
        return await self.score_encoded(selection, await paced(encode_fields, rows), context, notes, patience)

    async def score_encoded(
        self,
        selection: Selection,
        rows: Sequence[dict[str, bytes]],
        context: dict[str, Any],
        notes: Notes,
        patience: float = 0,
        record: bool = True,
    ) -> list[Result]:
        """Score samples given as the JSON of each field. They are validated only once there is room.

        Raises `ConfigError` or `RequestError`, of which `Overloaded` comes after `patience` seconds.
        """
        notes["rewards"], notes["samples"] = selection.types, len(rows)
        if len(rows) * selection.size > self.limits.components:
            message = f"a request's samples times its rewards may come to {self.limits.components}; split it"
            raise RequestError(message, 413, "too_large", "samples")
        async with self.queue_place(selection.types, len(rows), patience):
            samples = await self._read_samples(rows, keep_token_ids="token_ids" not in selection.unread)
            await self.ready.wait()
            started = time.perf_counter()
            scorer = RequestScorer(self._runners, self._cache, self.metrics, context)
            results = await scorer.results(selection.rewards, samples)
        self.metrics.request_seconds.observe(time.perf_counter() - started)
        _note_errors(results, notes)
        if self._recorder and record:
            self._recorder.add(samples, results, context, selection.fingerprint, notes["request_id"])
        return results

    async def _read_samples(self, rows: Sequence[dict[str, bytes]], keep_token_ids: bool) -> list[RawSample]:
        def read(index: int) -> RawSample:
            try:
                return RawSample.read(rows[index], self._reasoning, keep_token_ids)
            except ConfigError:
                with within(f"samples[{index}]"):
                    raise

        return await paced(read, range(len(rows)))


def check_count(samples: int, limits: Limits, field: str = "samples") -> None:
    if samples > limits.samples:
        message = f"a request may hold {limits.samples} samples; split it, as the client does"
        raise RequestError(message, 413, "too_large", field)


def _note_errors(results: Sequence[Result], notes: Notes) -> None:
    failed = [
        (name, part)
        for result in results
        for name, part in result.components.items()
        if part.status == "error"
    ]
    if failed:
        notes["errors"], notes["reason"] = len(failed), f"{failed[0][0]}: {failed[0][1].reason}"
