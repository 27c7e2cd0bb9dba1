"""Prompts: read, tokenised once, and dealt out by step."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError

from rewardline import DataError, Sample
from rewardline._files import Reader
from rewardline_trainer._config import DataConfig


@dataclass(frozen=True)
class Prompt:
    sample: Sample
    """The row, still without a completion."""
    token_ids: list[int]
    opening: str = ""
    """`<think>` where the chat template opens the reasoning, so that rewards see the whole turn."""


def read_prompts(reader: Reader, tokenizer: Any, config: DataConfig) -> tuple[list[Prompt], int]:
    """The file's prompts, and how many more were left out for their length."""
    prompts, too_long = [], 0
    for row in reader:
        if not row.sample.prompt:
            raise DataError(f"{row.where}: the prompt is empty")
        try:
            prompt = _tokenize(row.sample, tokenizer, config)
        except (TemplateError, TypeError, ValueError) as error:
            raise DataError(f"{row.where}: the chat template cannot render this prompt: {error}") from None
        if config.max_prompt_tokens and len(prompt.token_ids) > config.max_prompt_tokens:
            too_long += 1
        else:
            prompts.append(prompt)
    if not prompts:
        raise DataError(
            f"{reader.source} has no rows" + (" within data.max_prompt_tokens" if too_long else "")
        )
    return prompts, too_long


def deal(prompts: Sequence[Prompt], start: int, count: int, seed: int) -> list[Prompt]:
    """A slice of the endless stream of shuffled epochs. It keeps no state, so a resumed run sees the same."""
    places = (divmod(place, len(prompts)) for place in range(start, start + count))
    return [prompts[_order(len(prompts), seed, epoch)[offset]] for epoch, offset in places]


@lru_cache(maxsize=2)
def _order(size: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed}/{epoch}").sample(range(size), size)


def _tokenize(sample: Sample, tokenizer: Any, config: DataConfig) -> Prompt:
    messages = sample.prompt
    if isinstance(messages, str):
        if not (config.chat and tokenizer.chat_template):
            return Prompt(
                sample, tokenizer.encode(f"{config.system}\n\n{messages}" if config.system else messages)
            )
        messages = [{"role": "user", "content": messages}]
    assert messages
    if messages[-1]["role"] == "assistant":
        raise ValueError("it ends with an assistant turn, which would show the policy an answer")
    if config.system and messages[0]["role"] != "system":
        messages = [{"role": "system", "content": config.system}, *messages]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    # The template has written any start token already.
    token_ids = tokenizer.encode(text, add_special_tokens=False)
    return Prompt(sample, token_ids, "<think>" if text.rstrip().endswith("<think>") else "")
