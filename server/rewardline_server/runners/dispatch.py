"""A service's pools of workers, and which of them, if any, runs a reward."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rewardline import Component, ConfigError
from rewardline_server.config import ServiceConfig
from rewardline_server.registry.catalog import Catalog
from rewardline_server.registry.reward_type import RewardType, Setup
from rewardline_server.runners.in_workers import run_in_workers
from rewardline_server.runners.on_event_loop import run_on_event_loop
from rewardline_server.runners.workers.messages import Assignment
from rewardline_server.runners.workers.pool import Pool
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.telemetry.metrics import Metrics


class Runners:
    """Has a pool for each type of reward, and one for each model that the config sets up."""

    def __init__(self, catalog: Catalog, config: ServiceConfig, metrics: Metrics) -> None:
        self._catalog, self._config, self._metrics = catalog, config, metrics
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
        """Have a worker build each reward that the config sets up, so that a mistake shows now."""
        # Starting `math` also waits out the fork server's warm-up.
        used = [pool for (name, _), pool in self._pools.items() if pool.assignment.preload or name == "math"]
        for pool, failure in zip(used, await asyncio.gather(*(pool.start() for pool in used)), strict=True):
            if failure:
                name, defined = pool.assignment.name, self._catalog.defined
                fields = [f"rewards.{key}" for key, reward in defined.items() if reward.spec.type == name]
                raise ConfigError(f"{name!r} cannot be created: {failure.reason}", ", ".join(fields) or None)

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in self._pools.values()))

    async def run(
        self,
        setup: Setup,
        groups: Sequence[Sequence[RawSample]],
        context: dict[str, Any],
        keys: Sequence[bytes] | None = None,
    ) -> list[list[Component]]:
        """Each group's components. A group with the key of one that is being scored shares its result."""
        if setup.traits.is_remote:
            return await run_on_event_loop(setup.traits, groups, setup.timeout, setup.reads)
        pool = self._pools[setup.type.definition.name, setup.model]
        return await run_in_workers(pool, setup, groups, context, keys)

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
            reasoning_marks=tuple(config.reasoning.marks),
            devices=devices,
            versions=versions,
        )
        size = max(len(devices), 1) if is_model else config.workers
        return Pool(assignment, size, config.idle_seconds, self._metrics)
