"""Read YAML configs and `key=value` overrides."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import BaseModel, ConfigDict

from rewardline.errors import ConfigError
from rewardline.internal.text import as_text
from rewardline.internal.validation import M, validate, within


class Section(BaseModel):
    """A part of a config. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class _Loader(yaml.SafeLoader):
    """YAML as people expect it: `1e-5` is a number; `no`, `1:30` and dates are text; keys are unique."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that `_Loader` would take for a number."""


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    for _resolver in (_Loader, _Dumper):
        _resolver.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        before, no_break_space, _ = text.partition("\xa0")
        number = before.count("\n") + 1
        hint = f". Line {number} has a no-break space; type a plain one" if no_break_space else ""
        raise ConfigError(f"{line}not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"not valid YAML: {error}") from None


def dump_yaml(config: BaseModel) -> str:
    return yaml.dump(config.model_dump(mode="json"), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def load_config(model: type[M], path: Path, overrides: Sequence[str] = ()) -> M:
    with within(file=path):
        try:
            with as_text(path.open("rb")) as file:
                data = parse_yaml(file.read())
        except OSError as error:
            raise ConfigError(f"cannot be read: {error.strerror}") from None
        except UnicodeError:
            raise ConfigError("is not UTF-8 text; save it as UTF-8") from None
        data = {} if data is None else data
        if not isinstance(data, dict):
            raise ConfigError("a config is a mapping of keys to values")
        for override in overrides:
            _apply(override, data)
        return validate(model, data)


def _apply(override: str, data: dict[str, Any]) -> None:
    key, equals, value = override.partition("=")
    if not (key and equals):
        raise ConfigError(f"an override has the form key=value, not {override!r}")
    *parents, last = key.split(".")
    for parent in parents:
        section = data.get(parent) or {}
        # A bare name is short for its `type`.
        data[parent] = section = {"type": section} if isinstance(section, str) else section
        if not isinstance(section, dict):
            raise ConfigError(f"{parent!r} has no keys to override", key)
        data = section
    with within(key):
        data[last] = parse_yaml(value)
