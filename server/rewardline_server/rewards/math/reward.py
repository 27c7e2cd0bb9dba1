"""The `math` reward: `extraction` finds the final answer, `notation` reads it, `comparison` judges it."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Annotated, Literal, get_args

from pydantic import Field

from rewardline import Sample, Score, reward
from rewardline_server.rewards.built_in import BuiltIn
from rewardline_server.rewards.math import verl
from rewardline_server.rewards.math.comparison import same_text
from rewardline_server.rewards.math.echoes import PLAIN, is_echo
from rewardline_server.rewards.math.extraction.final_answer import Form, find_answer
from rewardline_server.rewards.math.gold import read_gold, written_answers
from rewardline_server.rewards.math.notation.shapes import Choice, Listing, Named, Scalar, Text
from rewardline_server.rewards.math.notation.values import read
from rewardline_server.rewards.math.options import read_options
from rewardline_server.rewards.math.scalars import Leniency
from rewardline_server.rewards.parsing.answers import question_text, shorten

VERSION = 1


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
        golds = [answer if PLAIN.fullmatch(answer) else read_gold(answer) for answer in answers]
        question = question_text(sample)
        found = find_answer(
            sample.last_turn.final_text, self.forms, question, truncated=sample.finish_reason == "length"
        )
        if found is None:
            return Score(0.0, "no final answer")
        values = list(dict.fromkeys(found.values))
        extracted = ", ".join(values) or found.words
        details = {"extracted": shorten(extracted), "form": found.form}
        leniency = Leniency(self.rounding, self.tolerance, question)
        if matched := [gold for gold in golds if _matches(gold, values, found.words, leniency)]:
            if all(is_echo(values or [found.words], gold, question) for gold in matched):
                return Score(0.0, "the calculation is written out, but not done", details)
            return Score(1.0, "equal", details)
        if not extracted:
            return Score(0.0, "the final answer is empty or unfinished", details)
        return Score(0.0, "several different answers" if len(values) > 1 else "different", details)


def _matches(gold: str, values: list[str], words: str, leniency: Leniency) -> bool:
    if len(values) == 1:
        given = values[0]
        if PLAIN.fullmatch(gold) and PLAIN.fullmatch(given) and not (leniency.rounding or leniency.tolerance):
            return Decimal(gold) == Decimal(given)
        if same_text(gold, given, leniency) or _is_option(gold, given, leniency):
            return True
    if len(values) > 1:
        is_one_of_them = any(same_text(gold, each, leniency) for each in values)
        rounded = replace(leniency, rounding=True)
        if is_one_of_them and all(same_text(gold, each, rounded) for each in values):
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
    if len(answer) >= 20 or PLAIN.fullmatch(answer):
        return ""
    match read(answer)[0]:
        case Choice(letter, None):
            return letter
        case Scalar() as scalar if len(letter := "".join(scalar.tokens).strip("()")) == 1:
            return letter.upper()
    return ""
