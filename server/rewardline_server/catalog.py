"""The rewards that a service offers, and how a specification becomes one."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from rewardline import ConfigError, RewardSpec
from rewardline._registry import unknown
from rewardline._reward import REWARDS
from rewardline._schema import RewardList
from rewardline._validation import within
from rewardline_server import plugins
from rewardline_server.config import ServiceConfig
from rewardline_server.reward_type import RewardType
from rewardline_server.scoring import Reward


class Catalog:
    """Loads and checks all that a config names."""

    def __init__(self, config: ServiceConfig, folder: Path) -> None:
        self._config = config
        named = {spec.type for spec in (*config.rewards.values(), *config.default)}
        origins = plugins.load_all(config.plugins, folder, named)
        self.types = {name: RewardType(REWARDS[name], source, config) for name, source in origins.items()}
        for name in config.rewards:
            with within(f"rewards.{name}"):
                self._build(RewardSpec(type=name), trusted=True)
        self.default = self.resolve(config.default, "default", trusted=True)

    async def start(self) -> None:
        """Have a worker build each reward that the config sets up, so that a mistake shows now."""
        used = {name: kind.pool for name, kind in self.types.items() if kind.pool.assignment.preload}
        used.setdefault("math", self.types["math"].pool)  # waits out the fork server's warm-up
        for name, failure in zip(used, await asyncio.gather(*(pool.start() for pool in used.values())), strict=True):
            if failure:
                users = [f"rewards.{key}" for key in self._config.rewards if self._expand(key).type == name]
                raise ConfigError(f"{name!r} cannot be created: {failure.reason}", ", ".join(users) or "default")

    async def close(self) -> None:
        await asyncio.gather(*(kind.pool.close() for kind in self.types.values()))

    def resolve(self, specs: Sequence[RewardSpec], field: str = "rewards", trusted: bool = False) -> list[Reward]:
        """Rewards from a request's specifications or, if `trusted`, from the config's."""
        rewards: dict[str, Reward] = {}
        for index, spec in enumerate(specs):
            with within(f"{field}[{index}]"):
                reward = self._build(spec, trusted)
                if reward.name in rewards:
                    raise ConfigError(f"two components are named {reward.name!r}; give one a `name`")
            rewards[reward.name] = reward
        return list(rewards.values())

    def describe(self) -> RewardList:
        specs = {name: self._expand(name) for name in sorted({*self.types, *self._config.rewards})}
        return RewardList(
            rewards=[self.types[spec.type].describe(name, spec.params) for name, spec in specs.items()],
            default=[reward.name for reward in self.default],
        )

    def _build(self, asked: RewardSpec, trusted: bool) -> Reward:
        base = self._expand(asked.type)
        kind = self.types[base.type]
        limit = base.timeout or kind.timeout
        if not trusted:
            kind.check_request(asked.params)
            if asked.timeout and asked.timeout > limit:
                raise ConfigError(f"a request may lower the limit of {limit:g} s, not raise it", "timeout")
        name, timeout = asked.name or base.name or asked.type, asked.timeout or limit
        spec = _overlay(base, asked).model_copy(update={"name": name, "timeout": timeout})
        scorer = kind.create(spec.params, timeout, preload=trusted)
        return Reward(name, spec, scorer, [spec.model_dump(), kind.code_digest])

    def _expand(self, name: str, path: tuple[str, ...] = ()) -> RewardSpec:
        """What a name stands for, down to a registered type. Inside its own definition, a name is that type."""
        if name in self._config.rewards and name not in path:
            spec = self._config.rewards[name]
            return _overlay(self._expand(spec.type, (*path, name)), spec)
        if name in self.types:
            return RewardSpec(type=name)
        if name in path[:-1]:
            raise ConfigError(f"is defined in a circle: {' > '.join((*path, name))}", "type")
        raise ConfigError(unknown("reward", name, {*self.types, *self._config.rewards} - {name}), "type")


def _overlay(base: RewardSpec, top: RewardSpec) -> RewardSpec:
    changes = {field: getattr(top, field) for field in top.model_fields_set - {"type"}}
    return base.model_copy(update=changes | {"params": base.params | top.params})
