"""Reads from a completion's token ids what a framework's decoded text leaves out."""

import functools
from collections.abc import Container, Sequence
from typing import Any


def finish_reason(ids: Sequence[int], limit: int, stop_ids: Container[int]) -> str:
    return "length" if ids and len(ids) >= limit and ids[-1] not in stop_ids else "stop"


@functools.lru_cache(maxsize=8)
def special_ids(tokenizer: Any) -> frozenset[int]:
    """The tokens that `skip_special_tokens` removes."""
    added = getattr(tokenizer, "added_tokens_decoder", {})
    return frozenset(tokenizer.all_special_ids) | {index for index, token in added.items() if token.special}


def decode_with_marks(tokenizer: Any, ids: Sequence[int]) -> str | None:
    """The text with its special tokens, except the one that ends it. `None` if it has no others.

    Frameworks skip special tokens, and in some model families those are the marks of reasoning and tool calls.
    """
    special = special_ids(tokenizer)
    body = ids[:-1] if ids and ids[-1] in special else ids
    return None if special.isdisjoint(body) else str(tokenizer.decode(body, skip_special_tokens=False))
