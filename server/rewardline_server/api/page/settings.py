"""What the workbench needs of the service's config: to open with it, and to write a config that scores the same."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rewardline import RewardInfo, RewardSpec
from rewardline.internal.config import dump_yaml
from rewardline.internal.credentials import MASK, mask_settings
from rewardline_server.config import ServiceConfig
from rewardline_server.registry.catalog import Catalog, names_in

_MAY_BE_SECRET = re.compile(r"(?i)(^|[_-])(key|auth|credentials?|pass|passwd|pwd|cookie|bearer|dsn)$")


class Offered(RewardInfo):
    settings: dict[str, Any]
    """The weight, `on_error` and the like that the config gives this name."""


class Offer(BaseModel):
    rewards: list[Offered]
    default: list[dict[str, Any]]


def offer(catalog: Catalog) -> Offer:
    names = dict.fromkeys([*(each.name for each in catalog.describe().rewards), *catalog.definitions])
    rewards = []
    for name in names:
        settings = catalog.expand(name)[0].model_dump(exclude_defaults=True, exclude={"type", "params"})
        rewards.append(Offered(**dict(catalog.describe_one(name)), settings=settings))
    default = [spec.model_dump(exclude_unset=True) for spec in catalog.default_specs]
    return Offer(rewards=[each for each in rewards if each.usable], default=default)


def config_for(rewards: list[dict[str, Any]], config: ServiceConfig, catalog: Catalog) -> str:
    """`rewards` as the default, with all that they take from the service's own config."""
    used = set(_names_used(rewards, catalog, frozenset()))
    taken: dict[str, Any] = {}
    if any(name in catalog.types and not catalog.types[name].is_built_in for name in used):
        taken["plugins"] = [_from_any_folder(each, catalog.folder) for each in config.plugins]
    if defined := {name: spec for name, spec in catalog.definitions.items() if name in used}:
        taken["rewards"] = {name: _as_written(spec, catalog.folder) for name, spec in defined.items()}
    taken |= config.model_dump(
        mode="json", include={"reasoning": True, "limits": {"memory_mb"}}, exclude_defaults=True
    )
    masked = mask_settings({key: _without_secrets(value) for key, value in taken.items() if value})
    comments = [
        "# A service's config. A trainer's takes `default` as reward.rewards, and this file as reward.config.\n"
    ]
    if any(masked[key] != taken[key] for key in masked):
        comments.append(f"# Put the secrets back where it says {MASK}.\n")
    return "".join(comments) + dump_yaml(masked | {"default": rewards})


def _names_used(specs: list[dict[str, Any]], catalog: Catalog, seen: frozenset[str]) -> Iterator[str]:
    for name in set(names_in(specs)) - seen:
        yield name
        if name in catalog.definitions:
            yield from _names_used([catalog.definitions[name].model_dump()], catalog, seen | {name})


def _as_written(spec: RewardSpec, folder: Path) -> dict[str, Any]:
    written = spec.model_dump(mode="json", exclude_unset=True)
    if isinstance(databases := spec.params.get("databases"), str):
        written["params"]["databases"] = _from_any_folder(databases, folder)
    return {key: value for key, value in written.items() if value != {}}


def _without_secrets(value: Any, key: str = "") -> Any:
    """A plug-in may call its secret anything, so this masks more names than a run's saved config does."""
    match value:
        case dict():
            return {name: _without_secrets(item, str(name)) for name, item in value.items()}
        case list():
            return [_without_secrets(item, key) for item in value]
    return MASK if isinstance(value, str) and _MAY_BE_SECRET.search(key) else value


def _from_any_folder(path: str, folder: Path) -> str:
    """The copy may be saved elsewhere, so a path beside the config becomes absolute. A module's name stays."""
    return str(folder.resolve() / path) if (folder / path.partition(":")[0]).exists() else path
