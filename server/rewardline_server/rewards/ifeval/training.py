"""The 29 constraints that open-instruct's IFEvalG adds for training (arXiv 2507.02833), under its names.

Where the authors' checker differs from the prompt's words, the words decide.
"""

import itertools
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt, PositiveInt

from rewardline_server.rewards.ifeval import instructions
from rewardline_server.rewards.ifeval.instructions import (
    INSTRUCTIONS,
    Bound,
    Phrase,
    holds,
    instruction,
    sections,
)
from rewardline_server.rewards.ifeval.language import occurrences, sentences, words


def _unlisted(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


Word = Annotated[Phrase, BeforeValidator(_unlisted)]
"""Some rows give it as a list of one."""

PALINDROME_WORDS = 12

INSTRUCTIONS.add("keywords:word_count_different_numbers", instructions.frequency)
INSTRUCTIONS.add("letters:letter_counting2", instructions.letter_frequency)


def _is_copy(text: str, original: str) -> bool:
    return text.strip().lower() == original.strip().lower()


@instruction("copy")
def copy(text: str, prompt_to_repeat: Phrase) -> bool:
    return _is_copy(text, prompt_to_repeat)


INSTRUCTIONS.add("copy:copying_simple", copy)


@instruction("copy")
def copying_multiple(text: str, prompt_to_repeat: Phrase, N: PositiveInt) -> bool:
    copies = text.split("******")
    return len(copies) == N and all(_is_copy(each, prompt_to_repeat) for each in copies)


@instruction("new")
def copy_span_idx(text: str, prompt_to_repeat: str, n_start: NonNegativeInt, n_end: PositiveInt) -> bool:
    # The prompt asks for the character at `n_end` too, and the authors' checker does not. Either will do.
    return any(_is_copy(text, prompt_to_repeat[n_start:end]) for end in (n_end, n_end + 1))


@instruction("copy")
def repeat_phrase(text: str, phrase: Phrase, small_n: PositiveInt) -> bool:
    """The phrase comes `small_n` times, each time with one inner word replaced."""
    original = phrase.split()
    repeats = [
        each.split() for line in text.split("\n") for each in _between(line, original[0], original[-1])
    ]
    if len(repeats) != small_n or any(len(repeat) != len(original) for repeat in repeats):
        return False
    changes = [sum(a != b for a, b in zip(repeat, original, strict=True)) for repeat in repeats]
    return set(changes) == {1}


def _between(line: str, first: str, last: str) -> list[str]:
    """Each shortest stretch from the word `first` to the word `last`."""
    found, end = [], 0
    while (start := line.find(f"{first} ", end)) >= 0:
        stop = line.find(f" {last}", start + len(first) + 1)
        if stop < 0:
            break
        end = stop + 1 + len(last)
        found.append(line[start:end])
    return found


@instruction("detectable_format")
def sentence_hyphens(text: str) -> bool:
    return text.strip().split("-") == sentences(text.replace("-", " "))


@instruction("detectable_format")
def square_brackets(text: str) -> bool:
    return all(word.startswith("[") and word.endswith("]") for word in text.split())


@instruction("detectable_format")
def bigram_wrapping(text: str) -> bool:
    pieces = text.split()
    pairs = list(zip(pieces[::2], pieces[1::2], strict=False))  # an odd word at the end is free
    return bool(pairs) and all(first.startswith("<<") and second.endswith(">>") for first, second in pairs)


@instruction("keywords")
def no_adjacent_consecutive(text: str) -> bool:
    initials = [ord(word[0]) for word in words(text)]
    return all(second != first + 1 for first, second in itertools.pairwise(initials))


@instruction("keywords")
def word_once(text: str, keyword: Word) -> bool:
    return occurrences(text, keyword) == 1


@instruction("keywords")
def exclude_word_harder(text: str, keyword: Word) -> bool:
    return not occurrences(text, keyword)


@instruction("keywords")
def palindrome(text: str) -> bool:
    """A word of three letters or more, or a phrase of seven letters or more, that reads the same backwards."""
    all_words = re.findall(r"[^\W_]++", text.lower())
    for start in range(len(all_words)):
        for count, letters in enumerate(itertools.accumulate(all_words[start : start + PALINDROME_WORDS])):
            if len(letters) >= (7 if count else 3) and letters == letters[::-1] and letters.strip(letters[0]):
                return True
    return False


@instruction("keywords")
def keyword_specific_position(text: str, keyword: Word, n: PositiveInt, m: PositiveInt) -> bool:
    all_sentences = sentences(text)
    in_sentence = words(all_sentences[n - 1]) if n <= len(all_sentences) else []
    return in_sentence[m - 1 : m] == [keyword.lower()]


@instruction("keywords")
def start_end(text: str) -> bool:
    """Nothing may follow the last word, not even punctuation."""
    found = words(text)
    return len(found) > 1 and found[0] == found[-1] and text.rstrip().lower().endswith(found[-1])


@instruction("paragraphs")
def paragraphs(text: str) -> bool:
    return len(sections(text, "***")) == 2


@instruction("paragraphs")
def paragraphs2(text: str) -> bool:
    return len(sections(text, "\n\n")) == 2


@instruction("first_word")
def first_word_answer(text: str, first_word: Word) -> bool:
    return words(text.split(maxsplit=1)[0]) == words(first_word)


@instruction("first_word")
def first_word_sent(text: str, first_word: Word) -> bool:
    return all(first_word_answer(sentence, first_word) for sentence in sentences(text) or [text])


@instruction("last_word")
def last_word_answer(text: str, last_word: Word) -> bool:
    return re.sub(r"\W", "", text.rsplit(maxsplit=1)[-1]).lower() == last_word.lower()


@instruction("last_word")
def last_word_sent(text: str, last_word: Word) -> bool:
    return all(last_word_answer(sentence, last_word) for sentence in sentences(text) or [text])


@instruction("punctuation")
def punctuation_dot(text: str) -> bool:
    return not re.search("[.。．…]", text)


@instruction("punctuation")
def punctuation_exclamation(text: str) -> bool:
    return not re.search("[!！‼]", text)


@instruction("letters")
def letter_counting(text: str, N: NonNegativeInt, relation: Bound) -> bool:
    return holds(sum(map(str.isalpha, text)), relation, N)


@instruction("count")
def lowercase_counting(text: str, N: NonNegativeInt) -> bool:
    return len(re.findall(r"\b[a-z]++\b", text)) <= N


@instruction("count")
def counting_composition(text: str, n_sent: PositiveInt, n_words: PositiveInt) -> bool:
    # The prompt shows the divider as `* * *`, and the authors' checker knows only `***`. Either will do.
    parts = sections(text.replace("* * *", "***"), "***")
    lengths = [[len(words(sentence)) for sentence in sentences(part)] for part in parts]
    return len(lengths) == 3 and all(len(part) == n_sent and set(part) == {n_words} for part in lengths)


@instruction("count")
def count_unique(text: str) -> bool:
    found = words(text)
    return 0 < len(found) == len(set(found))


@instruction("count")
def count_increment_word(text: str, keyword1: Word, keyword2: Word) -> bool:
    return occurrences(text, keyword1) == 1 and occurrences(text, keyword2) == 2
