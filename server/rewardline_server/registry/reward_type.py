"""A registered reward: its code, what a request may set, and the reward with its parameters set."""

import enum
import inspect
import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from rewardline import ConfigError, RewardInfo, RewardSpec
from rewardline.internal import json_text
from rewardline.internal.plugins import Plugin
from rewardline.reward_function import Definition
from rewardline_server.registry import fingerprint
from rewardline_server.registry.plugins import BUILT_IN
from rewardline_server.registry.signature import Signature
from rewardline_server.rewards.built_in import CONFIG_ONLY, LIMIT, BuiltIn
from rewardline_server.samples.raw_sample import FIELDS

PLUGIN_SECONDS = 30.0
PLUGIN_MODEL_SECONDS = 600.0


@dataclass(frozen=True)
class Setup:
    """A type of reward with its parameters set: all that a runner needs."""

    type: "RewardType"
    traits: BuiltIn
    params: str
    """The parameters as JSON."""
    timeout: float
    identity: dict[str, Any]
    """All that decides its scores, for the fingerprint."""
    needs_group: bool
    reads: tuple[str, ...]
    """The fields of a sample that it is given."""
    cacheable: bool
    model: str = ""
    """The parameters that decide which model is loaded. Each model has its own workers."""
    devices: tuple[str, ...] = ()
    """The device of each of a model's replicas."""


class RewardType:
    def __init__(self, definition: Definition, source: Plugin) -> None:
        self.definition, self.source, self.signature = definition, source, Signature(definition)
        self.is_built_in = source == BUILT_IN
        self._fields = {str(field.alias): field for field in self.signature.parameters.model_fields.values()}
        self._configured_models: set[str] = set()
        if self.is_built_in:
            self.timeout: float = getattr(definition.target, "timeout", BuiltIn.timeout)
        else:
            self.timeout = PLUGIN_MODEL_SECONDS if definition.model else PLUGIN_SECONDS

    def set_up(self, spec: RewardSpec, trusted: bool) -> Setup:
        assert spec.timeout is not None
        devices = self._devices(spec.params)
        for device in devices or [None]:
            self.signature.check(spec.params | ({"device": device} if device else {}))
        # A plug-in's constructor could block, so only a worker calls it.
        made = self.signature.create(spec.params).function if self.is_built_in else None
        traits = made if isinstance(made, BuiltIn) else BuiltIn()
        needs_group = self.definition.group or traits.needs_group
        # No fingerprint covers the weights behind a model's `url`.
        calls_out = traits.is_remote or (self.is_built_in and bool(spec.params.get("url")))
        return Setup(
            type=self,
            traits=traits,
            params=json.dumps(spec.params | traits.pinned, sort_keys=True),
            timeout=spec.timeout,
            identity=fingerprint.identity(self.definition, self.source, spec, traits.versions),
            needs_group=needs_group,
            reads=self._reads(needs_group),
            cacheable=self.definition.deterministic and not calls_out,
            model=self._model(spec.params, trusted) if self.definition.model and not traits.is_remote else "",
            devices=devices,
        )

    def check_request(self, params: Mapping[str, Any], configured: Mapping[str, Any]) -> None:
        """Refuse what only the config may set, and limits above the config's."""
        for name in sorted(params.keys() & self._fields.keys()):
            if not self._is_settable(name):
                hint = "" if self.is_built_in else "; a request may set a plug-in's numbers and fixed choices"
                raise ConfigError(f"only the service's config may set this{hint}", name)
            if LIMIT in self._fields[name].metadata:
                limit = self.signature.check(configured).get(name, self._fields[name].default)
                if self.signature.check({**configured, **params})[name] > limit:
                    raise ConfigError(f"a request may lower the limit of {limit:g}, not raise it", name)

    def describe(self, name: str, params: Mapping[str, Any], configured: bool) -> RewardInfo:
        with warnings.catch_warnings(action="ignore"):  # a default that is not JSON is left out
            schema = self.signature.parameters.model_json_schema(schema_generator=_LenientSchema)
        parameters = _inline(schema.get("properties", {}), schema.get("$defs", {}))
        defaults = {key: each["default"] for key, each in parameters.items() if "default" in each}
        for key, value in params.items():
            if self._is_settable(key):
                defaults[key] = value
            else:  # what only the config may set could be a secret
                defaults.pop(key, None)
        settable = [key for key in self._fields if self._is_settable(key)]
        required = [key for key, field in self._fields.items() if field.is_required() and key not in params]
        return RewardInfo(
            name=name,
            type=self.definition.name,
            description=inspect.cleandoc(self.definition.target.__doc__ or ""),
            parameters=parameters,
            defaults=json_text.decode(json_text.encode(defaults)),
            group=self.definition.group,
            deterministic=self.definition.deterministic,
            usable=configured or (not self.definition.model and set(required) <= set(settable)),
            settable=settable,
            required=required,
        )

    def _reads(self, needs_group: bool) -> tuple[str, ...]:
        if not self.is_built_in:
            return FIELDS  # a plug-in could read any of them
        ignored = {"id", "token_ids", *getattr(self.definition.target, "ignored_fields", ())}
        if not needs_group:
            ignored.add("group")
        return tuple(name for name in FIELDS if name not in ignored)

    def _model(self, params: Mapping[str, Any], trusted: bool) -> str:
        fixed = {name: value for name, value in params.items() if not self._is_settable(name)}
        model = json.dumps(fixed, sort_keys=True)
        if trusted:
            self._configured_models.add(model)
        elif model not in self._configured_models:
            raise ConfigError("a model must be set up in the service's config, under `rewards`", "type")
        return model

    def _devices(self, params: Mapping[str, Any]) -> tuple[str, ...]:
        listed = params.get("device")
        return tuple(listed) if self.definition.model and isinstance(listed, list) else ()

    def _is_settable(self, name: str) -> bool:
        """Code, files and URLs are the config's alone, and a plug-in's text could be any of them."""
        if self.is_built_in:
            return CONFIG_ONLY not in self._fields[name].metadata
        return not self.definition.model and _holds_no_text(self._fields[name].annotation)


def _inline(schema: Any, definitions: Mapping[str, Any]) -> Any:
    """Replace each `$ref` by its definition. Inside itself, a definition stands for any value."""
    if isinstance(schema, list):
        return [_inline(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    inlined = {key: _inline(value, definitions) for key, value in schema.items() if key != "$ref"}
    if not isinstance(reference := schema.get("$ref"), str):
        return inlined
    name = reference.rpartition("/")[2]
    return _inline(definitions.get(name, {}), {**definitions, name: {}}) | inlined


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
