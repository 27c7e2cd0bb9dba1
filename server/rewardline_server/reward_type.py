"""A registered reward as this service hosts it: its code, its limits, and what a request may set."""

import enum
import inspect
import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from rewardline import ConfigError, RewardInfo, _json
from rewardline._reward import Definition
from rewardline_server.calling import Signature
from rewardline_server.config import ServiceConfig
from rewardline_server.fingerprint import code_digest
from rewardline_server.hosted import Hosted
from rewardline_server.plugins import BUILT_IN, Source
from rewardline_server.remote import Remote
from rewardline_server.rewards.markers import CONFIG_ONLY, LIMIT
from rewardline_server.scoring import Scorer
from rewardline_server.workers.messages import Assignment
from rewardline_server.workers.pool import Pool

BUILT_IN_CPU_SECONDS = 5.0
PLUGIN_SECONDS = 30.0


class RewardType:
    def __init__(self, definition: Definition, source: Source, config: ServiceConfig) -> None:
        self.signature = Signature(definition)
        self.built_in = source == BUILT_IN
        self.timeout = getattr(definition.target, "timeout", BUILT_IN_CPU_SECONDS) if self.built_in else PLUGIN_SECONDS
        self.code_digest = code_digest(source)
        self._fields = {str(field.alias): field for field in self.signature.parameters.model_fields.values()}
        assignment = Assignment(
            definition.name, source, self.code_digest, self.signature.is_async, config.limits.memory_mb
        )
        self.pool = Pool(assignment, config.workers)

    def create(self, params: dict[str, Any], timeout: float, preload: bool) -> tuple[Scorer, Any]:
        """A scorer, and what decides its scores besides `params`. Workers build preloaded ones at start."""
        self.signature.check(params)
        # A plug-in's constructor could block, so only a worker calls it.
        instance: Any = self.signature.create(params).function if self.built_in else None
        identity = [self.code_digest, getattr(instance, "versions", None)]
        if getattr(instance, "is_remote", False):
            return Remote(instance.call_remote), identity
        if preload:
            assignment = self.pool.assignment
            instances = dict.fromkeys((*assignment.preload, json.dumps(params, sort_keys=True)))
            self.pool.assignment = replace(assignment, preload=tuple(instances))
        return Hosted(self.signature, self.pool, params, timeout), identity

    def check_request(self, params: Mapping[str, Any], configured: Mapping[str, Any]) -> None:
        """Refuse what only the config may set, and limits above the config's."""
        for name in params.keys() & self._fields.keys():
            if not self._is_open(name):
                hint = "" if self.built_in else "; a request may set a plug-in's numbers and fixed choices"
                raise ConfigError(f"only the service's config may set this{hint}", name)
            if LIMIT in self._fields[name].metadata:
                limit = self.signature.check(configured).get(name, self._fields[name].default)
                if self.signature.check({**configured, **params})[name] > limit:
                    raise ConfigError(f"a request may lower the limit of {limit:g}, not raise it", name)

    def _is_open(self, name: str) -> bool:
        """Code, files and URLs are the config's alone, and a plug-in's text could be any of them."""
        field = self._fields[name]
        return CONFIG_ONLY not in field.metadata if self.built_in else _holds_no_text(field.annotation)

    def describe(self, name: str, params: Mapping[str, Any]) -> RewardInfo:
        definition = self.signature.definition
        with warnings.catch_warnings(action="ignore"):  # a default that is not JSON is left out
            schema = self.signature.parameters.model_json_schema(schema_generator=_LenientSchema)
        parameters = schema.get("properties", {})
        defaults = {key: each["default"] for key, each in parameters.items() if "default" in each}
        for key, value in params.items():
            if self._is_open(key):
                defaults[key] = value
            else:  # what only the config may set could be a secret
                defaults.pop(key, None)
        return RewardInfo(
            name=name,
            type=definition.name,
            description=inspect.cleandoc(definition.target.__doc__ or ""),
            parameters=parameters,
            defaults=_json.decode(_json.encode(defaults)),
            group=definition.group,
            deterministic=definition.deterministic,
        )


class _LenientSchema(GenerateJsonSchema):
    """A schema for a parameter of any type."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _holds_no_text(annotation: Any) -> bool:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _holds_no_text(members[0])
    if origin in (Union, UnionType, list, tuple, set, frozenset):
        return bool(members) and all(member is ... or _holds_no_text(member) for member in members)
    return (
        origin is Literal
        or annotation in (bool, int, float, NoneType)
        or isinstance(annotation, enum.EnumType)
    )
