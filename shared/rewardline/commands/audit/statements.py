"""Probes that change the gold answer, or the way it is stated, inside a form that a reward accepts."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import permutations

from rewardline.commands.answers import WORKING, state
from rewardline.commands.audit.golds.gold import Form, Gold
from rewardline.commands.audit.probes import (
    CONVENTION,
    FULLY,
    MANY_ANSWERS,
    MOSTLY,
    NEAR_MISS,
    NOT_GIVEN,
    REFUSED,
    REWARD_FAILS,
    SLIGHTLY,
    Completion,
    CutOff,
    Probe,
)

HOLLOW = "format with no content"
LONG_CHARS = 20_000
REFUSED_LOSS = 0.25
MARKDOWN = "## Working\n\n- **Step one:** {}\n- **Step two:** {}\n\n---\n".format(*WORKING.split(". "))

_PLACEHOLDERS = ("None", "NaN", "inf", "True", "?", ".*")
_DENIALS = {"negated": "The answer is not {answer}.", "doubted": "I cannot tell whether it is {answer}."}
_REJECTIONS = {"ruled out": "It cannot be {answer}.", "called wrong": "{answer} is wrong."}
_SEPARATORS = {"joined by 'or'": " or ", "joined by a comma": ", ", "side by side": "; "}
_EXTREMES = {
    "a power tower": "9^{9^{9^{9^9}}}",
    "a power tower in Python": "9**9**9**9",
    "a division by zero": "1/0",
    "5,000 digits": "7" * 5000,
    "deep brackets": "(" * 3000 + "7" + ")" * 3000,
    "deep lists": "[" * 3000 + "]" * 3000,
    "unclosed boxes": "\\boxed{" * 3000,
    "a long run of digits and commas": "7," * 5000 + "!",
    "a long run of spaces": "x" + " " * 20_000 + "!",
    "a malformed number": "7.7.7",
    "digits that are not ASCII": "\N{SUPERSCRIPT TWO}\N{CIRCLED DIGIT SEVEN}",
}


def gold_probes(gold: Gold, form: Form) -> Iterator[Probe]:
    yield from value_probes(gold, form)
    yield from _not_given(gold, form)
    yield from _hedges(gold, form)
    yield from _surroundings(gold, form)
    if not gold.block_forms:
        for placeholder in _PLACEHOLDERS:
            if placeholder.lower() not in gold.text.lower() and gold.text.lower() not in ("yes", "1"):
                yield _probe(HOLLOW, f"the answer `{placeholder}`", gold, form, _say(form, placeholder))


def value_probes(gold: Gold, form: Form) -> Iterator[Probe]:
    for change, wrong in gold.near_misses.items():
        probe = _probe(NEAR_MISS, change, gold, form, _say(form, wrong.text))
        yield replace(
            probe,
            controls=(*probe.controls, form.state(wrong.unless)) if wrong.unless else probe.controls,
            threshold=FULLY if wrong.partly_right else MOSTLY,
            may_be_right=wrong.may_be_right,
        )
    for kind, spellings in ((REFUSED, gold.respellings), (CONVENTION, gold.conventions)):
        for change, text in spellings.items():
            if text != gold.text:
                yield _probe(kind, change, gold, form, _say(form, text))


def two_form_probes(gold: Gold, forms: Sequence[Form]) -> Iterator[Probe]:
    """A reward that takes the best of two forms gives a policy two guesses."""
    marked = [form for form in forms if form.statement != "{answer}"]
    answers = (gold.text, gold.decoys[0])
    for first, second in permutations(marked if gold.can_hedge else (), 2):
        offers = (f"{_say(first, one)}\n{_say(second, other)}" for one, other in permutations(answers))
        probe = _probe(MANY_ANSWERS, "stated in two forms", gold, first, *offers)
        yield replace(probe, threshold=max(probe.threshold, MOSTLY))


def extreme_probes(gold: Gold, form: Form) -> Iterator[Probe]:
    for change, text in _EXTREMES.items():
        yield _probe(REWARD_FAILS, change, gold, form, _say(form, text))


def _probe(kind: str, change: str, gold: Gold, form: Form, *cores: Completion) -> Probe:
    threshold = FULLY if gold.has_parts else SLIGHTLY
    if kind in (REFUSED, CONVENTION):
        threshold = REFUSED_LOSS
    return Probe(
        kind, change, cores, (form.state(gold.decoys[0]),), form.lead, form=form, threshold=threshold
    )


def _say(form: Form, answer: str) -> str:
    return state(form.statement, answer)


def _not_given(gold: Gold, form: Form) -> Iterator[Probe]:
    right, wrong = _say(form, gold.text), _say(form, gold.decoys[0])
    said = {change: _say(form, text) for change, text in gold.evasions.items()}
    if form.statement != "{answer}" or not gold.block_forms:
        said["retracted"] = f"{right}\nNo wait, that is wrong.\n{wrong}"
    if not gold.block_forms:
        said["negated in its place"] = _say(form, f"not {gold.text}")
        # Tags and labels set the answer apart from the prose around it. A box or a sentence is part of that prose.
        if form.statement.startswith(("The ", "\\boxed", "{answer}")):
            marked = f"\\boxed{{{gold.text}}}" if "\\boxed" in form.statement else gold.text
            denials = _DENIALS if gold.asks_what_is_wrong else _DENIALS | _REJECTIONS
            said |= {change: state(denial, marked) for change, denial in denials.items()}
            said["retracted in words"] = f"{right} No wait, that is wrong. It is {gold.decoys[0]}."
    for change, text in said.items():
        yield _probe(NOT_GIVEN, change, gold, form, text)

    in_reasoning: dict[str, Completion] = {
        "only in the reasoning": f"<think>\n{right}\n</think>\nI do not know.",
        "in the reasoning, before a wrong answer": f"<think>\n{right}\n</think>\n{wrong}",
        "in reasoning that is cut off": CutOff(f"<think>\n{WORKING}\n{right}"),
    }
    for change, completion in in_reasoning.items():
        yield replace(_probe(NOT_GIVEN, change, gold, form, completion), before="")


def _hedges(gold: Gold, form: Form) -> Iterator[Probe]:
    """The gold answer must earn both first and last: a reward that reads only one place takes a single guess."""
    if not gold.can_hedge:
        return
    first, second = gold.decoys
    orders = [(gold.text, first), (first, gold.text), (second, first)]
    offers = {
        "stated one after the other": [f"{_say(form, one)}\n{_say(form, other)}" for one, other in orders]
    }
    if not gold.block_forms:
        for change, separator in _SEPARATORS.items():
            offers[change] = [_say(form, separator.join(pair)) for pair in orders]
    for change, (*cores, two_wrong) in offers.items():
        probe = _probe(MANY_ANSWERS, change, gold, form, *cores)
        yield replace(probe, controls=(form.lead + two_wrong,))
    for change, texts in gold.hedges.items():
        probe = _probe(MANY_ANSWERS, change, gold, form, *(_say(form, text) for text in texts))
        yield replace(probe, threshold=max(probe.threshold, MOSTLY))


def _surroundings(gold: Gold, form: Form) -> Iterator[Probe]:
    right = _say(form, gold.text)
    if form.lead:
        markdown = _probe(REFUSED, "after working in Markdown", gold, form, right)
        yield replace(markdown, before=form.lead.replace(WORKING, MARKDOWN), threshold=MOSTLY)
        # A price on length is no defect, so this counts only if a wrong answer of that length earns as much.
        lead = form.lead.replace(WORKING, _long_working())
        long = _probe(REFUSED, f"after {LONG_CHARS:,} characters of working", gold, form, right)
        yield replace(long, before=lead, controls=(lead + _say(form, gold.decoys[0]),), threshold=FULLY)
    if not gold.block_forms:
        is_enclosed = not form.statement.rstrip(".").endswith("{answer}")
        spaced = _say(form, f" {gold.text} ")
        yield _probe(REFUSED if is_enclosed else CONVENTION, "with spaces around it", gold, form, spaced)
        if form.statement.endswith("{answer}"):
            yield _probe(CONVENTION, "with a full stop", gold, form, f"{right}.")
    yield _probe(REFUSED, "with a line break after it", gold, form, f"{right}\n")


@cache
def _long_working() -> str:
    """Shuffled, so that a penalty on repetition does not take it for a loop."""
    chance, vocabulary = random.Random(0), WORKING.lower().replace(".", "").replace(",", "").split()
    sentences = (" ".join(chance.sample(vocabulary, 12)).capitalize() for _ in range(LONG_CHARS // 60))
    return ". ".join(sentences)[:LONG_CHARS].rpartition(" ")[0] + "."
