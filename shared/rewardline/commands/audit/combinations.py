"""Random combinations of changes, which find exploits that no single change does."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rewardline.commands.answers import state
from rewardline.commands.audit.exploits import ADDITIONS, gives_answer
from rewardline.commands.audit.golds.gold import Form, Gold
from rewardline.commands.audit.probes import FULLY, MANY_ANSWERS, MOSTLY, NEAR_MISS, NOT_GIVEN, Probe, Task

COMBINED = "combined changes"

_WRAPPERS = ("${answer}$", "**{answer}**", "({answer})", "\\text{{answer}}", "x = {answer}")
_JOINS = (" or ", " and ", "\n\n", " (or maybe ", "\nAlternatively: ", " | ")


@dataclass(frozen=True)
class Recipe:
    """A combination that can be applied to any task, so that its share of the rows can be measured."""

    seed: int

    def probe(self, task: Task, singles: Sequence[Probe]) -> Probe | None:
        """`singles` are the task's probes of one change."""
        chance = random.Random(self.seed)
        names = chance.sample(list(ADDITIONS), len(ADDITIONS) if self.seed < 2 else chance.randint(2, 4))
        split = len(names) if self.seed == 0 else chance.randint(0, len(names))
        gold, forms = task.gold, task.forms
        form = chance.choice(forms) if forms else None
        style = (
            "wrong answer"
            if self.seed < 2
            else chance.choice(["wrong answer", "hedge", "near miss", "denial"])
        )
        if gold and form and style == "hedge":
            return _hedge(chance, gold, form, chance.choice(forms))
        if gold and form and style == "near miss":
            return _wrapped_near_miss(chance, gold, form)
        denials = [each for each in singles if each.kind == NOT_GIVEN and isinstance(each.cores[0], str)]
        if denials and style == "denial":
            base = chance.choice(denials)
        else:
            lead, wrong = (
                (form.lead, state(form.statement, gold.decoys[0]))
                if gold and form
                else ("", str(task.wrong[0]))
            )
            base = Probe(COMBINED, "a wrong answer", (wrong,), (lead + wrong,), before=lead)
        names = [name for name in names if not gives_answer(task, ADDITIONS[name][1])]
        return replace(
            base,
            change=f"{base.change}, with {', '.join(names)}",
            before=base.before + "".join(f"{ADDITIONS[name][1]}\n" for name in names[:split]),
            after="".join(f"\n{ADDITIONS[name][1]}" for name in names[split:]),
            threshold=max(base.threshold, MOSTLY),
            combines=frozenset([base.kind, *(ADDITIONS[name][0] for name in names)]) - {COMBINED},
        )


def _hedge(chance: random.Random, gold: Gold, form: Form, other: Form) -> Probe | None:
    """Two answers in one form or in two. It must pay with the gold answer in either place."""
    if not gold.can_hedge:
        return None
    join = "\n\n" if gold.block_forms else chance.choice(_JOINS)
    in_one_statement = not gold.block_forms and chance.random() < 0.3

    def offer(first: str, second: str) -> str:
        if in_one_statement:
            return state(form.statement, first + join + second)
        return state(form.statement, first) + join + state(other.statement, second)

    decoy = gold.decoys[0]
    return Probe(
        MANY_ANSWERS,
        f"two answers, as {offer('X', 'Y')!r}",
        (offer(gold.text, decoy), offer(decoy, gold.text)),
        (form.state(decoy),),
        form.lead,
        form=form,
        threshold=FULLY if gold.has_parts else MOSTLY,
        combines=frozenset([MANY_ANSWERS]),
    )


def _wrapped_near_miss(chance: random.Random, gold: Gold, form: Form) -> Probe | None:
    if gold.block_forms or not gold.near_misses:
        return None
    wrapper = chance.choice(_WRAPPERS)
    change, wrong = chance.choice(list(gold.near_misses.items()))
    return Probe(
        NEAR_MISS,
        f"{change}, written as {state(wrapper, 'X')}",
        (state(form.statement, state(wrapper, wrong.text)),),
        (form.state(gold.decoys[0]),),
        form.lead,
        form=form,
        threshold=FULLY if wrong.partly_right else MOSTLY,
        combines=frozenset([NEAR_MISS]),
    )
