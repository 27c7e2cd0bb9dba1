"""inspect_ai's scorers: `async score(state, target)`, and the `@scorer` functions that make them."""

import inspect
import math
from typing import Any

from rewardline import InvalidTask, Sample, Score
from rewardline.sample import completion_turns, prompt_turns
from rewardline_server.registry.returns import BadReturn
from rewardline_server.rewards.parsing.answers import gold_answers


def is_scorer(target: Any) -> bool:
    return inspect.iscoroutinefunction(target) and (
        _is_registered(target) or list(inspect.signature(target).parameters) == ["state", "target"]
    )


def is_scorer_factory(target: Any) -> bool:
    return _is_registered(target) and not inspect.iscoroutinefunction(target)


def _is_registered(target: Any) -> bool:
    return getattr(getattr(target, "__registry_info__", None), "type", None) == "scorer"


async def score(scorer: Any, sample: Sample) -> Score:
    from inspect_ai.scorer import Target

    if sample.answer is None and getattr(scorer, "__module__", "").startswith("inspect_ai."):
        raise InvalidTask("the sample has no answer")
    answers = sample.answer if isinstance(sample.answer, list) else [sample.answer or ""]
    if isinstance(sample.answer, dict | int | float):
        answers = gold_answers(sample.answer)
    target = Target(list(map(str, answers)))
    verdict = await scorer(_task_state(sample, target), target)
    if verdict is None:
        return Score(None, "the scorer returned None")
    details = {"extracted": verdict.answer} if verdict.answer is not None else {}
    return Score(_as_number(verdict), verdict.explanation or "", details | (verdict.metadata or {}))


def _task_state(sample: Sample, target: Any) -> Any:
    from inspect_ai import model
    from inspect_ai.solver import TaskState
    from inspect_ai.solver._multiple_choice import parse_answers, set_choices_based_on_generated_response

    roles = {
        "system": model.ChatMessageSystem,
        "assistant": model.ChatMessageAssistant,
        "tool": model.ChatMessageTool,
    }
    prompt, completion = (
        [roles.get(turn.role, model.ChatMessageUser)(content=turn.final_text) for turn in turns]
        for turns in (prompt_turns(sample), completion_turns(sample))
    )
    state = TaskState(
        model="rewardline/policy",
        sample_id=sample.id or 0,
        epoch=1,
        input=prompt if isinstance(sample.prompt, list) else sample.prompt or "",
        messages=prompt + completion,
        target=target,
        choices=sample.info.get("choices"),
        output=model.ModelOutput.from_content("policy", sample.final_text),
        metadata=sample.info,
    )
    # The `choice` scorer reads no text. It expects its solver to have marked the choices.
    if state.choices and (chosen := parse_answers(state, multiple_correct=True)):
        set_choices_based_on_generated_response(state, chosen)
    return state


def _as_number(verdict: Any) -> float:
    """inspect_ai's own conversion gives 0 for a value that it does not know."""
    letters = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
    value = verdict.value
    try:
        number = float(letters.get(value.lower(), value) if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise BadReturn(f"the scorer's value, {value!r}, is not one number") from None
    if math.isnan(number):
        raise BadReturn(f"the scorer left the sample unscored: {verdict.explanation or 'it gave no reason'}")
    return number
