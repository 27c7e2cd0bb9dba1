"""Rewards made of other rewards. Each shows its parts in its own `components`."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from rewardline import Component, RewardSpec
from rewardline_server.registry.catalog import CompositeParams, Reward
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.scoring.combine import Term, add_up, combine, settle, turns_of
from rewardline_server.scoring.undecided import at_best, at_worst, extremes, is_undecided, one_of, with_score

Parts = Sequence[Reward]
ScoreParts = Callable[[Parts, Sequence[RawSample]], Awaitable[list[dict[str, Component]]]]


class Composite(CompositeParams):
    async def score(self, parts: Parts, samples: Sequence[RawSample], score: ScoreParts) -> list[Component]:
        return [self.verdict(parts, components) for components in await score(parts, samples)]

    def verdict(self, parts: Parts, components: dict[str, Component]) -> Component:
        """The composite's component, from those of its parts."""
        if any(map(is_undecided, components.values())):
            return one_of(self._decide(parts, each) for each in self._extreme_cases(parts, components))
        return self._decide(parts, components)

    def _extreme_cases(self, parts: Parts, components: dict[str, Component]) -> list[dict[str, Component]]:
        """Ways to settle the undecided parts, among which are those with the lowest and the highest score."""
        return [at_worst(parts, components), at_best(parts, components)]

    def _decide(self, parts: Parts, components: dict[str, Component]) -> Component:
        return self._combine(parts, components)

    def _terms(self, terms: list[Term]) -> list[Term]:
        """Turns the parts' weighted scores into terms that sum to the composite's score."""
        return terms

    def _combine(self, counted: Parts, components: dict[str, Component]) -> Component:
        status, total, turns = combine(counted, components, self._terms)
        names = [part.name for part in counted if settle(part, components[part.name])[0] == status]
        if not names:
            reason = "the total is not finite"
        elif status == "ok":
            reason = f"{type(self).__name__.lower()} of {', '.join(names)}"
        else:
            reason = f"{names[0]}: {components[names[0]].reason}"
        return Component(score=total, status=status, reason=reason, components=components, turns=turns)


class Sum(Composite):
    """The weighted sum of its parts."""


class Min(Composite):
    """The lowest of its parts' weighted scores."""

    def _terms(self, terms: list[Term]) -> list[Term]:
        return [min(terms, key=lambda term: term.score)]


class Max(Composite):
    """The highest of its parts' weighted scores."""

    def _terms(self, terms: list[Term]) -> list[Term]:
        return [max(terms, key=lambda term: term.score)]


class Scale(Composite):
    """The weighted sum of its parts, times `factor`, plus `offset`."""

    factor: float = 1.0
    offset: float = 0.0

    def _terms(self, terms: list[Term]) -> list[Term]:
        total = add_up(terms)
        return [total.times(self.factor), Term(self.offset)]


class Clip(Composite):
    """The weighted sum of its parts, kept between `low` and `high`."""

    low: float = 0.0
    high: float = 1.0

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("`low` is above `high`")
        return self

    def _terms(self, terms: list[Term]) -> list[Term]:
        total = add_up(terms)
        return [total.with_score(min(max(total.score, self.low), self.high))]


class Conditional(Composite):
    """Asks its first part, and then the others only for the samples that need them."""

    rewards: Annotated[list[RewardSpec], Field(min_length=2, max_length=256)]
    threshold: float = 0.0
    """The first part passes when its own, unweighted score is above this."""
    goes_on_after_a_pass: ClassVar[bool]

    async def score(self, parts: Parts, samples: Sequence[RawSample], score: ScoreParts) -> list[Component]:
        first, *rest = parts
        opening = await score([first], samples)
        # A group reward must see its whole group, even where its score will not count.
        needs_all = any(part.needs_group for part in rest)
        asked = [
            index
            for index, components in enumerate(opening)
            if needs_all or any(self._goes_on(first, end) for end in extremes(components[first.name]))
        ]
        answers = dict(zip(asked, await score(rest, [samples[index] for index in asked]), strict=True))
        unasked = _unasked(rest)
        return [self.verdict(parts, each | answers.get(index, unasked)) for index, each in enumerate(opening)]

    def _goes_on(self, first: Reward, component: Component) -> bool:
        _, score = settle(first, component)
        return score is not None and (score > self.threshold) == self.goes_on_after_a_pass

    def _extreme_cases(self, parts: Parts, components: dict[str, Component]) -> list[dict[str, Component]]:
        name = parts[0].name
        lowest, highest = extremes(components[name])
        firsts = [lowest, highest]
        if self._goes_on(parts[0], lowest) != self._goes_on(parts[0], highest):
            firsts.append(with_score(highest, math.nextafter(self.threshold, math.inf)))  # the barest pass
        return [
            case | {name: first} for case in super()._extreme_cases(parts, components) for first in firsts
        ]

    def _decide(self, parts: Parts, components: dict[str, Component]) -> Component:
        first, *rest = parts
        if settle(first, components[first.name])[1] is None:
            return self._combine([first], components | _unasked(rest))
        if goes_on := self._goes_on(first, components[first.name]):
            component = self._combine(rest, components)
        else:
            component = self._stop(first, components | _unasked(rest))
        reason = f"{first.name} {'passed' if goes_on == self.goes_on_after_a_pass else 'did not pass'}"
        component.reason = reason if component.status == "ok" else f"{reason}; {component.reason}"
        return component

    def _stop(self, first: Reward, components: dict[str, Component]) -> Component:
        """The component of a sample for which the later parts are not asked."""
        return self._combine([first], components)


class Gate(Conditional):
    """The weighted sum of the later parts if the first passes, and `otherwise` if it does not."""

    otherwise: float = 0.0
    goes_on_after_a_pass = True

    def _stop(self, first: Reward, components: dict[str, Component]) -> Component:
        turns = turns_of(Term(self.otherwise), components)
        return Component(score=self.otherwise, status="ok", components=components, turns=turns)


class Fallback(Conditional):
    """The first part's weighted score if it passes, and the weighted sum of the later parts if it does not."""

    goes_on_after_a_pass = False


def _unasked(parts: Parts) -> dict[str, Component]:
    return {
        part.name: Component(score=None, weight=part.spec.weight, status="skipped", reason="not asked")
        for part in parts
    }


COMPOSITES: dict[str, type[Composite]] = {
    kind.__name__.lower(): kind for kind in (Sum, Min, Max, Scale, Clip, Gate, Fallback)
}
