"""JSON that is measured and taken apart without being parsed. Parsed, it can take 30 times its size."""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw

from rewardline import InvalidTask
from rewardline.internal.json_text import MOST_DIGITS, TOO_DEEP

if TYPE_CHECKING:  # only large bodies need NumPy, which takes time and memory to import
    import numpy
    from numpy.typing import NDArray

MOST_VALUES = 2_000_000
"""Maximum JSON values parsed at a time outside a worker."""
SLICE_BYTES = 1 << 20

_split_container = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_AS_STEPS = bytes.maketrans(b"[{]},", b"\x01\x01\xff\xff\x00")
_NOT_BACKSLASH = re.compile(rb"[^\\]|\Z")
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_STRING_OR_BRACKET = re.compile(_STRING + rb"|([\[{])|([\]}])", re.DOTALL)
_STRING_OR_NUMBER = re.compile(_STRING + rb"|([-0-9][-+.0-9eE]*+)", re.DOTALL)

# msgspec, which finds where each value ends, refuses NaN, Infinity and lone surrogates. Each is swapped for a
# random stand-in that is valid both inside and outside a string, and swapped back afterwards.
_NONCE = b"%018d" % secrets.randbelow(10**18)
_STAND_INS = {
    b"NaN": b"1.%s1" % _NONCE,
    b"Infinity": b"1.%s2" % _NONCE,
    rb"\ud": rb"\u0000%s3" % _NONCE,
    rb"\uD": rb"\u0000%s4" % _NONCE,
}


def has_more_values(data: bytes, limit: int = MOST_VALUES, levels: int | None = None) -> bool:
    """Whether it holds more than `limit` values, counting only those in the outer `levels` if given."""
    if len(data) <= 2 * limit:
        return False
    count = 0
    for steps, depths in _structure(data):
        starts_value = steps >= 0
        count += int((starts_value if levels is None else starts_value & (depths <= levels)).sum())
        if count > limit:
            return True
    return False


def may_have_more_members(data: bytes, limit: int = MOST_VALUES) -> bool:
    """Whether its objects and their members could number more than `limit`. It is quick, and errs to yes."""
    if len(data) <= 2 * limit:
        return False
    import numpy

    view = numpy.frombuffer(data, numpy.uint8)
    slices = (view[start : start + SLICE_BYTES] for start in range(0, len(data), SLICE_BYTES))
    return sum(int(numpy.count_nonzero((each == ord("{")) | (each == ord(":")))) for each in slices) > limit


def is_deeper(data: bytes, limit: int) -> bool:
    """Whether it is nested more than `limit` levels deep. With unbalanced brackets it is not JSON, so no."""
    deepest = last = 0
    for _, depths in _structure(data):
        deepest, last = max(deepest, int(depths.max())), int(depths[-1])
    return deepest > limit and last == 0


def cut_nesting(data: bytes, limit: int) -> bytes:
    """Put `TOO_DEEP` in place of each array and object that is more than `limit` levels deep."""
    kept, kept_from, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[1]:
            depth += 1
            if depth == limit + 1:
                kept += [data[kept_from : token.start()], b'"%s"' % TOO_DEEP.encode()]
        elif token[2]:
            depth -= 1
            if depth == limit:
                kept_from = token.end()
    return b"".join(kept if depth > limit else [*kept, data[kept_from:]])


def quote_long_integers(data: bytes) -> bytes:
    """Turn each number that is too long to read into text."""
    return _STRING_OR_NUMBER.sub(
        lambda token: b'"%s"' % token[1] if len(token[1] or b"") > MOST_DIGITS else token[0], data
    )


def count_nonstandard(data: bytes) -> int:
    return sum(map(data.count, _STAND_INS))


def mask_nonstandard(data: bytes) -> bytes:
    for original, stand_in in _STAND_INS.items():
        data = data.replace(original, stand_in)
    return data


def unmask(data: bytes) -> bytes:
    for original, stand_in in _STAND_INS.items():
        data = data.replace(stand_in, original)
    return data


def split_container(data: bytes) -> dict[str, bytes] | list[bytes] | None:
    """The JSON of each member of an object or array, and `None` for any other value. Raises `InvalidTask`."""
    if not data.startswith((b"{", b"[")):
        return None
    if (data.startswith(b"[") or may_have_more_members(data)) and has_more_values(data, levels=1):
        raise InvalidTask(f"the sample has an object or array of more than {MOST_VALUES} members")
    try:
        with suppress(msgspec.DecodeError):  # it may hold NaN or a lone surrogate
            return _convert(_split_container(data), bytes)
        return _convert(_split_container(mask_nonstandard(data)), lambda member: unmask(bytes(member)))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidTask(f"the sample cannot be read: {error}") from None


def _convert(
    members: dict[str, Raw] | list[Raw], to_bytes: Callable[[Raw], bytes]
) -> dict[str, bytes] | list[bytes]:
    if isinstance(members, list):
        return [to_bytes(member) for member in members]
    return {key: to_bytes(member) for key, member in members.items()}


def _structure(data: bytes) -> "Iterator[tuple[NDArray[numpy.int8], NDArray[numpy.int64]]]":
    """Slice by slice, the marks outside strings (1 opens, -1 closes, 0 is a comma) and the depth after each."""
    import numpy

    start, depth, in_string = 0, 0, False
    while start < len(data):
        boundary = _NOT_BACKSLASH.search(data, min(start + SLICE_BYTES, len(data)))  # not inside an escape
        assert boundary is not None
        text, start = data[start : boundary.end()], boundary.end()
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_AS_STEPS, _NOT_STRUCTURE)
        marks = numpy.frombuffer(text, numpy.int8)
        quotes = marks == ord('"')
        steps = marks[~(quotes | (numpy.logical_xor.accumulate(quotes) ^ in_string))]
        in_string ^= numpy.count_nonzero(quotes) % 2 == 1
        if steps.size:
            depths = depth + steps.cumsum(dtype=numpy.int64)
            depth = int(depths[-1])
            yield steps, depths
