import re
import string
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Any, ClassVar

from rewardline import InvalidTask, Sample, Score, reward
from rewardline.internal.dotted_path import look_up, parsed
from rewardline.internal.extras import require
from rewardline_server.rewards.answers import no_answer, short_answers
from rewardline_server.rewards.built_in import BuiltIn
from rewardline_server.rewards.parsing.answers import question_text, shorten

VERSION = 1

Verifier = Callable[[str, dict[str, Any]], float]

_WHOLE_NUMBER = re.compile(r"-?([1-9]\d{0,2}(,\d{3})+|\d+)(\.0+)?")
"""Most verifiers compare text, and would refuse 1,200 or 1200.0 for 1200."""
_NONSENSE = "¿?"
_NAMES_IN_FORMULAS = {
    *string.ascii_letters,
    *"Integer Float Rational Symbol Function Add Mul Pow pi abs Abs sqrt exp log ln".split(),
    *"sin cos tan cot sec csc asin acos atan acot asec acsc sinh cosh tanh asinh acosh atanh".split(),
}


@reward(deterministic=True)
@dataclass
class ReasoningGym(BuiltIn):
    """1 if reasoning-gym's verifier for the row's task gives the answer full marks."""

    partial: bool = False

    timeout: ClassVar[float] = 10.0

    def __post_init__(self) -> None:
        require("reasoning_gym")

    def load(self) -> None:
        import reasoning_gym
        import sympy.parsing.sympy_parser

        # Several verifiers pass the policy's text to `eval`, themselves or through sympy.
        ours = [each for name, each in sys.modules.items() if name.startswith(reasoning_gym.__name__)]
        for module in (*ours, sympy.parsing.sympy_parser):
            vars(module)["eval"] = _evaluate_formula

    def __call__(self, sample: Sample) -> Score:
        verify, entry = _read_task(sample)
        if not (spellings := short_answers(sample)):
            return no_answer(sample, "no single final answer")
        spellings += [re.sub(r",|\.0+$", "", each) for each in spellings if _WHOLE_NUMBER.fullmatch(each)]
        return max(
            (self._score(given, verify, entry) for given in spellings), key=lambda each: each.value or 0
        )

    def _score(self, given: str, verify: Verifier, entry: dict[str, Any]) -> Score:
        details: dict[str, Any] = {"extracted": shorten(given)}
        try:
            details["verifier_score"] = marks = float(verify(given, entry))
        except Exception as error:  # it ran on the gold answer, so this one is at fault
            return Score(0.0, f"the verifier cannot read the answer: {shorten(str(error))}", details)
        if marks >= 1:
            return Score(1.0, "the verifier accepts the answer", details)
        contains_gold = entry["answer"] and entry["answer"].lower() in given.lower()
        earned = marks if self.partial and marks > 0 and not contains_gold else 0.0
        return Score(earned, f"the verifier gives {marks:.2g} of 1", details)


def _read_task(sample: Sample) -> tuple[Verifier, dict[str, Any]]:
    """The task's verifier, and the row as that takes it."""
    metadata = parsed(look_up(sample.info, "metadata") or look_up(sample.info, "extra_info.metadata"))
    if not isinstance(name := look_up(metadata, "source_dataset"), str):
        raise InvalidTask("the sample has no info.metadata.source_dataset, which names its task")
    gold = None if sample.answer is None else str(sample.answer)
    entry = {
        "question": sample.info.get("question") or question_text(sample),
        "answer": gold,
        "metadata": metadata,
    }
    verify = _verifier(name)
    try:
        marks = verify(gold or "", entry)
    except Exception as error:
        raise InvalidTask(f"the verifier of {name} fails on the gold answer: {error!r:.200}") from None
    if gold is not None and marks < 1:
        raise InvalidTask(
            f"the verifier of {name} gives the gold answer {marks:.2g}; is the row's metadata whole?"
        )
    with suppress(Exception):
        if (
            verify(_NONSENSE, entry) >= 1
        ):  # as game_of_life_halting's does, which asks only if there is any text
            return _equals_gold, entry
    return verify, entry


def _equals_gold(given: str, entry: dict[str, Any]) -> float:
    return float(given.casefold() == (entry["answer"] or "").casefold())


@cache
def _verifier(name: str) -> Verifier:
    from reasoning_gym.factory import DATASETS, get_score_answer_fn

    if name not in DATASETS:
        raise InvalidTask(f"reasoning-gym has no task {shorten(name)!r}")
    verify: Verifier = get_score_answer_fn(name)
    return verify


def _evaluate_formula(source: str | CodeType, *namespaces: dict[str, Any]) -> Any:
    """`eval` for literals and formulas. Any other name could run a program, or reach the gold answer."""
    code = compile(source.strip(), "<answer>", "eval") if isinstance(source, str) else source
    if set(code.co_names) - _NAMES_IN_FORMULAS or any(isinstance(each, CodeType) for each in code.co_consts):
        raise ValueError("it is neither a literal nor a formula")
    return eval(code, *(namespaces or [{}]))
