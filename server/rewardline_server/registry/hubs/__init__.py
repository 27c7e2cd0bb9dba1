"""Serves inspect_ai's scorers and verifiers' rewards, which take their own framework's objects."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rewardline import Sample
from rewardline.reward_function import Definition
from rewardline_server.registry.hubs import inspect_ai, verifiers

__all__ = ["adapt"]


def adapt(definition: Definition) -> Definition:
    """The same reward as one that takes samples. Any other definition is returned as it is."""
    target = definition.target
    if inspect_ai.is_scorer_factory(target):
        return replace(definition, target=_built_by(target, inspect_ai.score))
    if inspect_ai.is_scorer(target):
        return replace(definition, target=_built_by(lambda: target, inspect_ai.score))
    if verifiers.is_rubric(target):
        is_class = inspect.isclass(target)
        # A class's functions are known only once it is built, and then a group function asks for `group=True`.
        group = definition.group or (not is_class and target.has_group_rewards)  # type: ignore[attr-defined]
        score = verifiers.score_group if group else verifiers.score
        return replace(
            definition, target=_built_by(target if is_class else lambda: target, score), group=group
        )
    if verifiers.is_group_function(target):
        return replace(
            definition,
            target=_built_by(lambda: verifiers.rubric_of(target), verifiers.score_group),
            group=True,
        )
    return definition


def _built_by(build: Callable[..., Any], score: Callable[[Any, Any], Any]) -> type:
    """A reward whose parameters are those of `build`, and which passes what that builds to `score`."""

    class Adapted:
        __doc__, __module__ = build.__doc__, build.__module__
        __signature__ = inspect.signature(build)

        def __init__(self, **settings: Any) -> None:
            self._built = build(**settings)

        async def __call__(self, sample: Sample | list[Sample]) -> Any:
            return await score(self._built, sample)

    return Adapted
