"""Recognise Windows-1252, in which Excel saves "CSV" in Western Europe and the Americas."""

import codecs
import io
import re
from itertools import chain

BLOCK = 1 << 16
_SIGNS_OF_ANOTHER = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d\0]"  # not in this code page
    rb"|[\xc2-\xdf][\x80-\x84\x86-\x90\x95\x98-\x9f\xa1-\xaa\xac-\xba\xbc-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}"  # UTF-8
    rb"|[\x80-\x9f\xa1-\xff]{4}"  # a word in Cyrillic, Greek or CJK
    rb"|[a-z][\x87-\x8c\x8e\x9f\xa3\xa5\xb3\xb9\xbe\xbf\xf0\xfd\xfe][a-z]"  # a Mac, Polish or Turkish letter
)


def is_western(file: io.BufferedReader) -> bool:
    """Whether the text is not UTF-8, and nothing in it points to another code page."""
    blocks = iter(lambda: file.read(BLOCK) + file.readline(BLOCK), b"")
    first = next((block for block in blocks if not block.isascii()), b"")
    if first.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    try:
        codecs.getincrementaldecoder("utf-8")().decode(first, final=len(first) < BLOCK)
    except UnicodeDecodeError:
        return not any(map(_SIGNS_OF_ANOTHER.search, chain([first], blocks)))
    return False
