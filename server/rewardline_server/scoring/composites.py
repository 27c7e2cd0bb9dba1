"""Rewards made of other rewards. Each shows its parts in its own `components`."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from rewardline import Component, RewardSpec
from rewardline_server.registry.catalog import CompositeParams, Reward
from rewardline_server.samples.pacing import paced
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.scoring.combine import Term, add_up, combine, settle, turns_of

Parts = Sequence[Reward]
ScoreParts = Callable[[Parts, Sequence[RawSample]], Awaitable[list[dict[str, Component]]]]


class Composite(CompositeParams):
    async def score(self, parts: Parts, samples: Sequence[RawSample], score: ScoreParts) -> list[Component]:
        return await paced(partial(self._combine, parts), await score(parts, samples))

    def _terms(self, terms: list[Term]) -> list[Term]:
        """From the parts' weighted scores, the terms whose sum is the composite's score."""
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
        scores = [settle(first, components[first.name])[1] for components in opening]
        goes_on = [
            each is not None and (each > self.threshold) == self.goes_on_after_a_pass for each in scores
        ]
        # A group reward must see its whole group, even where its score will not count.
        needs_all = any(part.needs_group for part in rest)
        asked = [index for index in range(len(samples)) if goes_on[index] or needs_all]
        answers = dict(zip(asked, await score(rest, [samples[index] for index in asked]), strict=True))
        unasked = {
            part.name: Component(score=None, weight=part.spec.weight, status="skipped", reason="not asked")
            for part in rest
        }

        def decide(index: int) -> Component:
            if scores[index] is None:
                return self._combine([first], opening[index] | unasked)
            if goes_on[index]:
                component = self._combine(rest, opening[index] | answers[index])
            else:
                component = self._stop(first, opening[index] | unasked)
            passed = goes_on[index] == self.goes_on_after_a_pass
            reason = f"{first.name} {'passed' if passed else 'did not pass'}"
            component.reason = reason if component.status == "ok" else f"{reason}; {component.reason}"
            return component

        return await paced(decide, range(len(samples)))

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


COMPOSITES: dict[str, type[Composite]] = {
    kind.__name__.lower(): kind for kind in (Sum, Min, Max, Scale, Clip, Gate, Fallback)
}
