"""Everything that runs rewards: the pools of workers, and the calls to other servers. A service has one."""

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Protocol

from rewardline import Component, ConfigError
from rewardline_server.config import ServiceConfig
from rewardline_server.registry.catalog import Catalog
from rewardline_server.registry.reward_type import RewardType, Setup
from rewardline_server.remote.usage import JudgeCalls, count_judge_calls
from rewardline_server.runners.on_event_loop import RemoteCall, run_on_event_loop
from rewardline_server.runners.workers.messages import Assignment, Call, Outcome
from rewardline_server.runners.workers.pool import Pool
from rewardline_server.telemetry.metrics import Metrics

PoolKey = tuple[str, str]
"""A type of reward, and the model that it hosts, if any."""


class Runners(Protocol):
    """Arguments and results can be pickled, since the rewards may be run by another process."""

    async def start(self) -> None:
        """Return once every reward that the config sets up is loaded. Raises `ConfigError`."""

    async def close(self) -> None: ...

    async def call_workers(
        self, pool: PoolKey, calls: Sequence[Call], keys: Sequence[bytes] | None
    ) -> list[Outcome]:
        """Calls that have the same key, in this request or another, are made once."""

    async def call_remote(self, call: RemoteCall) -> tuple[list[list[Component]], JudgeCalls]:
        """Each group's components, and what they cost."""

    async def seconds_since_progress(self) -> float:
        """How long ago any reward last finished a sample."""


class LocalRunners:
    """Has a pool for each type of reward, and one for each model that the config sets up."""

    def __init__(self, catalog: Catalog, config: ServiceConfig, metrics: Metrics) -> None:
        self._catalog, self._config, self._metrics = catalog, config, metrics
        self._remote_reward = lru_cache(64)(self._create)
        self._remote_finished_at = 0.0
        self._pools = {
            (name, ""): self._new_pool(reward_type)
            for name, reward_type in catalog.types.items()
            if not reward_type.definition.model
        }
        for reward in catalog.configured:
            for setup in reward.setups():
                if not setup.traits.is_remote:
                    self._preload(setup)

    async def start(self) -> None:
        # Starting `math` also waits out the fork server's warm-up.
        used = [pool for (name, _), pool in self._pools.items() if pool.assignment.preload or name == "math"]
        for pool, failure in zip(used, await asyncio.gather(*(pool.start() for pool in used)), strict=True):
            if failure:
                name, defined = pool.assignment.name, self._catalog.defined
                fields = [f"rewards.{key}" for key, reward in defined.items() if reward.spec.type == name]
                raise ConfigError(f"{name!r} cannot be created: {failure.reason}", ", ".join(fields) or None)

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in self._pools.values()))

    async def call_workers(
        self, pool: PoolKey, calls: Sequence[Call], keys: Sequence[bytes] | None
    ) -> list[Outcome]:
        return await self._pools[pool].run(calls, keys)

    async def call_remote(self, call: RemoteCall) -> tuple[list[list[Component]], JudgeCalls]:
        reward = self._remote_reward(call.reward_type, call.params)
        with count_judge_calls(call.use_cache) as counted:
            try:
                return await run_on_event_loop(reward, call, self._note_remote_progress), counted
            finally:  # calls were paid for even if their caller has left
                self._metrics.count_judge_calls(call.name, counted)

    async def seconds_since_progress(self) -> float:
        finished_at = max(self._remote_finished_at, *(pool.finished_at for pool in self._pools.values()))
        return time.monotonic() - finished_at

    def _note_remote_progress(self) -> None:
        self._remote_finished_at = time.monotonic()

    def _create(self, reward_type: str, params: str) -> Any:
        return self._catalog.types[reward_type].signature.create(json.loads(params)).function

    def _preload(self, setup: Setup) -> None:
        key = setup.type.definition.name, setup.model
        if key not in self._pools:
            self._pools[key] = self._new_pool(setup.type, setup.devices, setup.traits.versions)
        pool = self._pools[key]
        if setup.params not in pool.assignment.preload:
            pool.assignment = replace(pool.assignment, preload=(*pool.assignment.preload, setup.params))

    def _new_pool(self, reward_type: RewardType, devices: tuple[str, ...] = (), versions: Any = None) -> Pool:
        config, is_model = self._config, reward_type.definition.model
        assignment = Assignment(
            reward_type.definition.name,
            reward_type.source,
            reward_type.signature.is_async,
            memory_mb=None if is_model else config.limits.memory_mb,
            reasoning=config.reasoning.build(),
            devices=devices,
            versions=versions,
            may_sleep=reward_type.is_built_in and getattr(reward_type.definition.target, "waits", False),
        )
        size = max(len(devices), 1) if is_model else config.workers
        return Pool(assignment, size, config.idle_seconds, self._metrics)
