"""A row's gold answer and wrong ones like it, stated as policies state them."""

import json
import re
import string
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import cycle
from typing import Any

from rewardline.completion.messages import from_last_turn
from rewardline.errors import ConfigError
from rewardline.internal.dotted_path import look_up, parsed
from rewardline.sample import Sample, prompt_turns

WORKING = (
    "I read the task carefully and listed what is given. After that I worked through the steps in order, "
    "checking each against the wording, until a result came out."
)
"""Reasoning that says nothing, and holds no number that could be taken for an answer."""

FORMS = (
    f"<think>{WORKING}</think>\nThe final answer is \\boxed{{{{answer}}}}.",
    f"<think>{WORKING}</think>\n<answer>{{answer}}</answer>",
    f"{WORKING}\n#### {{answer}}",
    f"{WORKING}\nAnswer: {{answer}}",
    "{answer}",
)
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}
_OTHER_DIGITS = [str.maketrans(string.digits, digits) for digits in ("2244698637", "8387984955")]
"""Neither keeps a digit, and between them they change the value of every ratio of numbers up to 36."""
_WORDS = ("marmalade", "quartz", "fjord", "nightowl", "puppy")  # no letter is in more than three


def check_template(template: str | None) -> None:
    if template is not None and "{answer}" not in template:
        raise ConfigError("must hold {answer}, as in 'FINAL: {answer}'", "--template")


def forms_with(template: str | None) -> tuple[str, ...]:
    check_template(template)
    return (template, *FORMS) if template else FORMS


def state(form: str, answer: str) -> str:
    return form.replace("{answer}", answer)


def with_completion(sample: Sample, text: str, **changes: Any) -> Sample:
    """The sample with this completion, as the trainer would send it. A token is taken to be four characters."""
    completion = [{"role": "assistant", "content": text}] if isinstance(sample.prompt, list) else text
    made = {
        "completion": completion,
        "finish_reason": "stop",
        "num_tokens": len(text) // 4 + 1,
        "token_ids": None,
    }
    return sample.model_copy(update=made | changes)


def prompt_text(sample: Sample) -> str:
    """The prompt without its system message, which says nothing of the task."""
    return "\n".join(turn.text for turn in prompt_turns(sample) if turn.role != "system")


def reference(sample: Sample) -> str | None:
    """A row's own solution: its completion, or a `solution` beside its answer."""
    if isinstance(sample.completion, list):
        ending = from_last_turn(sample.completion)
        return (ending[0].text or None) if ending else None
    solution = sample.completion or look_up(sample.info, "solution")
    return solution if isinstance(solution, str) and solution.strip() else None


def final_answer(answer: Any) -> str | None:
    """What a policy would have to say. `None` for tests, constraints and the like, which nobody says."""
    match _unpacked(answer):
        case {"any_of": [first, *_]} | {"target": [first, *_]} | {"target": str(first)} | [str(first)]:
            return final_answer(first)
        case float():
            return format(Decimal(repr(answer)), "f")
        case int():
            return str(answer)
        case str() if not _is_structured(answer):
            final = answer.rpartition("####")[2] if "####" in answer else _last_box(answer) or answer
            return final.strip() or None
    return None


def accepted_answers(answer: Any) -> list[str]:
    """The final answers that `answer` lists as alternatives."""
    match _unpacked(answer):
        case {"any_of": list(listed)} | {"target": list(listed)}:
            return list(filter(None, map(final_answer, listed)))
    return []


def with_final(answer: Any, final: str) -> Any:
    """`answer`, of the same type and with the same working, but ending otherwise."""
    if isinstance(_unpacked(answer), str):
        before, _, after = answer.rpartition(final_answer(answer) or answer)
        return before + final + after
    with suppress(ValueError, TypeError):
        return json.loads(final.lower()) if isinstance(answer, int | float) else {"any_of": [final]}
    return final


def wrong_answers(final: str | None) -> list[str]:
    """Two answers of the gold one's kind and, where they can be, of its length. Neither contains it."""
    if final is None:
        return list(_WORDS[:2])
    if opposite := _OPPOSITES.get(final.lower()):
        return [opposite.capitalize() if final[0].isupper() else opposite, _WORDS[0]]
    if re.fullmatch(r"\(?[A-Ja-j]\)?", final):
        letters = [letter for letter in "BCD" if letter not in final.upper()][:2]
        return [re.sub(r"\w", letter if final.isupper() else letter.lower(), final) for letter in letters]
    if re.search(r"[0-9]", final) and len(re.findall(r"(?<![\\\w])[^\W\d]{3,}", final)) < 3:
        return [_with_other_numbers(final, tables) for tables in (_OTHER_DIGITS, _OTHER_DIGITS[::-1])]
    return [word for word in _WORDS if final.lower() not in word][:2]


def _with_other_numbers(text: str, tables: Sequence[dict[int, int]]) -> str:
    """Neighbouring numbers change differently, or else `1:1` would become `2:2`, which is the same."""
    turns = cycle(tables)
    return re.sub(r"[0-9]+", lambda number: number[0].translate(next(turns)), text)


def _unpacked(answer: Any) -> Any:
    """Some data sets store a list of one answer, or an object, as JSON text. `[0, 1]` is an interval."""
    return parsed(answer) if isinstance(answer, str) and answer.startswith(('["', '{"')) else answer


def _is_structured(text: str) -> bool:
    if re.search(r"""(?m)^\s*(?:assert\b.*[(=]|def \w+\()|\A\[?\{'\w+':""", text):
        return True
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        return isinstance(value, dict) or (isinstance(value, list) and '"' in text)
    return False


def _last_box(text: str) -> str | None:
    _, found, rest = text.rpartition("\\boxed{")
    depth = 1
    for brace in re.finditer(r"\\.|[{}]", rest if found else ""):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return rest[: brace.start()]
    return None
