"""What several rewards read from a sample: its gold answers, and the answer that it gives."""

import math
from decimal import Decimal
from typing import Any

from rewardline import InvalidTask, Sample
from rewardline._schema import message_text

SHOWN = 200


def gold_answers(answer: Any) -> list[str]:
    """Every accepted answer, as text."""
    if isinstance(answer, dict) and answer.keys() == {"any_of"}:
        if not (isinstance(answer["any_of"], list) and answer["any_of"]):
            raise InvalidTask("`any_of` must be a list of one or more answers")
        return [_as_text(each) for each in answer["any_of"]]
    return [_as_text(answer)]


def answer_blocks(text: str) -> list[str] | None:
    """The contents of each `<answer>` block, or `None` if one is left open."""
    blocks = [block.partition("</answer>") for block in text.split("<answer>")[1:]]
    if blocks and not blocks[-1][1]:
        return None
    return [content.strip() for content, closed, _ in blocks if closed]


def given_answer(sample: Sample) -> str:
    """The `<answer>` block if there is one, else all that follows the reasoning. Rival blocks give nothing."""
    blocks = answer_blocks(text := sample.final_text)
    if blocks is None or len(set(blocks)) > 1:
        return ""
    return blocks[0] if blocks else text.strip()


def prompt_text(sample: Sample) -> str:
    """The text prompt, or the user's turns."""
    if isinstance(sample.prompt, list):
        return "\n".join(message_text(message) for message in sample.prompt if message["role"] == "user")
    return sample.prompt or ""


def shorten(text: str) -> str:
    return text if len(text) <= SHOWN else f"{text[:SHOWN]}…"


def _as_text(answer: Any) -> str:
    match answer:
        case None:
            raise InvalidTask("the sample has no answer")
        case str() if answer.strip():
            return answer.strip()
        case str():
            raise InvalidTask("the answer is empty")
        case int():
            return str(answer)
        case float() if math.isfinite(answer):
            return format(Decimal(repr(answer)), "f")
        case list():
            raise InvalidTask('a list as the answer is ambiguous: write it as text, or as {"any_of": [...]}')
    raise InvalidTask('the answer must be text, a finite number or {"any_of": [...]}')
