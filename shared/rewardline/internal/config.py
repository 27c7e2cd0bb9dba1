"""Read YAML configs and `key=value` overrides."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from rewardline.errors import ConfigError
from rewardline.internal.text import as_text
from rewardline.internal.validation import M, validate, within


class Section(BaseModel):
    """A part of a config. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class _Constructor(SafeConstructor):
    """Dates and `=` stay text, since a config's values are sent as JSON."""


for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    """YAML 1.2, in which `1e-5` is a number, `no` and `1:30` are text, and keys are unique."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def parse_yaml(text: str) -> Any:
    try:
        return _yaml().load(text)
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        before, no_break_space, _ = text.partition("\xa0")
        number = before.count("\n") + 1
        hint = f". Line {number} has a no-break space; type a plain one" if no_break_space else ""
        # The library would quote a repeated key's values, and they may be secrets.
        problem = re.sub(
            r'(?s)found duplicate key "(.*?)" with value .*', r"'\1' is given twice", str(error.problem)
        )
        raise ConfigError(f"{line}not valid YAML: {problem}{hint}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise ConfigError(f"not valid YAML: {error}") from None


def dump_yaml(config: BaseModel | dict[str, Any]) -> str:
    text = io.StringIO()
    _yaml().dump(config.model_dump(mode="json") if isinstance(config, BaseModel) else config, text)
    return text.getvalue()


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
