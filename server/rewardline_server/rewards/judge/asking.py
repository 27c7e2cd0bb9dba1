"""Puts questions about transcripts to the judge, and cuts the transcripts until they fit."""

import asyncio
import hashlib
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from rewardline.completion.channels import channels_as_tags
from rewardline.completion.marks import without_end_tokens
from rewardline.completion.reasoning import DEFAULT_REASONING, split_reasoning
from rewardline_server.remote.http_client import RemoteError
from rewardline_server.remote.usage import current_judge_calls
from rewardline_server.rewards.judge.chat import Chat, ChatReply, TooLong
from rewardline_server.rewards.judge.questions import Answer, Question
from rewardline_server.rewards.judge.replies import ReplyCache
from rewardline_server.rewards.judge.transcript import Transcript

FEWEST_CHARS = 1000
REPLY_CHARS = 2000
"""How much of a reply's end a component's details keep."""

_replies = ReplyCache(max_chars=64 << 20)


class JudgedSample(NamedTuple):
    """One sample, as it is put to the judge."""

    task: str
    """All that stands before the completion."""
    transcript: Transcript


@dataclass(frozen=True)
class Ruling(Generic[Answer]):
    answer: Answer
    reply: str
    tokens: Counter[str]
    cuts: list[dict[str, Any] | None]
    """What was left out of each transcript."""


@dataclass(frozen=True)
class Asker:
    chat: Chat
    extra_body: dict[str, Any]
    structured: bool
    max_tokens: int
    max_chars: int
    seconds: float

    async def __call__(
        self, about: Callable[[list[str]], Question[Answer]], transcripts: Sequence[Transcript]
    ) -> Ruling[Answer]:
        """`about` makes the question from the transcripts' texts."""
        max_chars = self.max_chars
        while True:
            excerpts = [each.excerpt(max_chars) for each in transcripts]
            texts = [each.text for each in excerpts]
            question = about(texts)
            try:
                reply, tokens = await self._reply_to(question)
            except TooLong:  # as an error, it would let a policy escape a low score by writing more
                max_chars = min(max_chars, max(map(len, texts))) // 2
                if max_chars < FEWEST_CHARS:
                    raise
            else:
                answer = question.read(_after_reasoning(reply))
                return Ruling(answer, reply, tokens, [each.cut for each in excerpts])

    async def _reply_to(self, question: Question[Answer]) -> ChatReply:
        fields = self.extra_body | question.body(self.structured)

        async def ask() -> ChatReply:
            reply = await self.chat.complete(fields, self.max_tokens, self.seconds)
            question.read(_after_reasoning(reply.text))  # a reply with no verdict must not be cached
            return reply

        if not current_judge_calls().use_cache:
            return await ask()
        request = json.dumps([fields, self.max_tokens, self.seconds])
        return await _replies.get((self.chat, hashlib.sha256(request.encode()).digest()), ask)


def _after_reasoning(reply: str) -> str:
    """The reply's final text. Calls and results stay in it, since a judge may quote them."""
    reply = without_end_tokens(reply)
    return split_reasoning(channels_as_tags(reply) or reply, DEFAULT_REASONING, opened=False).final.strip()


async def ask_all(asked: Iterable[Awaitable[Ruling[Answer]]]) -> list[Ruling[Answer] | RemoteError]:
    async def outcome(ruling: Awaitable[Ruling[Answer]]) -> Ruling[Answer] | RemoteError:
        try:
            return await ruling
        except RemoteError as error:
            return error

    return await asyncio.gather(*map(outcome, asked))


def total_tokens(rulings: Iterable[Ruling[Any]]) -> Counter[str]:
    return sum((ruling.tokens for ruling in rulings), Counter())


def cut_details(cuts: Iterable[dict[str, Any] | None]) -> dict[str, Any]:
    """The deepest of the cuts that one transcript had, if it had any."""
    deepest = min(filter(None, cuts), key=lambda cut: cut["max_chars"], default=None)
    return {"cut": deepest} if deepest else {}
