"""The 24 constraints of Tulu 3's RLVR-IFeval, by `func_name`.

They are worded apart from IFEval's: most counts are exact, and the settings have other names.
"""

import re
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from rewardline.internal.registry import Registry
from rewardline_server.rewards.ifeval import instructions
from rewardline_server.rewards.ifeval.instructions import Check, Phrase, Phrases, has_words, sections
from rewardline_server.rewards.ifeval.language import occurrences, sentences, words

Quantifier = Literal["at least", "at most", "around"]

FUNCTIONS: Registry[Check] = Registry("Tulu function")
FUNCTIONS.add("validate_response_language", instructions.response_language)
FUNCTIONS.add("validate_forbidden_words", instructions.forbidden_words)
FUNCTIONS.add("validate_title", instructions.title)
FUNCTIONS.add("validate_json_format", instructions.json_format)
FUNCTIONS.add("validate_two_responses", instructions.two_responses)
FUNCTIONS.add("validate_quotation", instructions.quotation)
FUNCTIONS.add("validate_no_commas", instructions.no_comma)


def _function(check: Check) -> Check:
    FUNCTIONS.add(check.__name__, check)
    return check


def _holds(count: int, quantifier: Quantifier, bound: int, margin: int) -> bool:
    if quantifier == "around":
        return abs(count - bound) <= margin
    return count >= bound if quantifier == "at least" else count <= bound


@_function
def verify_keywords(text: str, keyword_list: Phrases) -> bool:
    return instructions.existence(text, keyword_list)


@_function
def verify_keyword_frequency(text: str, word: Phrase, N: NonNegativeInt) -> bool:
    return occurrences(text, word) == N


@_function
def verify_letter_frequency(text: str, letter: Phrase, N: NonNegativeInt) -> bool:
    return text.lower().count(letter.lower()) == N


@_function
def verify_paragraph_count(text: str, N: PositiveInt) -> bool:
    parts = text.split("* * *")
    return len(parts) == N and all(part.strip() for part in parts)


@_function
def validate_word_constraint(text: str, N: NonNegativeInt, quantifier: Quantifier) -> bool:
    return _holds(sum(map(has_words, text.split())), quantifier, N, margin=max(round(N / 10), 1))


@_function
def verify_sentence_constraint(text: str, N: NonNegativeInt, quantifier: Quantifier) -> bool:
    return _holds(len(sentences(text)), quantifier, N, margin=1)


@_function
def validate_frequency_capital_words(text: str, N: NonNegativeInt, quantifier: Quantifier) -> bool:
    return _holds(len(re.findall(r"\b[A-Z]++\b", text)), quantifier, N, margin=0)


@_function
def validate_paragraphs(text: str, N: PositiveInt, first_word: Phrase, i: PositiveInt) -> bool:
    parts = sections(text, "\n\n")
    return i <= len(parts) == N and words(parts[i - 1])[: len(words(first_word))] == words(first_word)


@_function
def verify_postscript(text: str, postscript_marker: Phrase) -> bool:
    return bool(text.partition(postscript_marker)[2].strip())


@_function
def validate_placeholders(text: str, N: NonNegativeInt) -> bool:
    return instructions.number_placeholders(text, N)


@_function
def verify_bullet_points(text: str, N: NonNegativeInt) -> bool:
    return instructions.number_bullet_lists(text, N)


@_function
def validate_highlighted_sections(text: str, N: NonNegativeInt) -> bool:
    return instructions.number_highlighted_sections(text, N)


@_function
def validate_choice(text: str, options: Phrases) -> bool:
    return text.strip().removesuffix(".").lower() in [option.removesuffix(".").lower() for option in options]


@_function
def validate_sections(text: str, N: PositiveInt, section_splitter: Phrase) -> bool:
    return len(re.findall(rf"{re.escape(section_splitter)}(?![a-z])", text)) == N


@_function
def validate_repeat_prompt(text: str, original_prompt: Phrase) -> bool:
    return instructions.repeat_prompt(text, original_prompt)


@_function
def validate_end(text: str, end_phrase: Phrase) -> bool:
    return text.rstrip().endswith(end_phrase)


@_function
def validate_uppercase(text: str) -> bool:
    return text.isupper()


@_function
def validate_lowercase(text: str) -> bool:
    return text.islower()
