import re
import string
from typing import Annotated, Any, Literal

from pydantic import Field

from rewardline import InvalidTask, Sample, Score, reward
from rewardline_server.rewards.math.extraction.final_answer import Form, Found, find_answer
from rewardline_server.rewards.math.options import read_options
from rewardline_server.rewards.parsing.answers import gold_answers, question_text, shorten
from rewardline_server.rewards.parsing.labels import with_english_labels

VERSION = 1

Options = dict[str, str]
Letters = frozenset[str]

MAX_STATEMENT = 5000
_BOXED: tuple[Form, ...] = ("boxed",)
_STATED: tuple[Form, ...] = ("hashes", "answer_line", "answer_tag", "answer_is")

_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\[ ,;()\[\]]|[*${}\"`]")
_LETTERS = re.compile(r"\(?[A-J]\)?(?:(?:, ?| and |, and | )?\(?[A-J]\)?){0,9}")
_LEADING = re.compile(
    r"""
    (?i: option\  | choice\  )?
    (?: [(\[] ([A-Ja-j]) [)\]]
      | ([A-J]) (?: [).:,;] | $ | (?=[\u3040-\ud7af])                   # CJK needs no space after a letter
                  | \ (?= [-–(] | because | since | (?:is|or|and)\b ) ) )
    """,
    re.VERBOSE,
)
_MENTION = re.compile(
    r"""
      \( ([A-J]) \) | (?<![\w.(]) ([A-J]) [):] | ^ ([A-J]) \.[ ]
    | (?i: option | choice | or | and | maybe ) \  ([A-H]) \b
    | (?<=[\u3040-\ud7af]) ([A-J]) (?![a-zA-Z])
    """,
    re.MULTILINE | re.VERBOSE,
)
_REJECTS = re.compile(r" ?(?:is(?: not|n't) (?:correct|right|it|the answer)|is (?:wrong|incorrect))")
_DOUBTS = re.compile(
    r"(?i)n['’]t\b|\b(?:not|cannot|unable|unsure|uncertain|unclear|whether|sorry|refuse|decline|impossible"
    r"|insufficient|wrong|incorrect|rule out|ruled out|eliminat\w+|for example|such as)\b|\?"
)
_REFUSES = re.compile(
    r"(?i)\bI(?: can(?:not|['’]t)| won['’]t| will not| do(?: not|n['’]t) know|(?: am|['’]m) unable)"
)
_COMMITS = re.compile(
    r"(?i)\b(?:pick|choose|select|go with|going with|say|think|believe|answer|correct|right|best|closest"
    r"|match\w*|correspond\w*|so|thus|hence|therefore)\b|\b(?:is|be|it['’]s):? (?:option|choice|\(?[A-J]\b)"
)


@reward(deterministic=True)
def multiple_choice(
    sample: Sample,
    first_index: Annotated[
        Literal[0, 1] | None, Field(description="The number of A, for numeric answers.")
    ] = None,
) -> Score:
    """1 if the completion picks exactly the letters, A to J, of `answer`. Either side may give an option's text."""
    options = _options(sample)
    golds = [_gold(answer, options, first_index) for answer in gold_answers(sample.answer)]
    text = with_english_labels(sample.last_turn.final_text.strip())
    statement, picked = _boxed_letter(text) if _wants_a_boxed_letter(sample) else _choice(text, options)
    if not picked:
        return Score(0.0, "no single choice", {"extracted": shorten(statement)})
    equal = picked in golds
    return Score(float(equal), "equal" if equal else "different", {"extracted": "".join(sorted(picked))})


def _options(sample: Sample) -> Options:
    listed = _listed_options(sample.info.get("choices")) or _listed_options(sample.info.get("options"))
    return listed or read_options(question_text(sample))


def _listed_options(listed: Any) -> Options:
    match listed:
        case {"text": list(texts)}:  # ARC
            return _listed_options(texts)
        case [dict(), *_] if all(isinstance(each, dict) for each in listed):  # NeMo Gym: [{"A": ...}, ...]
            return {letter: text for each in listed for letter, text in _listed_options(each).items()}
        case list():
            return dict(zip(string.ascii_uppercase, map(str, listed), strict=False))
        case dict():
            return {
                key.upper(): str(text) for key, text in listed.items() if len(key) == 1 and text is not None
            }
    return {}


