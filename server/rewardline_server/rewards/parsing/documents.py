"""Reads JSON, YAML, TOML, XML and CSV into the values that a JSON Schema describes."""

import csv
import datetime
import io
import math
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any, Literal
from xml.parsers.expat import ExpatError

import xmltodict
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from rewardline import ConfigError
from rewardline.completion.literals import strict_json
from rewardline.internal.config import parse_yaml

Format = Literal["json", "yaml", "toml", "xml", "csv"]

VALUES_PER_CHARACTER = 10
"""How far YAML's aliases may expand a document."""


def read_document(text: str, format: Format, schema: dict[str, Any]) -> Any:
    """Raises `ValueError`. XML and CSV hold only text, so the schema says what their values are."""
    try:
        match format:
            case "json":
                return strict_json(text)
            case "yaml" | "toml":
                document = parse_yaml(text) if format == "yaml" else tomllib.loads(text)
                return _as_json(document, count(), VALUES_PER_CHARACTER * len(text))
            case "xml":
                return _TypedBy(schema).convert(xmltodict.parse(text, disable_entities=True), schema)
            case "csv":
                return _TypedBy(schema).convert_table(_csv_rows(text))
    except ConfigError as error:
        raise ValueError(str(error).replace("not valid YAML: ", "")) from None
    except (ExpatError, csv.Error) as error:
        raise ValueError(str(error)) from None


def _as_json(value: Any, counter: Iterator[int], limit: int) -> Any:
    if next(counter) > limit:
        raise ValueError("its aliases expand too far")
    match value:
        case dict():
            return {str(key): _as_json(item, counter, limit) for key, item in value.items()}
        case list():
            return [_as_json(item, counter, limit) for item in value]
        case datetime.date() | datetime.time():
            return value.isoformat()
        case float() if not math.isfinite(value):
            raise ValueError(f"{value} is not a number that a schema can describe")
    return value


def _csv_rows(text: str) -> list[dict[str, str]]:
    lines = [cells for cells in csv.reader(io.StringIO(text), strict=True, skipinitialspace=True) if cells]
    if len(lines) < 2:
        raise ValueError("it needs a header and at least one row")
    header, *rows = lines
    if len(set(header)) < len(header):
        raise ValueError("a column is given twice")
    if any(len(cells) != len(header) for cells in rows):
        raise ValueError(f"a row does not have the header's {len(header)} cells")
    return [dict(zip(header, cells, strict=True)) for cells in rows]


class _TypedBy:
    """Converts text to the types that a schema asks for. What cannot be converted stays, and fails the schema."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))

    def convert_table(self, rows: list[dict[str, str]]) -> Any:
        is_one_object = len(rows) == 1 and "array" not in self._types(self._root)
        return self.convert(rows[0] if is_one_object else rows, self._root)

    def convert(self, value: Any, schema: Any) -> Any:
        types = self._types(schema)
        if value in (None, ""):
            empty: dict[str, Any] = {"null": None, "string": "", "array": [], "object": {}}
            return next((empty[kind] for kind in empty if kind in types), value)
        if "array" in types and not (isinstance(value, str) and types - {"array", "null"}):
            items: Any = next((part["items"] for part in self._parts(schema) if "items" in part), {})
            return [self.convert(item, items) for item in self._items(value, items)]
        if isinstance(value, dict):
            return {key: self.convert(item, self._property(schema, key)) for key, item in value.items()}
        return _scalar(value, types) if isinstance(value, str) else value

    def _items(self, value: Any, schema: Any) -> list[Any]:
        """XML writes a list as repeated tags, perhaps inside a tag of its own. CSV writes one as JSON."""
        if isinstance(value, str) and value.startswith("["):
            with suppress(ValueError):
                value = strict_json(value)
        if isinstance(value, dict) and len(value) == 1:
            ((key, inner),) = value.items()
            if not any(key in part.get("properties", ()) for part in self._parts(schema)):
                value = inner
        return value if isinstance(value, list) else [value]

    def _property(self, schema: Any, key: str) -> Any:
        for part in self._parts(schema):
            if key in part.get("properties", ()):
                return part["properties"][key]
        return next((part.get("additionalProperties") for part in self._parts(schema)), None)

    def _types(self, schema: Any) -> set[str]:
        types: set[str] = set()
        for part in self._parts(schema):
            kind = part.get("type", [])
            types.update([kind] if isinstance(kind, str) else kind)
            allowed = [part["const"]] if "const" in part else part.get("enum", [])
            types.update(_TYPE_NAMES.get(type(each), "string") for each in allowed)
        return types

    def _parts(self, schema: Any) -> Iterator[dict[str, Any]]:
        """The schema, and those that it refers to or combines."""
        if not isinstance(schema, dict):
            return
        yield schema
        if isinstance(pointer := schema.get("$ref"), str) and pointer.startswith("#"):
            yield from self._parts(self._resolver.lookup(pointer).contents)
        for keyword in ("allOf", "anyOf", "oneOf"):
            for part in schema.get(keyword, ()):
                yield from self._parts(part)


_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", type(None): "null"}
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


def _scalar(text: str, types: set[str]) -> Any:
    if "string" in types:
        return text
    if types & {"integer", "number"}:
        with suppress(ValueError):
            if isinstance(number := strict_json(text), int | float):
                return number
    if "boolean" in types:
        return _BOOLEANS.get(text.strip().lower(), text)
    return None if "null" in types and text == "null" else text
