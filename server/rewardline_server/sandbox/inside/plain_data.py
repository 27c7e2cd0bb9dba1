"""Values as plain data. The receiver builds only standard types, so a subclass loses its own `__eq__`."""

import builtins
import sys
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable
from importlib import import_module
from typing import Any

Other = Callable[[Any], Any]
"""Encodes or decodes what is not plain data."""

_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (Counter, OrderedDict, dict)}
_VIEWS = {
    type(getattr(kind(), view)()): view
    for kind in (dict, OrderedDict)
    for view in ("keys", "values", "items")
}
# Types that are rebuilt by calling them with plain arguments.
_RECORDS: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "builtins.complex": lambda value: (value.real, value.imag),
    "builtins.range": lambda value: (value.start, value.stop, value.step),
    "builtins.slice": lambda value: (value.start, value.stop, value.step),
    "decimal.Decimal": lambda value: (str(value),),
    "fractions.Fraction": lambda value: (value.numerator, value.denominator),
    "pathlib.PosixPath": lambda value: (str(value),),
    "re.Pattern": lambda value: (value.pattern, value.flags),
    "uuid.UUID": lambda value: (value.hex,),
    "zoneinfo.ZoneInfo": lambda value: (value.key,),
    "array.array": lambda value: (value.typecode, value.tolist()),
    "datetime.date": lambda value: value.timetuple()[:3],
    "datetime.time": lambda value: (value.hour, value.minute, value.second, value.microsecond, value.tzinfo),
    "datetime.datetime": lambda value: (*value.timetuple()[:6], value.microsecond, value.tzinfo),
    "datetime.timedelta": lambda value: (value.days, value.seconds, value.microseconds),
    "datetime.timezone": lambda value: (value.utcoffset(None),),
}
# pytest's `tmpdir`, and where Python 3.13 keeps its paths.
_OTHER_NAMES = dict.fromkeys(("_pytest._py.path.LocalPath", "pathlib._local.PosixPath"), "pathlib.PosixPath")
_SCALARS = {type(None), bool, int, float, str}
_MUTABLE = (list, dict, set, deque, bytearray)


def encode(value: Any, other: Other) -> Any:
    kind = type(value)
    if (
        value is None
        or kind is str
        or kind is bool
        or kind is float
        or (kind is int and value.bit_length() < 64)
    ):
        return value
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return ["namedtuple", kind.__name__, list(kind._fields), [encode(item, other) for item in value]]
    if issubclass(kind, defaultdict):
        return ["defaultdict", encode(value.default_factory, other), encode(dict(value), other)]
    if issubclass(kind, deque):
        return ["deque", value.maxlen, encode(list(value), other)]
    for name, base in _SEQUENCES.items():
        if issubclass(kind, base):
            items = list(base.__iter__(value))
            if _SCALARS.issuperset(map(type, items)):
                return ["flat", name, items]
            return [name, [encode(item, other) for item in items]]
    for name, base in _MAPPINGS.items():
        if issubclass(kind, base):
            return [name, [[encode(key, other), encode(item, other)] for key, item in base.items(value)]]
    if (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.ndarray | numpy.generic):
        dtype = encode(value.dtype.descr, other) if value.dtype.names else value.dtype.name
        return ["ndarray", dtype, list(value.shape), encode(value.tolist(), other)]
    if issubclass(kind, int):
        return ["int", hex(value)]
    if issubclass(kind, float | str):
        return (float.__float__ if issubclass(kind, float) else str.__str__)(value)
    if issubclass(kind, bytes | bytearray):
        return ["bytes" if issubclass(kind, bytes) else "bytearray", value.hex()]
    if kind in _VIEWS:
        return ["view", _VIEWS[kind], [encode(item, other) for item in value]]
    if kind is type and getattr(builtins, name := value.__name__, None) is value:
        return ["type", name]
    name = f"{kind.__module__}.{kind.__name__}"
    if (name := _OTHER_NAMES.get(name, name)) in _RECORDS:
        return ["record", name, [encode(part, other) for part in _RECORDS[name](value)]]
    return other(value)


def decode(data: Any, other: Other) -> Any:
    if type(data) is not list:
        if type(data) is dict:
            raise ValueError("not plain data")
        return data
    match data:
        case ["flat", name, items]:
            return _SEQUENCES[name](items)
        case [str(name), items] if name in _SEQUENCES:
            return _SEQUENCES[name]([decode(item, other) for item in items])
        case [str(name), pairs] if name in _MAPPINGS:
            return _MAPPINGS[name]({decode(key, other): decode(item, other) for key, item in pairs})
        case ["int", digits]:
            return int(digits, 16)
        case ["bytes" | "bytearray" as name, digits]:
            return getattr(builtins, name).fromhex(digits)
        case ["namedtuple", name, fields, items]:
            return namedtuple(name, fields, rename=True)(*(decode(item, other) for item in items))
        case ["defaultdict", factory, items]:
            return defaultdict(decode(factory, other), decode(items, other))
        case ["deque", length, items]:
            return deque(decode(items, other), length)
        case ["view", "keys" | "values" | "items" as view, encoded]:
            items = [decode(item, other) for item in encoded]
            pairs = (
                dict.fromkeys(items) if view == "keys" else enumerate(items) if view == "values" else items
            )
            return getattr(dict(pairs), view)()
        case ["type", name] if isinstance(kind := getattr(builtins, name), type) and name != "__loader__":
            return kind
        case ["record", name, parts] if name in _RECORDS:
            module, _, kind = name.replace("re.Pattern", "re.compile").partition(".")
            return getattr(import_module(module), kind)(*(decode(part, other) for part in parts))
        case ["ndarray", str(), [], item] if "numpy" not in sys.modules:  # no test can ask for its type
            return decode(item, other)
        case ["ndarray", list(fields), shape, items]:
            return (
                import_module("numpy").array(decode(items, other), decode(fields, other)).reshape(shape)[()]
            )
        case ["ndarray", str(dtype), shape, items]:
            return _array(decode(items, other), dtype).reshape(shape)[()]
    return other(data)


def _array(items: Any, dtype: str) -> Any:
    """NumPy rounds a Python number to an array's type to compare them, so a narrow type is widened.

    Otherwise a float16 `inf` would equal every integer above 65,519.
    """
    numpy = import_module("numpy")
    is_kept = dtype.startswith(("bool", "int", "uint", "float", "complex", "datetime", "timedelta", "object"))
    array = numpy.array(items, dtype if is_kept else None)
    if array.dtype.kind in "fc":
        digits = numpy.finfo(array.dtype).nmant
        if digits < 23 or (abs(array) >= 2.0**digits).any():
            return array.astype(numpy.promote_types(array.dtype, "float64"))
    return array


def is_mutable(value: Any) -> bool:
    """Whether a change to an argument of this kind is copied back."""
    numpy = sys.modules.get("numpy")
    return issubclass(type(value), _MUTABLE) or bool(
        numpy and type(value) is numpy.ndarray and value.flags.writeable
    )


def refill(target: Any, content: Any) -> None:
    """Repeat on `target` a change that the other side made to its copy."""
    if not isinstance(target, _MUTABLE):
        target.flat = content
        return
    target.clear()
    if isinstance(target, dict | set):
        target.update(content)
    else:
        target.extend(content)
