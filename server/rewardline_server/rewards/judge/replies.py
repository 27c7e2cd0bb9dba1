"""Asks each question once, so that identical completions get one verdict from a noisy judge."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from rewardline_server.rewards.judge.chat import ChatReply

ENTRY_CHARS = 300
"""What an entry costs besides its text."""


class ReplyCache:
    """Shares calls in flight, and keeps their replies until the least recently used must go. No failure is kept."""

    def __init__(self, max_chars: int) -> None:
        self._free_chars = max_chars
        self._texts: OrderedDict[Hashable, str] = OrderedDict()
        self._calls: dict[Hashable, asyncio.Task[ChatReply]] = {}
        self._waiters: Counter[Hashable] = Counter()

    async def get(self, key: Hashable, ask: Callable[[], Coroutine[Any, Any, ChatReply]]) -> ChatReply:
        """Only the caller that starts a call gets its tokens, so that they count once."""
        if key in self._texts:
            self._texts.move_to_end(key)
            return ChatReply(self._texts[key], Counter())
        is_first = key not in self._calls
        if is_first:
            self._calls[key] = asyncio.create_task(ask())
        self._waiters[key] += 1
        try:
            reply = await asyncio.shield(self._calls[key])
        finally:
            self._waiters[key] -= 1
            if not self._waiters[key]:  # the call goes on for as long as anyone waits for it
                del self._waiters[key]
                self._calls.pop(key).cancel()
        self._keep(key, reply.text)
        return reply if is_first else ChatReply(reply.text, Counter())

    def _keep(self, key: Hashable, text: str) -> None:
        if key not in self._texts:
            self._texts[key] = text
            self._free_chars -= ENTRY_CHARS + len(text)
        while self._free_chars < 0:
            self._free_chars += ENTRY_CHARS + len(self._texts.popitem(last=False)[1])
