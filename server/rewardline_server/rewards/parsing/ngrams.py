"""Counts a text's repeated word n-grams on NumPy, without making a Python object for each word.

Words and n-grams are compared by 64-bit hashes. Among 320,000 of them, two collide once in 10^8 texts.
"""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint8] | NDArray[np.uint32]
Indices = NDArray[np.intp]
Hashes = NDArray[np.uint64]

LONGEST_WORD = 24
LONGEST_ASCII_WORD = 96
"""More, since the parts of a formula or a link should not count as repeats."""

_BASE = np.uint64(0xD6E8FEB86659FD93)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)

_LETTER, _SPACE, _IDEOGRAPH = range(3)
_KINDS = np.full(0xA001, _LETTER, np.uint8)  # the last entry stands for all higher code points
_KINDS[[code for code in range(0x3001) if code < ord(" ") or chr(code).isspace()]] = _SPACE
_KINDS[0x3040:0x3100] = _KINDS[0x3400:0xA000] = _IDEOGRAPH


def count_repeats(text: str, ngram: int) -> tuple[int, int]:
    """How many n-grams repeat an earlier one, and how many there are."""
    data = text.encode(errors="surrogatepass")
    starts, ends = _find_ascii_words(data) if text.isascii() else _find_words(text, data)
    words = _hash_words(data, starts, ends - starts)
    total = max(len(words) - ngram + 1, 0)
    ngrams = words[:total].copy()
    for offset in range(1, ngram):
        ngrams *= _BASE
        ngrams += words[offset : offset + total]
    ngrams.sort()
    return int(np.count_nonzero(ngrams[1:] == ngrams[:-1])), total


def _find_ascii_words(data: bytes) -> tuple[Indices, Indices]:
    """What `_find_words` gives, in half the time."""
    codes = np.frombuffer(b" %s " % data, np.uint8)
    in_word = codes > ord(" ")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1])
    return _cut_long_runs(codes[1:-1], edges[::2], edges[1::2], LONGEST_ASCII_WORD)


def _find_words(text: str, data: bytes) -> tuple[Indices, Indices]:
    """Where in `data` each run of letters, and each Han or kana character, starts and ends."""
    codes = np.frombuffer(f" {text} ".encode("utf-32-le", "surrogatepass"), np.uint32)
    kinds = _KINDS.take(codes, mode="clip")
    before, after = kinds[:-1], kinds[1:]
    edges = np.flatnonzero(before | after)
    starts, ends = edges[after[edges] != _SPACE], edges[before[edges] != _SPACE]
    starts, ends = _cut_long_runs(codes[1:-1], starts, ends, LONGEST_WORD)
    offsets = np.flatnonzero(np.frombuffer(data + b" ", np.uint8) & 0xC0 != 0x80)  # of each character
    return offsets[starts], offsets[ends]


def _cut_long_runs(codes: Codes, starts: Indices, ends: Indices, longest: int) -> tuple[Indices, Indices]:
    """Cuts a long run without spaces, as in Thai or Khmer, before each character that no neighbour is below.

    The cuts depend only on the characters, so a phrase is cut in the same places each time that it comes.
    """
    long = np.flatnonzero(ends - starts > longest)
    if not len(long):
        return starts, ends
    lengths = ends[long] - starts[long]
    inner = np.repeat(starts[long] + 1, lengths - 2) + _count_up(lengths - 2)
    here = codes[inner]
    is_cut = (here <= codes[inner - 1]) & (here <= codes[inner + 1])
    is_cut &= (here > 0x7F) | np.repeat(lengths > LONGEST_ASCII_WORD, lengths - 2)
    return _merged(starts, inner[is_cut]), _merged(ends, inner[is_cut])


def _hash_words(data: bytes, starts: Indices, lengths: Indices) -> Hashes:
    """Reads the words eight bytes at a time. Most need one read."""
    eights = np.ndarray(len(data), np.dtype("<u8"), data + bytes(8), strides=(1,))  # one starts at each byte
    hashes = eights[starts] & _LOW_BYTES.take(lengths, mode="clip")
    if len(longer := np.flatnonzero(lengths > 8)):
        reads = (lengths[longer] - 1) // 8
        word, offsets = np.repeat(longer, reads), 8 * _count_up(reads) + 8
        later = eights[starts[word] + offsets] & _LOW_BYTES.take(lengths[word] - offsets, mode="clip")
        np.add.at(hashes, word, _mix(_mix(later) + offsets.astype(np.uint64)))
    return _mix(hashes)


def _merged(first: Indices, second: Indices) -> Indices:
    return np.sort(np.concatenate((first, second)), kind="stable")  # it finds the two sorted runs


def _count_up(counts: Indices) -> Indices:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    numbers: Indices = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return numbers


def _mix(hashes: Hashes) -> Hashes:
    """Arithmetic wraps around at 2^64."""
    hashes = hashes * _BASE
    hashes ^= hashes >> np.uint64(29)
    return hashes
