import re
import string
from typing import Annotated, Any, Literal

from pydantic import Field

from rewardline import InvalidTask, Sample, Score, reward
from rewardline_server.rewards.answers import final_answer, find_answer, no_answer
from rewardline_server.rewards.answers.choices import NOTHING, ChoiceReader, Letters
from rewardline_server.rewards.answers.finder import verbatim_statement
from rewardline_server.rewards.parsing.answers import gold_answers, gold_phrases, question_text, shorten
from rewardline_server.rewards.parsing.options import read_options

VERSION = 1

Options = dict[str, str]


@reward(deterministic=True)
def multiple_choice(
    sample: Sample,
    first_index: Annotated[
        Literal[0, 1] | None, Field(description="The number of A, for numeric answers.")
    ] = None,
) -> Score:
    """1 if the completion picks exactly the letters of `answer`. Either side may give an option's text."""
    question = question_text(sample)
    listed = _listed_options(sample.info.get("choices")) or _listed_options(sample.info.get("options"))
    reader = ChoiceReader(listed or read_options(question), question)
    golds = _golds(sample.answer, reader, first_index)
    if _wants_a_boxed_letter(sample):
        statement, picked = _boxed_letter(sample)
    else:
        statement, picked = reader.of_answer(final_answer(sample, question=question))
        if not picked and (verbatim := verbatim_statement(sample, question)):
            picked = reader.of_quotation(verbatim)
            statement = verbatim.text if picked else statement
    if not statement:
        return no_answer(sample, "no single choice")
    if not picked:
        return Score(0.0, "no single choice", {"extracted": shorten(statement)})
    equal = picked in golds
    return Score(float(equal), "equal" if equal else "different", {"extracted": "".join(sorted(picked))})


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


def _golds(answer: Any, reader: ChoiceReader, first_index: int | None) -> list[Letters]:
    """Each accepted set of letters. A list asks for all of its items."""
    if isinstance(answer, bool):
        named = [letters for phrase in gold_phrases(answer) if (letters := reader.of_text(phrase))]
        return named or [_gold(answer, reader, first_index)]
    if isinstance(answer, list) and answer:
        return [NOTHING.union(*(_gold(item, reader, first_index) for item in answer))]
    if isinstance(answer, dict | str):
        return [_gold(each, reader, first_index) for each in gold_answers(answer)]
    return [_gold(answer, reader, first_index)]


def _gold(answer: Any, reader: ChoiceReader, first_index: int | None) -> Letters:
    text = gold_answers(answer)[0]
    is_small_number = text.isdecimal() and len(text) < 3
    if (
        is_small_number
        and first_index is not None
        and 0 <= int(text) - first_index < (len(reader.options) or 26)
    ):
        return frozenset(string.ascii_uppercase[int(text) - first_index])
    if is_small_number and not isinstance(answer, str) and int(text) <= len(reader.options):
        raise InvalidTask(
            f"the answer {text} may be an index: set `first_index`, or give the option's letter"
        )
    if letters := reader.of_text(text) or reader.of_answer(find_answer(text))[1]:
        return letters
    raise InvalidTask("the answer is neither a letter nor an option's text; for a number, set `first_index`")


def _wants_a_boxed_letter(sample: Sample) -> bool:
    """A task of NeMo Gym's asks for that by default, unless its prompt has a template of its own."""
    is_strict = sample.info.get("grading_mode") == "strict_single_letter_boxed"
    return is_strict and not sample.info.get("template_metadata")


def _boxed_letter(sample: Sample) -> tuple[str, Letters]:
    statement = " or ".join(dict.fromkeys(box.text for box in final_answer(sample, ["boxed"]).statements))
    letter = re.fullmatch(r"[^a-zA-Z]*+([A-Z])[^a-zA-Z]*", re.sub(r"\\(?:text|math)[a-z]*", "", statement))
    return statement, frozenset(letter[1] if letter else ())
