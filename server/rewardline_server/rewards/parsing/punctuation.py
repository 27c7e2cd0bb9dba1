"""Removes punctuation and articles from a short answer, without changing its numbers."""

import re
import unicodedata

_ARTICLES = ("a", "an", "the")
_ASCII_SYMBOL = re.compile(r"(?<!\d)[$+<=>^`|~]|[$+<=>^`|~](?!\d)")
_MARK = re.compile(
    r"""
      (?P<kept> (?<=\d) (?: [./:] | ,(?!\d{3}(?!\d)) ) (?=\d)   # 3.5, 1/2, 3:5 and 3,5 are not 35 or 12
              | (?<![\w.]) \. (?=\d) )                          # nor is .5 5
    | (?P<dash> (?<![^\W\d]) [-‐‑‒–−] (?=\.?\d) )               # -3 and 3-5, but not B-52
    | [^\w\s] | _
    """,
    re.VERBOSE,
)


def without_punctuation(text: str, ascii_symbols: bool = False) -> str:
    """With `ascii_symbols`, `$`, `+` and the like go too, as they do in SQuAD's scorer."""
    if ascii_symbols:
        text = _ASCII_SYMBOL.sub("", text)
    return _MARK.sub(_replacement, text)


def without_articles(words: list[str]) -> list[str]:
    """An answer that is nothing but an article, such as the letter A, is kept."""
    return [word for word in words if word.casefold() not in _ARTICLES] or words


def _replacement(mark: re.Match[str]) -> str:
    if mark["dash"]:
        return "-"
    is_punctuation = unicodedata.category(mark[0]).startswith("P")
    return "" if is_punctuation and not mark["kept"] else mark[0]
