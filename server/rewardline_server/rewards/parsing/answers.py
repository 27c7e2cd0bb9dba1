"""What several rewards read from a sample: its gold answers, its question and its length."""

import json
import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from rewardline import InvalidTask, Sample
from rewardline.completion.text_calls import take_calls
from rewardline.completion.turns import Turn
from rewardline.sample import prompt_turns

SHOWN = 200
_INVISIBLE_CATEGORIES = ("Cc", "Cf", "Mn", "Me", "Zs", "Zl", "Zp")
_BLANK_GLYPHS = "\u115f\u1160\u3164\uffa0\u2800"  # Hangul's fillers, and Braille without dots
_RETRIEVAL_KEYS = {"target", "golden_answers"}  # Search-R1's and FlashRAG's
_ACCEPTED_KEYS = {"any_of", *_RETRIEVAL_KEYS}
_ENCODED_ANSWER = re.compile(r'\s*[\[{]\s*"')


def gold_phrases(answer: Any) -> list[str]:
    """Every accepted answer, with the usual words for a boolean."""
    if isinstance(answer, bool):
        return ["True", "true", "Yes", "yes"] if answer else ["False", "false", "No", "no"]
    return gold_answers(answer)


def gold_answers(answer: Any) -> list[str]:
    """Every accepted answer, as text. A form whose meaning is in doubt makes the task invalid."""
    answer = _decoded(answer)
    if isinstance(answer, list) and len(answer) == 1:
        return [_as_text(answer[0])]
    if not (isinstance(answer, dict) and answer.keys() & _ACCEPTED_KEYS):
        return [_as_text(answer)]
    key = min(answer.keys() & _ACCEPTED_KEYS)
    if others := answer.keys() - {key}:
        raise InvalidTask(f"the answer has a key that is not understood: {shorten(min(others))!r}")
    accepted = [answer[key]] if key != "any_of" and isinstance(answer[key], str) else answer[key]
    if not (isinstance(accepted, list) and accepted):
        raise InvalidTask(f"`{key}` must be a list of one or more answers")
    return [_as_text(each) for each in accepted]


def is_retrieval_answer(answer: Any) -> bool:
    """Whether the answer is in Search-R1's or FlashRAG's layout, whose scorers normalise as SQuAD's does."""
    answer = _decoded(answer)
    return isinstance(answer, dict) and bool(answer.keys() & _RETRIEVAL_KEYS)


def _decoded(answer: Any) -> Any:
    """Undoes the JSON text in which data sets store accepted answers. `[0, 1]` is an interval, and stays."""
    if not (isinstance(answer, str) and _ENCODED_ANSWER.match(answer)):
        return answer
    try:
        decoded = json.loads(answer)
    except (ValueError, RecursionError):
        return answer
    return decoded if isinstance(decoded, list) or decoded.keys() & _ACCEPTED_KEYS else answer


def structured_answer(answer: Any) -> Any:
    """An answer that is an object or a list, which data sets often store as JSON text."""
    if answer is None:
        raise InvalidTask("the sample has no answer")
    try:
        return json.loads(answer) if isinstance(answer, str) else answer
    except (ValueError, RecursionError):
        raise InvalidTask("the answer is text, but not JSON") from None


def token_count(sample: Sample) -> int:
    if sample.num_tokens is not None:
        return sample.num_tokens
    if sample.token_ids is None:
        raise InvalidTask("the sample has neither num_tokens nor token_ids")
    return len(sample.token_ids)


def question_text(sample: Sample) -> str:
    """The text prompt, or the user's turns."""
    if isinstance(sample.prompt, list):
        return "\n".join(turn.text for turn in prompt_turns(sample) if turn.role == "user")
    return sample.prompt or ""


def text_with_calls(turn: Turn) -> str:
    """The turn's text, then its calls in one syntax, whichever they came in."""
    if not turn.calls:
        return turn.text
    _, still_in_text = take_calls(turn.final_text, {})
    calls = turn.calls[: len(turn.calls) - len(still_in_text)]
    return turn.text + "".join(f"\n<tool_call>\n{call}\n</tool_call>" for call in calls)


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing."""
    return all(unicodedata.category(each) in _INVISIBLE_CATEGORIES or each in _BLANK_GLYPHS for each in text)


def shorten(text: str) -> str:
    """For a reason or a detail. JSON that a policy wrote can spell a lone surrogate, which cannot be sent on."""
    shown = text[:SHOWN].encode(errors="replace").decode()
    return shown if len(text) <= SHOWN else f"{shown}…"


def _as_text(answer: Any) -> str:
    match answer:
        case None:
            raise InvalidTask("the sample has no answer")
        case str() if answer.strip():
            return answer.strip()
        case str():
            raise InvalidTask("the answer is empty")
        case bool():
            return str(answer)
        case int():
            return str(Decimal(answer))  # str() refuses more than 4,300 digits
        case float() if math.isfinite(answer):
            return format(Decimal(repr(answer)), "f")
        case list():
            raise InvalidTask(
                'a list as the answer is ambiguous: write {"any_of": [...]} with each accepted answer as text'
            )
    raise InvalidTask('the answer must be text, a finite number or {"any_of": [...]}')
