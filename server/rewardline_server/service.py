"""The one scoring path that every route uses."""

import asyncio
import time
from pathlib import Path

from rewardline import ConfigError, FingerprintMismatch, RequestError, ScoreResponse
from rewardline._schema import ScoreRequest
from rewardline_server import scoring
from rewardline_server.catalog import Catalog
from rewardline_server.config import ServiceConfig
from rewardline_server.fingerprint import digest
from rewardline_server.metrics import Metrics


class Service:
    def __init__(self, config: ServiceConfig, folder: Path) -> None:
        self.limits = config.limits
        self.catalog = Catalog(config, folder)
        self.metrics = Metrics(self.catalog.pools)
        self.ready = asyncio.Event()

    async def start(self) -> None:
        await self.catalog.start()
        self.ready.set()

    async def score(self, request: ScoreRequest) -> ScoreResponse:
        """Raises `ConfigError` or `RequestError` for a request that cannot be served."""
        if len(request.samples) > self.limits.samples:
            message = f"a request may hold {self.limits.samples} samples; split it, as the client does"
            raise RequestError(message, 413, "too_large", "samples")
        rewards = self.catalog.resolve(request.rewards) if request.rewards else self.catalog.default
        if not rewards:
            raise ConfigError("name at least one reward: the service's config has no `default`", "rewards")
        fingerprint = digest([reward.identity for reward in rewards])
        if request.fingerprint not in (None, fingerprint):
            message = f"the rewards have changed: their fingerprint is now {fingerprint}"
            raise FingerprintMismatch(message, 409, "fingerprint_mismatch", "fingerprint")

        await self.ready.wait()
        started = time.perf_counter()
        results = await scoring.score(rewards, request.samples, request.context or {})
        self.metrics.record(rewards, results, time.perf_counter() - started)
        return ScoreResponse(results=results, fingerprint=fingerprint)
