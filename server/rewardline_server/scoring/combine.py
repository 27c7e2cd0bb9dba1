"""From components to a total: weights, `on_error`, and the turns on which the total was earned."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rewardline import Component
from rewardline.client.schema import Status
from rewardline_server.registry.catalog import Reward


class Term(NamedTuple):
    """A weighted score, and where it was earned. Without `turns`, that is on the last."""

    score: float
    turns: list[float] | None = None

    def times(self, factor: float) -> "Term":
        return Term(factor * self.score, self.turns and [factor * each for each in self.turns])

    def with_score(self, score: float) -> "Term":
        """The difference falls on the last turn."""
        if not self.turns:
            return Term(score)
        return Term(score, [*self.turns[:-1], self.turns[-1] + (score - self.score)])


def add_up(terms: Sequence[Term]) -> Term:
    score = sum([term.score for term in terms])
    by_turn = [term.turns for term in terms if term.turns]
    if not by_turn:
        return Term(score)
    turns = [sum(earned) for earned in zip(*by_turn, strict=True)]
    turns[-1] += sum(term.score for term in terms if not term.turns)
    return Term(score, turns)


def turns_of(total: Term, components: Mapping[str, Component]) -> list[float] | None:
    """A total has turns whenever one of its components does, even one that does not count toward it."""
    if total.turns:
        return total.turns
    for component in components.values():
        if component.turns:
            return [0.0] * (len(component.turns) - 1) + [total.score]
    return None


def settle(reward: Reward, component: Component) -> tuple[Status, float | None]:
    """Status and score after applying `on_error`."""
    if component.status != "error" or reward.spec.on_error == "mask":
        return component.status, component.score
    return ("skipped", None) if reward.spec.on_error == "skip" else ("ok", component.counted_score)


def combine(
    rewards: Sequence[Reward],
    components: Mapping[str, Component],
    choose_terms: Callable[[list[Term]], list[Term]] | None = None,
) -> tuple[Status, float | None, list[float] | None]:
    """The status, score and turns of the weighted `ok` scores, unless a failure makes the whole `null`."""
    statuses, terms = set(), []
    for reward in rewards:
        component = components[reward.name]
        status, score = settle(reward, component)
        statuses.add(status)
        if score is not None:
            terms.append(Term(score, component.turns).times(reward.spec.weight))
    if "error" in statuses:
        return "error", None, None
    if "invalid" in statuses:
        return "invalid", None, None
    if not terms:
        return "skipped", None, None
    total = add_up(choose_terms(terms) if choose_terms else terms)
    turns = turns_of(total, components)
    if not math.isfinite(total.score) or (turns and not all(map(math.isfinite, turns))):
        return "error", None, None
    return "ok", total.score, turns
