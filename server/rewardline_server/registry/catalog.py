"""The rewards that a service offers, and how a specification becomes one."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from rewardline import ConfigError, RewardInfo, RewardlineError, RewardSpec
from rewardline.client.schema import RewardList
from rewardline.internal.config import Section
from rewardline.internal.plugins import describe
from rewardline.internal.registry import unknown
from rewardline.internal.validation import validate, within
from rewardline.reward_function import REWARDS
from rewardline_server.config import ServiceConfig
from rewardline_server.registry import hubs, plugins
from rewardline_server.registry.reward_type import RewardType, Setup

MOST_LEVELS = 64
"""How deep composites may be nested. A response with more would be too deep for a client to parse."""

Trail = tuple[str, ...]
"""The config's names whose definitions enclose a specification."""


class CompositeParams(Section):
    """The parameters of a reward that is made of other rewards."""

    rewards: Annotated[list[RewardSpec], Field(min_length=1, max_length=256)]


@dataclass(frozen=True)
class Reward:
    """A specification that has been checked, and filled in from the config."""

    name: str
    """Its component's name in results."""
    listed_name: str
    """The config's name for it, or its type's."""
    spec: RewardSpec
    identity: Any
    """All that decides its scores, for the fingerprint."""
    needs_group: bool
    how: Setup | CompositeParams
    parts: Sequence["Reward"] = ()

    def walk(self) -> Iterator["Reward"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def setups(self) -> list[Setup]:
        """The set-ups of the rewards that do the work: its own, or those of its parts."""
        return [each.how for each in self.walk() if isinstance(each.how, Setup)]

    @property
    def levels(self) -> int:
        return max((1 + part.levels for part in self.parts), default=0)


class Catalog:
    """Loads and checks all that a config names."""

    def __init__(
        self, config: ServiceConfig, folder: Path, composites: Mapping[str, type[CompositeParams]]
    ) -> None:
        self._config, self.folder, self._composites = config, folder, composites
        self.definitions = dict(config.rewards)
        """The specification behind each name that the config defines."""
        named = set(names_in([spec.model_dump() for spec in (*config.rewards.values(), *config.default)]))
        origins = plugins.load_all(config.plugins, folder, named)
        for name in origins.keys() & composites.keys():
            raise ConfigError(
                f"plug-in {origins[name]}: a reward named {name!r} is already built in", "plugins"
            )
        self.types = {name: RewardType(hubs.adapt(REWARDS[name]), source) for name, source in origins.items()}
        self.defined: dict[str, Reward] = {}
        for name in config.rewards:
            with within(f"rewards.{name}"):
                self.defined[name] = self._build(RewardSpec(type=name), trusted=True, trail=())
        self.default = self.resolve(config.default, "default", trusted=True)
        self.default_specs = [self._for_requests(at, spec) for at, spec in enumerate(config.default)]
        """The default rewards, as a request can name them."""

    def _for_requests(self, at: int, spec: RewardSpec) -> RewardSpec:
        """`spec` itself, or a name such as `default[0]` for it if it holds what only the config may set."""
        with suppress(ConfigError):
            if not (spec.type in self.defined and "rewards" in spec.params):
                self.resolve([spec])
                return spec
        self.definitions[f"default[{at}]"] = spec.model_copy(update={"name": self.default[at].name})
        return RewardSpec(type=f"default[{at}]")

    @property
    def configured(self) -> list[Reward]:
        return [*self.defined.values(), *self.default]

    def resolve(
        self, specs: Sequence[RewardSpec], field: str = "rewards", trusted: bool = False, trail: Trail = ()
    ) -> list[Reward]:
        """Rewards from a request's specifications or, if `trusted`, from the config's."""
        rewards: dict[str, Reward] = {}
        for index, spec in enumerate(specs):
            with within(f"{field}[{index}]"):
                reward = self._build(spec, trusted, trail)
                if reward.name in rewards:
                    raise ConfigError(f"two components are named {reward.name!r}; give one a `name`")
            rewards[reward.name] = reward
        return list(rewards.values())

    def describe(self) -> RewardList:
        names = sorted({*self.types, *self._composites, *self.defined})
        return RewardList(
            rewards=list(map(self.describe_one, names)), default=[each.name for each in self.default]
        )

    def describe_one(self, name: str) -> RewardInfo:
        spec, _ = self.expand(name)
        needs_group = name in self.defined and self.defined[name].needs_group
        if spec.type in self.types:
            info = self.types[spec.type].describe(name, spec.params, configured=name in self.definitions)
            info.group |= needs_group
            return info
        composite = self._composites[spec.type]
        parameters = composite.model_json_schema()["properties"] | {"rewards": {"type": "array"}}
        defaults = {
            key: spec.params.get(key, each["default"])
            for key, each in parameters.items()
            if "default" in each
        }
        return RewardInfo(
            name=name,
            type=spec.type,
            description=inspect.getdoc(composite) or "",
            parameters=parameters,
            defaults=defaults,
            group=needs_group,
            deterministic=False,
            settable=list(parameters),
            required=[] if "rewards" in spec.params else ["rewards"],
        )

    def _build(self, asked: RewardSpec, trusted: bool, trail: Trail) -> Reward:
        base, inner_trail = self.expand(asked.type, trail)
        name = asked.name or base.name or asked.type
        spec = _overlay(base, asked).model_copy(update={"name": name})
        if spec.type in self._composites:
            if "rewards" in asked.params:
                return self._compose(name, asked.type, spec, trusted, trail)
            return self._compose(name, asked.type, spec, True, inner_trail)  # its parts are the config's
        reward_type = self.types[spec.type]
        if reward_type.is_built_in and isinstance(databases := spec.params.get("databases"), str):
            spec.params["databases"] = str(self.folder / Path(databases).expanduser())
        limit = base.timeout or reward_type.timeout
        spec.timeout = asked.timeout or limit
        try:
            if not trusted:
                reward_type.check_request(asked.params, base.params)
                if spec.timeout > limit:
                    raise ConfigError(
                        f"a request may lower the limit of {limit:g} s, not raise it", "timeout"
                    )
            setup = reward_type.set_up(spec, trusted)
        except RewardlineError:
            raise
        except Exception as error:  # a parameter that its reward's own checks did not foresee
            raise ConfigError(f"{asked.type!r} cannot be created: {describe(error)}") from error
        identity = setup.identity | {"reasoning": self._config.reasoning.model_dump()}
        return Reward(name, asked.type, spec, identity, setup.needs_group, setup)

    def _compose(self, name: str, listed_name: str, spec: RewardSpec, trusted: bool, trail: Trail) -> Reward:
        if spec.timeout:
            raise ConfigError("a composite has no time limit of its own; set it on the parts", "timeout")
        params = validate(self._composites[spec.type], spec.params, "parameter")
        parts = self.resolve(params.rewards, "rewards", trusted, trail)
        own = spec.model_dump() | {"params": params.model_dump(exclude={"rewards"})}
        identity = [own, [part.identity for part in parts]]
        needs_group = any(part.needs_group for part in parts)
        reward = Reward(name, listed_name, spec, identity, needs_group, params, parts)
        if reward.levels > MOST_LEVELS:
            raise ConfigError(f"composites may be nested {MOST_LEVELS} deep", "rewards")
        return reward

    def expand(self, name: str, trail: Trail = ()) -> tuple[RewardSpec, Trail]:
        """What a name stands for, down to a type. Inside its own definition, a name is that type."""
        if name in self.definitions and name not in trail:
            spec = self.definitions[name]
            base, trail = self.expand(spec.type, (*trail, name))
            return _overlay(base, spec), trail
        if name in self.types or name in self._composites:
            return RewardSpec(type=name), trail
        known = {*self.types, *self._composites, *self.definitions} - {name}
        if name in trail and (name != trail[-1] or self.definitions[name].type != name):
            raise ConfigError(f"is defined in a circle: {' > '.join((*trail, name))}", "type")
        raise ConfigError(unknown("reward", name, known), "type")


def _overlay(base: RewardSpec, top: RewardSpec) -> RewardSpec:
    changes = {field: getattr(top, field) for field in top.model_fields_set - {"type"}}
    return base.model_copy(
        update=changes | {"params": base.params | top.params, "options": base.options | top.options}
    )


def names_in(specs: Any) -> Iterator[str]:
    """The types that specifications name, their parts' included. They are not validated yet."""
    for spec in specs if isinstance(specs, list) else ():
        if isinstance(spec, dict):
            yield str(spec.get("type"))
            params = spec.get("params")
            yield from names_in(spec.get("rewards") or (isinstance(params, dict) and params.get("rewards")))
        else:
            yield str(spec)
