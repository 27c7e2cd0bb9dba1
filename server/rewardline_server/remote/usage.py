"""Per-request state of calls to judges: whether they may be cached, and what they cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class JudgeCalls:
    """Counts the calls that a judge answered. A reply from the cache counts nothing."""

    use_cache: bool = True
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0


_current: ContextVar[JudgeCalls] = ContextVar("judge_calls")


@contextmanager
def count_judge_calls(use_cache: bool) -> Iterator[JudgeCalls]:
    """Count the calls made inside the block, and in the tasks that it starts."""
    token = _current.set(counted := JudgeCalls(use_cache))
    try:
        yield counted
    finally:
        _current.reset(token)


def current_judge_calls() -> JudgeCalls:
    return _current.get(JudgeCalls())
