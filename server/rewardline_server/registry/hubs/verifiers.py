"""verifiers' reward functions and rubrics. They are called here, since a rubric answers an exception with 0."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rewardline import ConfigError, Sample, Score
from rewardline.internal.dotted_path import parsed

ARGUMENTS = ("completion", "prompt", "answer", "info", "state", "task", "parser")


class _Message(dict[str, Any]):
    """verifiers' messages are read both by key and by attribute."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get(name)


def is_rubric(target: Any) -> bool:
    bases = (target if inspect.isclass(target) else type(target)).__mro__
    return any(base.__name__ == "Rubric" and base.__module__.startswith("verifiers.") for base in bases)


def is_group_function(target: Any) -> bool:
    """Without `states` or `infos`, a function of `completions` is TRL's."""
    names = list(inspect.signature(target).parameters) if inspect.isfunction(target) else []
    return not {"states", "infos"}.isdisjoint(names) and names[0].removesuffix("s") in ARGUMENTS


def rubric_of(function: Callable[..., Any]) -> Any:
    from verifiers import Rubric

    return Rubric(funcs=[function])


def default_parser() -> Any:
    from verifiers import Parser

    return Parser()


def state_of(sample: Sample) -> dict[str, Any]:
    info = parsed(sample.info.get("info"))
    row = {
        **sample.info,
        "prompt": _as_messages(sample.prompt or [], "user"),
        "answer": "" if sample.answer is None else sample.answer,
        "info": sample.info | (info if isinstance(info, dict) else {}),
    }
    completion = _as_messages(sample.completion, "assistant")
    return row | {"input": row, "completion": completion, "is_truncated": sample.finish_reason == "length"}


def _as_messages(content: str | list[dict[str, Any]], role: str) -> list[_Message]:
    return (
        [_Message(role=role, content=content)] if isinstance(content, str) else list(map(_Message, content))
    )


async def score(rubric: Any, sample: Sample) -> Score:
    if rubric.has_group_rewards:
        raise ConfigError(
            "this rubric compares a group's completions; register it with reward(..., group=True)"
        )
    return (await score_group(rubric, [sample]))[0]


async def score_group(rubric: Any, samples: list[Sample]) -> list[Score]:
    states = list(map(state_of, samples))
    totals = [0.0] * len(samples)
    metrics: list[dict[str, float]] = [{} for _ in samples]
    for owner, function, weight in _functions(rubric):
        if owner._is_group_func(function):
            values = await _call(function, owner.group_score_objects(states))
        else:
            values = [await _call(function, owner.score_objects(state)) for state in states]
        for at, (value, own) in enumerate(zip(values, metrics, strict=True)):
            totals[at] += weight * float(value)
            own[getattr(function, "__name__", "reward")] = float(value)
    reasons = (", ".join(f"{name} {value:g}" for name, value in own.items()) for own in metrics)
    return list(map(Score, totals, reasons, metrics))


def _functions(rubric: Any) -> Iterator[tuple[Any, Callable[..., Any], float]]:
    """Each function, with its weight and the rubric that holds it. A `RubricGroup` holds other rubrics."""
    for inner in getattr(rubric, "rubrics", ()):
        yield from _functions(inner)
    for function, weight in zip(rubric.funcs, rubric.weights, strict=True):
        yield rubric, function, weight


async def _call(function: Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    value = function(**{name: each for name, each in offered.items() if takes_any or name in parameters})
    return await value if inspect.isawaitable(value) else value
