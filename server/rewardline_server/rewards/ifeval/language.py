"""Languages and sentences, with no model to download and no randomness."""

import re
from functools import cache
from importlib.resources import files

from langdetect import DetectorFactory, LangDetectException

_ABBREVIATIONS = frozenset(
    "mr mrs ms dr prof st sr jr vs inc ltd co corp mt gen col lt sgt rev fig approx".split()
)
_SENTENCE_END = re.compile(r"(?<![.!?])[.!?]++[\"'”’)\]*]*+(?=\s|$)")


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


def count_sentences(text: str) -> int:
    count, start = 0, 0
    for end in _SENTENCE_END.finditer(text):
        word = (text[max(start, end.start() - 20) : end.start()].split() or [""])[-1].lstrip("(\"'*")
        initials = re.fullmatch(r"(?:[A-Za-z]\.)+[A-Za-z]|[A-HJ-Z]", word)
        if not (end[0] == "." and (word.lower() in _ABBREVIATIONS or initials)):
            count, start = count + bool(re.search(r"\w", text[start : end.start()])), end.end()
    return count + bool(re.search(r"\w", text[start:]))
