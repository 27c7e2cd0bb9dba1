"""Finds out whether a chat template opens the reasoning, so that the policy starts inside it."""

from collections.abc import Sequence
from typing import Any

from rewardline.completion.reasoning import DEFAULT_REASONING, Reasoning

_PROBE = ({"role": "user", "content": "Hello."},)


def opened_mark(rendered: str, reasoning: Reasoning = DEFAULT_REASONING) -> str:
    """The mark, such as `<think>`, that a rendered prompt leaves open at its end; or "" if there is none."""
    rendered = rendered.rstrip()
    if not rendered.endswith(reasoning.openers):
        return ""
    return next(opener for opener in reasoning.openers if rendered.endswith(opener))


def template_opens_reasoning(
    tokenizer: Any, messages: Sequence[Any] = _PROBE, /, **variables: Any
) -> bool | None:
    """The value for `Sample.reasoning_opened`, from a Hugging Face tokenizer or processor.

    `variables` are those that generation uses, such as `enable_thinking`. Pass the real `messages` where they
    can switch reasoning on or off. The result is `None` if there is no template, or it cannot be rendered.
    """
    variables = {"add_generation_prompt": True} | variables | {"tokenize": False}
    try:
        rendered = tokenizer.apply_chat_template(list(messages), **variables)
    except Exception:  # a template is arbitrary code, and "unknown" is the safe answer
        return None
    return bool(opened_mark(rendered))
