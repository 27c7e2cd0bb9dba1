"""Scores that are known only to lie in a range, because the completion reached a limit.

Which end is worse for the policy depends on the weights and composites above the reward. So both ends are carried
up to the total, which takes the lower.
"""

from collections.abc import Iterable, Mapping, Sequence

from pydantic import Field

from rewardline import Component
from rewardline_server.registry.catalog import Reward
from rewardline_server.rewards.built_in import SCORE_RANGE


class _Undecided(Component):
    """The lowest verdict that a composite, or a sum over turns, could have given."""

    highest: Component = Field(exclude=True)


def is_undecided(component: Component) -> bool:
    return SCORE_RANGE in component.details or type(component) is _Undecided


def extremes(component: Component) -> tuple[Component, Component]:
    """The lowest and the highest verdict that the component could have been."""
    if isinstance(component, _Undecided):
        return component, component.highest.model_copy(update={"weight": component.weight})
    match component.details.get(SCORE_RANGE):
        case [float() | int() as low, float() | int() as high] if component.status == "ok":
            return with_score(component, low), with_score(component, high)
    return component, component


def with_score(component: Component, score: float) -> Component:
    """A copy with another score. The difference falls on the last turn."""
    turns = component.turns and [*component.turns[:-1], score - sum(component.turns[:-1])]
    return component.model_copy(update={"score": float(score), "turns": turns})


def one_of(verdicts: Iterable[Component]) -> Component:
    """A component that could be any of `verdicts`."""
    verdicts = list(verdicts)
    scored = sorted((each for each in verdicts if each.score is not None), key=lambda each: each.score or 0.0)
    if not scored:
        return verdicts[0]
    return _Undecided.model_construct(**dict(scored[0]), highest=scored[-1])


def at_worst(rewards: Sequence[Reward], components: dict[str, Component]) -> dict[str, Component]:
    """The components, with each undecided one at the end that lowers their weighted sum."""
    if not any(map(is_undecided, components.values())):
        return components
    return _decide(rewards, components, worst=True)


def at_best(rewards: Sequence[Reward], components: Mapping[str, Component]) -> dict[str, Component]:
    return _decide(rewards, components, worst=False)


def _decide(
    rewards: Sequence[Reward], components: Mapping[str, Component], worst: bool
) -> dict[str, Component]:
    decided = dict(components)
    for reward in rewards:
        lowest, highest = extremes(components[reward.name])
        decided[reward.name] = lowest if (reward.spec.weight >= 0) == worst else highest
    return decided
