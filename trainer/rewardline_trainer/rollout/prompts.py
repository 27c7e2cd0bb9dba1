"""Prompts: read and tokenised once."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rewardline import DataError, Sample
from rewardline.data.reader import Reader
from rewardline.sample import Message
from rewardline_trainer.config import DataSource, TrainConfig
from rewardline_trainer.rollout.template import TEMPLATE_ERRORS, ChatTemplate, Rendered


@dataclass(frozen=True)
class Prompt:
    sample: Sample
    """The row, still without a completion."""
    rendered: Rendered
    """The prompt's tokens, before an environment adds to them."""
    source: DataSource
    row: int
    """Its place among the source's rows, from 0."""
    record: dict[str, Any] = field(default_factory=dict)
    """The row as its file has it."""


def read_prompts(
    source: DataSource, template: ChatTemplate, config: TrainConfig, announce: Callable[[str], None]
) -> list[Prompt]:
    reader, prompts, too_long = Reader(source, need="prompt"), [], 0
    limit = config.data.max_prompt_tokens
    for number, row in enumerate(reader):
        if not row.sample.prompt and not source.environment:
            raise DataError(f"{row.where}: the prompt is empty")
        try:
            rendered = _render(row.sample, source, template, config.data.chat)
        except TEMPLATE_ERRORS as error:
            raise DataError(f"{row.where}: the chat template cannot render this prompt: {error}") from None
        if limit and len(rendered.token_ids) > limit:
            too_long += 1
        else:
            prompts.append(Prompt(row.sample, rendered, source, number, row.record))
    if not prompts:
        raise DataError(f"{source} has no rows" + (" within data.max_prompt_tokens" if too_long else ""))
    left_out = f"; {too_long} more are longer than data.max_prompt_tokens and left out" if too_long else ""
    announce(f"{source}: {len(prompts)} prompts{left_out}\n{reader.describe()}")
    return prompts


def as_messages(prompt: str | Sequence[Message] | None, system: str | None) -> list[Message]:
    if isinstance(prompt, str) or not prompt:
        prompt = [{"role": "user", "content": prompt or ""}]
    messages = list(prompt)
    if messages[-1].get("role") == "assistant":
        raise ValueError("it ends with an assistant turn, which would show the policy an answer")
    if system and messages[0].get("role") != "system":
        messages.insert(0, {"role": "system", "content": system})
    return messages


def _render(sample: Sample, source: DataSource, template: ChatTemplate, chat: bool) -> Rendered:
    prompt, tokenizer = sample.prompt, template.tokenizer
    if isinstance(prompt, str) and not (chat and tokenizer.chat_template):
        return Rendered(tokenizer.encode(f"{source.system}\n\n{prompt}" if source.system else prompt))
    return template.prompt(as_messages(prompt, source.system), _tools(sample))


def _tools(sample: Sample) -> list[dict[str, Any]] | None:
    """The schemas in a row's `tools` column, which Parquet and CSV files hold as JSON text."""
    tools = sample.info.get("tools")
    if isinstance(tools, str) and tools.lstrip().startswith("["):
        tools = json.loads(tools)
    if isinstance(tools, list) and tools and all(isinstance(tool, dict) for tool in tools):
        return tools
    return None
