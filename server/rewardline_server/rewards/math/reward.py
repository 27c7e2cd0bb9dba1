"""The `math` reward: `extraction` finds the values that are offered, `notation` reads them, `comparison` judges."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Literal, get_args

from pydantic import Field

from rewardline import Sample, Score, reward
from rewardline_server.rewards.answers import final_answer, no_answer
from rewardline_server.rewards.built_in import BuiltIn
from rewardline_server.rewards.math import verl
from rewardline_server.rewards.math.asked_unit import is_in_another_unit
from rewardline_server.rewards.math.comparison import same_text
from rewardline_server.rewards.math.echoes import is_echo
from rewardline_server.rewards.math.extraction.offer import Form, read_offer
from rewardline_server.rewards.math.gold import gold_readings, read_gold, written_answers
from rewardline_server.rewards.math.notation.shapes import Choice, Listing, Named, Scalar, Text
from rewardline_server.rewards.math.notation.values import plain_number, read
from rewardline_server.rewards.math.scalars import Leniency
from rewardline_server.rewards.parsing.answers import question_text, shorten
from rewardline_server.rewards.parsing.options import read_options

VERSION = 1

_OPERATION = re.compile(r"\d ?(?:[-+*/×÷·]|\\(?:times|cdot|div))")
_EMPTY = "the final answer is empty, unfinished or withdrawn"
_NOT_DONE = "the calculation is written out, but not done"


@reward(deterministic=True)
@dataclass
class Math(BuiltIn):
    """1 if the final answer equals `answer`, as a teacher would judge it, and 0 otherwise."""

    forms: Annotated[
        tuple[Form, ...], Field(min_length=1, description="The ways in which the final answer may be marked.")
    ] = get_args(Form)
    rounding: Annotated[bool, Field(description="Accept a decimal that is the other value, rounded.")] = False
    mode: Annotated[
        Literal["default", "verl_gsm8k", "verl_dapo"],
        Field(description="Score exactly as verl's scorers do."),
    ] = "default"
    tolerance: Annotated[
        float, Field(ge=0, lt=1, description="Accept a value that is off by this share of the answer.")
    ] = 0.0

    @property
    def lowest(self) -> float:
        return -1.0 if self.mode == "verl_dapo" else 0.0

    def __call__(self, sample: Sample) -> Score:
        answers = written_answers(sample.answer)
        if self.mode == "verl_gsm8k":
            numbers = [read_gold(each).replace(",", "") if "####" in each else each for each in answers]
            return verl.gsm8k(sample.text, numbers)
        if self.mode == "verl_dapo":
            return verl.dapo(sample.text, answers)
        question = question_text(sample)
        golds = [gold for answer in answers for gold in gold_readings(answer, question)]
        answer = final_answer(sample, self.forms, question)
        offer = read_offer(answer, self.forms, question)
        if offer is None:
            return no_answer(sample, "no final answer")
        values = list(dict.fromkeys(offer.values))
        extracted = ", ".join(values) or offer.words
        reason = self._verdict(golds, values, offer.words, question) if extracted else _EMPTY
        return Score(float(reason == "equal"), reason, {"extracted": shorten(extracted), "form": offer.form})

    def _verdict(self, golds: list[str], values: list[str], words: str, question: str) -> str:
        if len(values) == 1 and values[0] in golds:
            return "equal"
        if len(values) == len(golds) == 1 and not (self.rounding or self.tolerance):
            gold_number, number = plain_number(golds[0]), plain_number(values[0])
            # With a comma in each they may be lists, as `100,200` and `200,100` are.
            if gold_number is not None and number is not None and not ("," in golds[0] and "," in values[0]):
                return "equal" if gold_number == number else "different"
        leniency = Leniency(self.rounding, self.tolerance, question=question)
        for gold in golds:
            if not _matches(gold, values, words, leniency):
                continue
            if is_echo(values or [words], gold, question):
                return _NOT_DONE
            if values and all(is_in_another_unit(value, gold, question) for value in values):
                return "not the unit that the question asks for"
            return "equal"
        if len(values) > 1:
            return "several different answers"
        unworked = replace(leniency, arithmetic_left=True)
        may_be_arithmetic = values and _OPERATION.search(values[0])
        return _NOT_DONE if may_be_arithmetic and same_text(golds[0], values[0], unworked) else "different"


def _matches(gold: str, values: list[str], words: str, leniency: Leniency) -> bool:
    if len(values) == 1 and (same_text(gold, values[0], leniency) or _is_option(gold, values[0], leniency)):
        return True
    if len(values) > 1:
        is_one_of_them = any(same_text(gold, each, leniency) for each in values)
        loose = replace(leniency, rounding=True, arithmetic_left=True)
        if is_one_of_them and all(same_text(gold, each, loose) for each in values):
            return True  # one value said in several ways, as in "1/3, or 0.33"
        if is_one_of_them and not isinstance(read(gold)[0], Named):
            return False
        if any(same_text(gold, joiner.join(values), leniency) for joiner in (", ", " or ")):
            return True  # the items of a list
    # Words, or maths that reads only as a whole.
    is_whole = bool(words) and (not values or isinstance(read(gold)[0], Text | Listing))
    return is_whole and same_text(gold, words, leniency)


def _is_option(gold: str, given: str, leniency: Leniency) -> bool:
    """Whether both name one of the prompt's options, by its letter in either case or by its text."""
    gold_letter, given_letter = _option_letter(gold), _option_letter(given)
    if not (gold_letter or given_letter):
        return False
    options = read_options(leniency.question)
    if gold_letter and gold_letter == given_letter:
        return gold_letter in options
    if gold_letter in options and same_text(options[gold_letter], given, leniency):
        return True
    return given_letter in options and same_text(gold, options[given_letter], leniency)


def _option_letter(answer: str) -> str:
    """The capital letter, if `answer` is no more than `B`, `(b)` or `option B`."""
    if len(answer) >= 20 or answer.isdigit():
        return ""
    match read(answer)[0]:
        case Choice(letter, None):
            return letter
        case Scalar() as scalar if len(letter := "".join(scalar.tokens).strip("()")) == 1:
            return letter.upper()
    return ""
