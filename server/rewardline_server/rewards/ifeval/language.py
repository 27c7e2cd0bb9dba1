"""Languages, sentences and words, with no model to download and no randomness."""

import re
from functools import cache
from importlib.resources import files

from langdetect import DetectorFactory, LangDetectException

_ABBREVIATIONS = frozenset(
    "mr mrs ms dr prof st sr jr vs inc ltd co corp mt gen col lt sgt rev fig approx".split()
)
_SENTENCE_END = re.compile(r"(?<![.!?])[.!?]++[\"'”’)\]*]*+(?=\s|$)")
_INITIALS = re.compile(r"(?:[A-Za-z]\.)+[A-Za-z]|[A-HJ-Z]")
_WORD = re.compile(r"[^\W_]++(?:[-'’./][^\W_]++|,\d++)*+")
# Thai to Myanmar, Khmer, kana and Han put no space between words.
_SPACED_LETTER = r"[^\W_\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"


@cache
def _detectors() -> DetectorFactory:
    factory = DetectorFactory()
    # In a fixed order, which langdetect's own loader leaves to the file system.
    profiles = sorted(files("langdetect").joinpath("profiles").iterdir(), key=lambda profile: profile.name)
    factory.load_json_profile([profile.read_text(encoding="utf-8") for profile in profiles])
    factory.set_seed(0)
    return factory


def known_languages() -> set[str]:
    return {code.partition("-")[0] for code in _detectors().get_lang_list()}


def language_of(text: str) -> str | None:
    detector = _detectors().create()
    detector.append(text[:10_000])
    try:
        return str(detector.detect()).partition("-")[0]
    except LangDetectException:  # no letters at all
        return None


def sentences(text: str) -> list[str]:
    found, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        word = (text[max(start, end.start() - 20) : end.start()].split() or [""])[-1].lstrip("(\"'*")
        is_abbreviation = end[0] == "." and (word.lower() in _ABBREVIATIONS or _INITIALS.fullmatch(word))
        if not is_abbreviation:
            found.append(text[start : end.end()])
            start = end.end()
    return [sentence.strip() for sentence in (*found, text[start:]) if re.search(r"\w", sentence)]


def words(text: str) -> list[str]:
    """The words in lower case, without the punctuation around them. A contraction or a compound is one."""
    return _WORD.findall(text.lower())


def occurrences(text: str, keyword: str) -> int:
    """How often the keyword stands as a word, in any case. Its plural and its possessive count."""
    keyword = keyword.lower()
    forms = "|".join(re.escape(form).replace(r"\ ", r"\s+") for form in (*_plurals(keyword), keyword))
    before = rf"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, keyword[0]) else ""
    after = rf"(?!{_SPACED_LETTER}|['’]t\b)" if re.match(_SPACED_LETTER, keyword[-1]) else ""
    return len(re.findall(f"{before}(?:{forms}){after}", text.lower()))


def _plurals(noun: str) -> list[str]:
    """The regular English ones. A word of two letters has none, or "is" would be that of "I"."""
    if len(noun) < 3:
        return []
    endings = {r"(?<=[sxz])$|(?<=[cs]h)$|(?<=o)$": "es", r"(?<![aeiou])y$": "ies", r"fe?$": "ves"}
    return [
        noun + "s",
        *(re.sub(old, new, noun, count=1) for old, new in endings.items() if re.search(old, noun)),
    ]
