"""Digests of what decides a score. They hold no path, so equal set-ups on two machines agree."""

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from rewardline import RewardSpec
from rewardline.internal.plugins import Plugin
from rewardline.reward_function import REWARDS, Definition
from rewardline_server.registry.outline import Outline, outline
from rewardline_server.registry.plugins import RewardPlugin
from rewardline_server.registry.snapshot import Snapshot, modules_in

OPERATIONAL_PARAMETERS = {"api_key_env", "batch_tokens", "concurrency", "requests_per_minute"}
"""Built-ins' settings that decide how fast a score comes, and never what it is."""

VERDICT_LIBRARIES = {
    "math_verify": ("math-verify", "latex2sympy2-extended", "antlr4-python3-runtime", "sympy", "mpmath"),
    "latex2sympy2_extended": ("latex2sympy2-extended", "antlr4-python3-runtime", "sympy"),
    "sympy": ("sympy", "mpmath"),
    "mpmath": ("mpmath",),
    "pint": ("pint",),
    "langdetect": ("langdetect",),
    "jsonschema": ("jsonschema",),
}
"""By the name that a built-in imports, the distributions whose versions can change its verdict."""

# Every score passes through these modules and those that they import.
_CORE = ("rewardline_server.scoring.service", "rewardline_server.runners.workers.main")
_PLUMBING = (
    *(f"rewardline.client.{name}" for name in ("chunks", "clients", "protocol")),
    *(f"rewardline.internal.{name}" for name in ("config", "cores", "credentials")),
    *(f"rewardline_server.{name}" for name in ("config", "samples.pacing", "telemetry")),
    *(f"rewardline_server.scoring.{name}" for name in ("cache", "queue_limits")),
    *(f"rewardline_server.registry.{name}" for name in ("failures", "fingerprint", "plugins")),
    *(f"rewardline_server.runners.workers.{name}" for name in ("backlog", "pool", "process")),
)
_MODELS, _SANDBOX = "rewardline_server.models", "rewardline_server.sandbox"

# Read now, since the files may be replaced while the service runs. They are parsed when first needed.
_OUR_SOURCES = {
    name: path.read_bytes()
    for package in ("rewardline", "rewardline_server", "rewardline_torch")
    for name, path in modules_in(package)
}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def identity(definition: Definition, source: Plugin, spec: RewardSpec, versions: Any) -> dict[str, Any]:
    """All that decides a reward's scores: its settings, its code, the scoring core and a model's files."""
    settings = spec.model_dump()
    if isinstance(source, RewardPlugin) and source.snapshot:
        code = _plugin_digest(definition.name, source.snapshot, source.target)
    else:
        code = _built_in_digest(definition.target.__module__)
        settings["params"] = {
            name: value for name, value in spec.params.items() if name not in OPERATIONAL_PARAMETERS
        }
    return {"spec": settings, "code": code, "core": _core_digest(), "versions": versions}


@cache
def _core_digest() -> str:
    return _our_digest(_CORE, (*_PLUMBING, _MODELS))


@cache
def _built_in_digest(*modules: str) -> str:
    return _our_digest(modules, _PLUMBING)


def _our_digest(roots: Iterable[str], left_out: tuple[str, ...]) -> str:
    """Of Rewardline's modules `roots`, and of the modules and libraries that they import."""
    outlines: dict[str, Outline] = {}
    libraries: set[str] = set()
    pending = list(roots)
    while pending:
        name = pending.pop()
        libraries.update(VERDICT_LIBRARIES.get(name.partition(".")[0], ()))
        if name in _OUR_SOURCES and name not in outlines and not name.startswith(left_out):
            outlines[name] = outline(_OUR_SOURCES[name])
            pending += outlines[name].imports
            if name.startswith(_SANDBOX):  # what runs inside it is started by its path, not imported
                pending += [each for each in _OUR_SOURCES if each.startswith(_SANDBOX)]
    code = {name: [statement.code for statement in each.statements] for name, each in outlines.items()}
    return digest([code, {name: _LIBRARY_VERSIONS[name] for name in libraries}])


@cache
def _plugin_digest(name: str, snapshot: Snapshot, target: str | None) -> str:
    definition = REWARDS[name]
    outlines = [outline(file.content) for file in snapshot.modules.values()]
    unused = _unused_definitions(outlines, own={getattr(definition.target, "__name__", None), target})
    modules = ([each.code for each in module.statements if each.defines not in unused] for module in outlines)
    ours = {each for module in outlines for each in module.imports if each.startswith("rewardline_")}
    if definition.model:
        ours.add(f"{_MODELS}.user_module")
    return digest([sorted(filter(None, modules)), snapshot.libraries, _built_in_digest(*sorted(ours))])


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
