"""The tool calls that an answer asks for: in our own form, or in BFCL's."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rewardline.completion.calls import ARGUMENT_KEYS, call_from_object, check_value

_CALL_KEYS = {"name", "function", "optional", "type", "id", "call_id", "index", "status", *ARGUMENT_KEYS}
# What BFCL ignores in a string, except a number's sign and decimal point.
_IGNORED = re.compile(r"[ ,/_*^]|(?<!\d)\.|\.(?!\d)|(?<=\w)-|-(?!\d)")


class AnyOf(NamedTuple):
    options: list[Any]


class LooseText(NamedTuple):
    """Text that is compared without case, spaces or punctuation."""

    text: str


class Fields(NamedTuple):
    """An object, some of whose keys may be left out."""

    values: dict[str, Any]
    optional: frozenset[str] = frozenset()
    allows_others: bool = False


@dataclass(frozen=True)
class Expected:
    alternatives: list[list[Any]]
    """The accepted lists of calls. A call is a pattern for `[name, arguments]`."""
    whole_episode: bool = False


def read_expected(answer: Any, extra_arguments: bool) -> Expected:
    """Raises `ValueError`."""
    check_value(answer)
    scope = "turn"
    if isinstance(answer, dict) and isinstance(answer.get("calls"), list):
        _refuse_other_keys(answer, {"calls", "scope", "extra_arguments"})
        scope, stated = answer.get("scope", scope), answer.get("extra_arguments", False)
        if scope not in ("turn", "episode") or not isinstance(stated, bool):
            raise ValueError("`scope` is turn or episode, and `extra_arguments` is true or false")
        answer, extra_arguments = answer["calls"], extra_arguments or stated
    lists = (each if isinstance(each, list) else [each] for each in _options(answer) or [answer])
    return Expected([[_call(each, extra_arguments) for each in calls] for calls in lists], scope == "episode")


def matches(pattern: Any, value: Any) -> bool:
    match pattern:
        case AnyOf(options):
            return any(matches(option, value) for option in options)
        case LooseText(text):
            return isinstance(value, str) and _loosen(value) == _loosen(text)
        case Fields(values, optional, allows_others):
            if not isinstance(value, dict) or not (allows_others or value.keys() <= values.keys()):
                return False
            return all(
                matches(values[key], value[key]) if key in value else key in optional for key in values
            )
        case list():
            return (
                isinstance(value, list) and len(value) == len(pattern) and all(map(matches, pattern, value))
            )
        case dict():
            return matches(Fields(pattern), value)
    return bool(pattern == value) and isinstance(pattern, bool) == isinstance(value, bool)


def is_exact(pattern: Any) -> bool:
    """Whether it is a plain value, which matches only those with the same `value_key`."""
    if isinstance(pattern, dict | list):
        return all(map(is_exact, pattern.values() if isinstance(pattern, dict) else pattern))
    return not isinstance(pattern, AnyOf | LooseText | Fields)


def value_key(value: Any) -> Hashable:
    """Equal for equal JSON values: 1 is 1.0, but it is not `true`."""
    if isinstance(value, dict):
        return frozenset((key, value_key(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(value_key, value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return repr(value)  # text, since numbers can be chosen so that their hashes collide


def accepted_texts(pattern: Any) -> list[str]:
    match pattern:
        case AnyOf(options):
            return [text for option in options for text in accepted_texts(option)]
        case LooseText(text) | (str() as text):
            return [text]
    return []


def _call(given: Any, extra_arguments: bool) -> Any:
    if options := _options(given):
        return AnyOf([_call(option, extra_arguments) for option in options])
    if isinstance(given, dict) and len(given) == 1:
        [(name, arguments)] = given.items()
        if name not in ARGUMENT_KEYS and _is_bfcl_object(arguments):
            # OpenAI allows no dot in a tool's name, so BFCL shows it an underscore.
            names = AnyOf([name, name.replace(".", "_")])
            return [names, _bfcl_fields(arguments, depth=0)._replace(allows_others=extra_arguments)]
    call = call_from_object(given)
    if call.error:
        raise ValueError(call.error)
    _refuse_other_keys(given, _CALL_KEYS)
    if isinstance(given.get("function"), dict):
        _refuse_other_keys(given["function"], {"name", *ARGUMENT_KEYS})
    optional = given.get("optional") or []
    if not (
        isinstance(optional, list) and all(isinstance(key, str) and key in call.arguments for key in optional)
    ):
        raise ValueError("`optional` is a list of names from `arguments`")
    values = {key: _pattern(value) for key, value in call.arguments.items()}
    is_plain = not (optional or extra_arguments)
    return [call.name, values if is_plain else Fields(values, frozenset(optional), extra_arguments)]


def _pattern(value: Any) -> Any:
    if options := _options(value):
        return AnyOf([_pattern(option) for option in options])
    if isinstance(value, dict):
        return {key: _pattern(item) for key, item in value.items()}
    return [_pattern(item) for item in value] if isinstance(value, list) else value


def _options(value: Any) -> list[Any] | None:
    if not (isinstance(value, dict) and value.keys() == {"any_of"}):
        return None
    if not (isinstance(options := value["any_of"], list) and options):
        raise ValueError("`any_of` must be a list of one or more")
    return options


def _is_bfcl_object(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(options, list) for options in value.values())


def _bfcl_fields(accepted: dict[str, list[Any]], depth: int) -> Fields:
    """Each key has a list of accepted values, in which "" means that it may be left out."""
    if depth == 0 and not all(accepted.values()):
        raise ValueError("an argument has no accepted value")
    values = {
        key: AnyOf([_bfcl_pattern(each, depth + 1) for each in options]) for key, options in accepted.items()
    }
    return Fields(values, frozenset(key for key, options in accepted.items() if "" in options))


def _bfcl_pattern(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return LooseText(value)
    if isinstance(value, list):
        return [_bfcl_pattern(item, depth) for item in value]
    if not _is_bfcl_object(value):
        return value
    # BFCL's checker stops one object down, so below that its answers are written both ways.
    return _bfcl_fields(value, depth) if depth == 1 else AnyOf([_bfcl_fields(value, depth), value])


def _loosen(text: str) -> str:
    return _IGNORED.sub("", text).lower().replace("'", '"')


def _refuse_other_keys(value: dict[str, Any], known: set[str]) -> None:
    if others := value.keys() - known:
        raise ValueError(f"the key {min(others)!r:.100} is not understood")
