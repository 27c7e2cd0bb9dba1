"""The scripts that are written without spaces between words."""

IDEOGRAPHS = ((0x3040, 0x30FF), (0x3400, 0x9FFF))
"""Kana and Han, in which one character says about as much as a word."""
UNSPACED_ALPHABETS = ((0x0E00, 0x109F), (0x1780, 0x17FF), (0x1950, 0x1AAF))
"""Thai, Lao, Tibetan and Myanmar; Khmer; the Tai scripts."""


def character_class(ranges: tuple[tuple[int, int], ...]) -> str:
    """The ranges as they are written between a regular expression's brackets."""
    return "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges)


UNSPACED_SCRIPTS = character_class(IDEOGRAPHS + UNSPACED_ALPHABETS)
