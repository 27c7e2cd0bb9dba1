"""IFEval's 25 instructions, under its names and with its settings. Every check takes linear time.

Where the authors' checker pays for a response that breaks the prompt's words, the words decide.
"""

import json
import re
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, StringConstraints

from rewardline.internal.registry import Registry
from rewardline_server.rewards.ifeval.language import known_languages, language_of, occurrences, sentences

Check = Callable[..., bool]
Bound = Literal["less than", "at least"]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Phrases = Annotated[list[Phrase], Field(min_length=1)]

INSTRUCTIONS: Registry[Check] = Registry("instruction")


def instruction(family: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        INSTRUCTIONS.add(f"{family}:{check.__name__}", check)
        return check

    return register


def holds(count: int, relation: Bound, bound: int) -> bool:
    return count < bound if relation == "less than" else count >= bound


def sections(text: str, divider: str) -> list[str]:
    """The parts between dividers; none if an inner one is empty."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else []


def has_words(text: str) -> bool:
    return bool(re.search(r"\w", text))


def _is_detectable(language: str) -> str:
    if (code := language.lower().partition("-")[0]) not in known_languages():
        raise ValueError(f"{language!r} is not among the languages that can be detected")
    return code


@instruction("keywords")
def existence(text: str, keywords: Phrases) -> bool:
    return all(occurrences(text, keyword) for keyword in keywords)


@instruction("keywords")
def frequency(text: str, keyword: Phrase, relation: Bound, frequency: NonNegativeInt) -> bool:
    return holds(occurrences(text, keyword), relation, frequency)


@instruction("keywords")
def forbidden_words(text: str, forbidden_words: Phrases) -> bool:
    return not any(occurrences(text, word) for word in forbidden_words)


@instruction("keywords")
def letter_frequency(text: str, letter: Phrase, let_relation: Bound, let_frequency: NonNegativeInt) -> bool:
    return holds(text.lower().count(letter.lower()), let_relation, let_frequency)


@instruction("language")
def response_language(text: str, language: Annotated[str, AfterValidator(_is_detectable)]) -> bool:
    return language_of(text) == language


@instruction("length_constraints")
def number_sentences(text: str, relation: Bound, num_sentences: NonNegativeInt) -> bool:
    return holds(len(sentences(text)), relation, num_sentences)


@instruction("length_constraints")
def number_paragraphs(text: str, num_paragraphs: PositiveInt) -> bool:
    return len(sections(text, "***")) == num_paragraphs


@instruction("length_constraints")
def number_words(text: str, relation: Bound, num_words: NonNegativeInt) -> bool:
    return holds(len(re.findall(r"\w+", text)), relation, num_words)


@instruction("length_constraints")
def nth_paragraph_first_word(
    text: str, num_paragraphs: PositiveInt, nth_paragraph: PositiveInt, first_word: Phrase
) -> bool:
    paragraphs = [paragraph for paragraph in text.split("\n\n") if paragraph.strip()]
    if not nth_paragraph <= len(paragraphs) == num_paragraphs:
        return False
    word = paragraphs[nth_paragraph - 1].split()[0].lstrip("'\"")
    return re.split(r"[.,?!'\"]", word)[0].lower() == first_word.lower()


@instruction("detectable_content")
def number_placeholders(text: str, num_placeholders: NonNegativeInt) -> bool:
    return len(re.findall(r"\[ *+[^\[\]\n]++\]", text)) >= num_placeholders


@instruction("detectable_content")
def postscript(text: str, postscript_marker: Phrase) -> bool:
    marker = re.escape(postscript_marker).replace(r"\.", r"\.\s?")
    found = re.search(rf"(?<!\w){marker}", text, re.IGNORECASE)
    return bool(found and has_words(text[found.end() :]))


@instruction("detectable_format")
def number_bullet_lists(text: str, num_bullets: NonNegativeInt) -> bool:
    return sum(bool(re.match(r"[-*]\s.*?\w", line.lstrip())) for line in text.split("\n")) == num_bullets


@instruction("detectable_format")
def constrained_response(text: str) -> bool:
    return sum(f"My answer is {option}." in text for option in ("yes", "no", "maybe")) == 1


@instruction("detectable_format")
def number_highlighted_sections(text: str, num_highlights: NonNegativeInt) -> bool:
    marked = re.findall(r"\*([^\n*]*+)\*", text) + re.findall(r"\*\*([^\n*]*+)\*\*", text)
    return sum(bool(each.strip()) for each in marked) >= num_highlights


@instruction("detectable_format")
def multiple_sections(text: str, section_spliter: Phrase, num_sections: NonNegativeInt) -> bool:
    return len(set(re.findall(rf"{re.escape(section_spliter)}\s?(\d[\d.]*\d|\d)", text))) >= num_sections


@instruction("detectable_format")
def json_format(text: str) -> bool:
    try:
        json.loads(re.sub(r"^```(?i:json)?", "", text.strip()).removesuffix("```"))
    except (ValueError, RecursionError):
        return False
    return True


@instruction("detectable_format")
def title(text: str) -> bool:
    return any(line.partition("<<")[2].rpartition(">>")[0].strip("<> \t") for line in text.split("\n"))


@instruction("combination")
def two_responses(text: str) -> bool:
    responses = sections(text, "******")
    return len(responses) == len(set(responses)) == 2


@instruction("combination")
def repeat_prompt(text: str, prompt_to_repeat: Phrase) -> bool:
    text, request = text.strip().lower(), prompt_to_repeat.lower()
    return text.startswith(request) and has_words(text.removeprefix(request))


@instruction("startend")
def end_checker(text: str, end_phrase: Phrase) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.lower())


@instruction("startend")
def quotation(text: str) -> bool:
    text = text.strip()
    return text[0] == text[-1] == '"' and bool(text.strip('" \n'))


@instruction("change_case")
def capital_word_frequency(text: str, capital_relation: Bound, capital_frequency: NonNegativeInt) -> bool:
    words = re.findall(r"\w++(?:[-./]\w++)*+", text)  # a hyphenated word is one word
    return holds(sum(word.isupper() for word in words), capital_relation, capital_frequency)


@instruction("change_case")
def english_capital(text: str) -> bool:
    return text.isupper() and language_of(text.lower()) == "en"  # the detector passes over words in capitals


@instruction("change_case")
def english_lowercase(text: str) -> bool:
    return text.islower() and language_of(text) == "en"


@instruction("punctuation")
def no_comma(text: str) -> bool:
    return not re.search("[,，،、]", text)