def _gold(answer: str, options: Options, first_index: int | None) -> Letters:
    if first_index is not None and answer.isdecimal() and len(answer) < 10:
        place = int(answer) - first_index
        if 0 <= place < 10:
            return frozenset(string.ascii_uppercase[place])
    if letters := _picked(with_english_labels(answer), options):
        return letters
    raise InvalidTask(
        "the answer is neither a letter from A to J nor an option's text; for a number, set `first_index`"
    )


def _wants_a_boxed_letter(sample: Sample) -> bool:
    """A task of NeMo Gym's asks for that by default, unless its prompt has a template of its own."""
    is_strict = sample.info.get("grading_mode") == "strict_single_letter_boxed"
    return is_strict and not sample.info.get("template_metadata")


def _boxed_letter(text: str) -> tuple[str, Letters]:
    statement = _statement(find_answer(text, _BOXED))
    letter = re.fullmatch(r"[^a-zA-Z]*+([A-J])[^a-zA-Z]*", _plain(statement))
    return statement, frozenset(letter[1] if letter else ())


def _choice(text: str, options: Options) -> tuple[str, Letters]:
    """The words in which the completion chooses, and the letters that they pick."""
    found = find_answer(text, _BOXED + _STATED)
    if found is None:
        return text, _picked(text, options, is_marked=False)
    statement = _statement(found)
    picked = _picked(statement, options)
    if found.form != "boxed" or not found.values:
        return statement, picked
    # The box may hold a formula, with the choice stated on its line or after it.
    box = max(text.rfind(r"\boxed"), text.rfind(r"\fbox"))
    start = box if picked else text.rfind("\n", 0, box) + 1
    later = _statement(find_answer(text[start:], _STATED))
    stated = _picked(later, options)
    is_hedge = not picked and _LETTERS.fullmatch(_plain(statement).replace(" or ", " "))
    if is_hedge or not stated:
        return statement, picked
    if picked and picked != stated:
        return f"{statement} or {later}", frozenset()
    return later, stated


def _statement(found: Found | None) -> str:
    return "" if found is None else found.words or " or ".join(dict.fromkeys(found.values))


def _picked(statement: str, options: Options, is_marked: bool = True) -> Letters:
    """`is_marked` says that a box or a label makes the statement an answer."""
    if not 0 < len(statement) < MAX_STATEMENT:
        return frozenset()
    statement = _plain(statement)
    if len(statement) == 1 and statement.upper() in "ABCDEFGHIJ":
        return frozenset(statement.upper())
    for letter, text in options.items():
        if statement and _same_words(statement, text):
            return frozenset(letter)
    if _LETTERS.fullmatch(statement):
        return frozenset(re.findall("[A-J]", statement))
    if not is_marked and _REFUSES.search(statement):
        return frozenset()
    if leading := _LEADING.match(statement):
        return _leading_letter((leading[1] or leading[2]).upper(), statement[leading.end() :], options)
    mentioned = _mentioned(statement)
    return mentioned if len(mentioned) == 1 and _is_affirmed(statement, options, is_marked) else frozenset()


def _leading_letter(letter: str, rest: str, options: Options) -> Letters:
    if _same_words(rest, options.get(letter, "")):
        return frozenset(letter)  # the option's own text may name others: "both A and B"
    others = _mentioned(rest) | set(re.findall(r"^ ?([A-J])(?:[,/]|$)", rest))
    return frozenset(letter) if others <= {letter} and not _REJECTS.match(rest) else frozenset()


def _mentioned(text: str) -> Letters:
    return frozenset("".join(groups).upper() for groups in _MENTION.findall(text))


def _is_affirmed(statement: str, options: Options, is_marked: bool) -> bool:
    """Whether the last sentence that mentions a letter chooses it. "I cannot tell if (A) holds" does not."""
    sentences = re.split(r"(?<=[a-z)][.!?])\s|\n", statement)
    sentence = next((each for each in reversed(sentences) if _mentioned(each)), statement)
    for letter in _mentioned(sentence):  # the option's own words are no doubt: "(E) Not enough is known"
        sentence = sentence.replace(_plain(options.get(letter, "")), "")
    claim = re.split(r"\b(?:because|since)\b", sentence)[0]
    claim = claim if _mentioned(claim) else sentence
    if _DOUBTS.search(claim):
        return False
    return is_marked or bool(_COMMITS.search(claim) or _LEADING.match(claim))


def _same_words(a: str, b: str) -> bool:
    return _plain(a).casefold() == _plain(with_english_labels(b)).casefold()


def _plain(text: str) -> str:
    return re.sub(" +", " ", _MARKUP.sub(" ", text)).strip().removesuffix(".").strip()
