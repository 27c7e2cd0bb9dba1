"""Digests of what decides a score. They hold no path, so equal set-ups on two machines agree."""

import hashlib
import json
import sys
from collections.abc import Collection, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from rewardline import RewardSpec
from rewardline.internal.plugins import Plugin
from rewardline.reward_function import REWARDS, Definition
from rewardline_server.registry.outline import Outline, outline
from rewardline_server.registry.plugins import RewardPlugin
from rewardline_server.registry.snapshot import Snapshot

CORE_VERSION = 1
"""The version of what every score passes through: reading a completion, finding its answer, and combining.

Raise it, or a built-in's own `VERSION`, whenever a score changes. tests/server/registry/test_versions.py checks that.
"""

OPERATIONAL_PARAMETERS = {"api_key_env", "batch_tokens", "concurrency", "databases", "requests_per_minute"}
"""Built-ins' settings that decide how fast a score comes or where its files are, and never what it is."""

VERDICT_LIBRARIES = {
    "math": ("math-verify", "latex2sympy2-extended", "antlr4-python3-runtime", "sympy", "mpmath", "pint"),
    "ifeval": ("langdetect",),
    "json_schema": ("jsonschema", "ruamel.yaml", "xmltodict"),
    "tool_use": ("jsonschema",),
    "reasoning_gym": ("reasoning-gym", "sympy"),
}
"""The distributions whose versions can change a built-in's verdict."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def identity(definition: Definition, source: Plugin, spec: RewardSpec, versions: Any) -> dict[str, Any]:
    """All that decides a reward's scores: its settings, its code, the scoring core and a model's files."""
    settings = spec.model_dump()
    if isinstance(source, RewardPlugin) and source.snapshot:
        code = _plugin_digest(definition.name, source.snapshot, source.target)
    else:
        code = digest(_built_in_version(definition))
        settings["params"] = {
            name: value for name, value in spec.params.items() if name not in OPERATIONAL_PARAMETERS
        }
    return {"spec": settings, "code": code, "core": CORE_VERSION, "versions": versions}


def _built_in_version(definition: Definition) -> list[Any]:
    libraries = [_LIBRARY_VERSIONS[name] for name in VERDICT_LIBRARIES.get(definition.name, ())]
    return [sys.modules[definition.target.__module__].VERSION, *libraries]


@cache
def _plugin_digest(name: str, snapshot: Snapshot, target: str | None) -> str:
    definition = REWARDS[name]
    outlines = [outline(file.content) for file in snapshot.modules.values()]
    unused = _unused_definitions(outlines, own={getattr(definition.target, "__name__", None), target})
    modules = ([each.code for each in module.statements if each.defines not in unused] for module in outlines)
    imports = {
        each for module in outlines for each in module.imports if each.startswith("rewardline_server.")
    }
    built_ins = {
        each.name: _built_in_version(each)
        for each in REWARDS.values()
        if getattr(each.target, "__module__", None) in imports
    }
    return digest([sorted(filter(None, modules)), snapshot.libraries, built_ins])


def _unused_definitions(outlines: Sequence[Outline], own: Collection[str | None]) -> set[str]:
    """Other rewards, and plain functions, that nothing else in a plug-in names."""
    if any(module.is_dynamic for module in outlines):
        return set()
    statements = [statement for module in outlines for statement in module.statements]
    rewards = {getattr(definition.target, "__name__", None) for definition in REWARDS.values()}
    needed = {each.defines for each in statements if not (each.is_plain_function or each.defines in rewards)}
    needed.update(own)
    unused = {each.defines for each in statements if each.defines and each.defines not in needed}
    while True:
        mentioned = {name for each in statements if each.defines not in unused for name in each.mentions}
        if unused.isdisjoint(mentioned):
            return unused
        unused -= mentioned


def _installed_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


_LIBRARY_VERSIONS = {name: _installed_version(name) for name in set().union(*VERDICT_LIBRARIES.values())}
