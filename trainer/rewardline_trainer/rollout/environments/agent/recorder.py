"""Answers one episode's calls to the policy, and keeps the tokens that were sampled."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from rewardline.internal.json_text import encode
from rewardline.sample import Message
from rewardline_trainer.environment_config import EpisodeLimits
from rewardline_trainer.generation.interface import Completion
from rewardline_trainer.rollout.environments.agent.apis.interface import (
    ApiError,
    ContextTooLong,
    ModelReply,
    ModelRequest,
    assistant_message,
)
from rewardline_trainer.rollout.environments.agent.calls import Call, Content
from rewardline_trainer.rollout.environments.agent.reply import cut_at_stop, read_parts
from rewardline_trainer.rollout.episode import Activity
from rewardline_trainer.rollout.template import (
    MAX_TOKEN_CHARACTERS,
    TEMPLATE_ERRORS,
    ChatTemplate,
    Rendered,
    call_id,
    listed_call,
)

SampleTurn = Callable[[list[int], int, int, bool, Any], Awaitable[Completion]]
"""Takes the prompt, the most tokens in all, the turn's number, whether another may follow, and a cache."""


@dataclass
class Recorder:
    template: ChatTemplate
    sample_turn: SampleTurn
    limits: EpisodeLimits
    max_length: int
    """The most tokens in a sequence. The first call lowers it to its own prompt and `token_budget`."""
    token_budget: int
    system: str | None
    """The data source's system prompt, for a request that has none."""
    activity: Activity
    calls: list[Call] = field(default_factory=list)
    """The calls that were answered, in the order in which they ended."""
    stored: dict[str, list[Message]] = field(default_factory=dict)
    """The conversation that each reply ended, by the reply's id."""
    out_of_tokens: bool = False
    """The latest request was too long."""
    fatal: asyncio.Future[Exception] = field(default_factory=asyncio.Future)
    """Set by a fault that must stop the run, such as the generator's."""
    before_sampling: Callable[[], Awaitable[None]] | None = None
    """Awaited before each turn is sampled."""
    _started: int = 0
    _sampling: set[asyncio.Task[ModelReply]] = field(default_factory=set)
    _idle_since: float = field(default_factory=time.monotonic)
    _is_closed: bool = False

    @property
    def idle_seconds(self) -> float:
        """How long the agent has gone without waiting for the policy."""
        return 0.0 if self._sampling else time.monotonic() - self._idle_since

    def start(self, request: ModelRequest) -> asyncio.Task[ModelReply]:
        """Start to sample a reply. Raises `ApiError`."""
        if self._is_closed:
            raise ApiError("the episode has ended", 401, "invalid_api_key")
        if self._started == self.limits.max_turns:
            self.activity.out_of_turns = True
            raise ApiError(f"the episode has made its {self._started} calls (environment.max_turns)")
        if request.tools:
            try:
                self.template.check_for_episodes(with_tools=True)
            except Exception as error:
                raise self._stop_the_run(error) from None
        messages = self._with_system(request)
        contents = [Content.of(message) for message in messages]
        parent, rendered = self._render(request, messages, contents)

        self.out_of_tokens = len(rendered.token_ids) >= self.max_length
        if self.out_of_tokens:
            raise ContextTooLong(len(rendered.token_ids), self.max_length - 1)
        if self._started == 0:
            self.max_length = min(self.max_length, len(rendered.token_ids) + self.token_budget)
        self.activity.seconds += self.idle_seconds
        task = asyncio.create_task(self._answer(request, messages, contents, parent, rendered, self._started))
        self._started += 1
        self._sampling.add(task)
        task.add_done_callback(self._end_sampling)
        return task

    async def finish(self) -> None:
        """Take no more calls, and wait for those under way: a client's time-out must not hide a long reply."""
        self._is_closed = True
        self.activity.seconds += self.idle_seconds
        await asyncio.gather(*self._sampling, return_exceptions=True)

    def close(self) -> None:
        """Cancel any calls under way, and free the generator's caches."""
        self._is_closed = True
        for task in self._sampling:
            task.cancel()
        for call in self.calls:
            call.completion.cache = None

    def _with_system(self, request: ModelRequest) -> list[Message]:
        has_own = request.messages[0]["role"] == "system"
        system = request.instructions or (None if has_own else self.system)
        return [{"role": "system", "content": system}, *request.messages] if system else request.messages

    def _render(
        self, request: ModelRequest, messages: list[Message], contents: list[Content]
    ) -> tuple[Call | None, Rendered]:
        """The call that the request extends, if any, and the whole prompt. Only what is new is tokenised."""
        size = sum(len(content.text) for content in contents)
        if size > MAX_TOKEN_CHARACTERS * self.max_length:  # too long to be worth tokenising
            self.out_of_tokens = True
            raise ContextTooLong(size // 4, self.max_length - 1)
        extended = [call for call in self.calls if call.is_extended_by(contents, request.tools)]
        if extended:
            parent = max(reversed(extended), key=lambda call: len(call.messages))
            added = self._shown(messages[len(parent.messages) + 1 :], request)
            if between := self._after(parent, added):
                token_ids = parent.prompt.token_ids + parent.completion.token_ids + between.token_ids
                return parent, Rendered(token_ids, between.opening)
        try:
            return None, self.template.prompt(self._shown(messages, request), request.tools or None)
        except TEMPLATE_ERRORS as error:
            raise ApiError(f"the chat template cannot render these messages: {error}") from None

    def _after(self, parent: Call, added: list[Message]) -> Rendered | None:
        """The tokens that show these messages after a call's reply, if the template can put them there."""
        names = [call.name for call in parent.reply.calls]
        try:
            between = self.template.between_turns(parent.completion.token_ids[-1], names, added)
        except TEMPLATE_ERRORS:
            return None
        # Some templates move every system message to the top.
        systems = [message["content"].strip() for message in added if message["role"] == "system"]
        shown = self.template.tokenizer.decode(between.token_ids) if systems else ""
        return between if all(text in shown for text in systems) else None

    def _shown(self, messages: list[Message], request: ModelRequest) -> list[Message]:
        """The messages as the policy is shown them. A special token in another's words could forge a turn."""
        if demands := _demands(request):
            if messages and messages[-1]["role"] == "user":
                *messages, last = messages
                demands = f"{last['content']}\n\n{demands}"
            messages = [*messages, {"role": "user", "content": demands}]
        plain = self.template.split_special_tokens
        return [m if m["role"] == "assistant" else m | {"content": plain(m["content"])} for m in messages]

    async def _answer(
        self,
        request: ModelRequest,
        messages: list[Message],
        contents: list[Content],
        parent: Call | None,
        prompt: Rendered,
        turn: int,
    ) -> ModelReply:
        if self.before_sampling:
            await self.before_sampling()
        cache = None
        if parent:  # a cache serves one continuation
            cache, parent.completion.cache = parent.completion.cache, None
        may_continue = turn + 1 < self.limits.max_turns
        try:
            sampled = await self.sample_turn(prompt.token_ids, self.max_length, turn, may_continue, cache)
        except Exception as error:
            raise self._stop_the_run(error) from None
        decode = partial(self.template.decode_turn, prompt.opening)
        completion, written, stop = cut_at_stop(sampled, request.stop, decode)
        cut_off = completion.finish_reason == "length" and stop is None
        parts = read_parts(written, [] if cut_off or request.tool_choice == "none" else request.tools)
        calls = [
            replace(call, id=call_id(number)) for number, call in enumerate(parts.calls, self.activity.calls)
        ]
        self.activity.calls += len(calls) + parts.malformed_calls
        self.activity.failed_calls += parts.malformed_calls

        sizes = len(prompt.token_ids), len(completion.token_ids)
        reply = ModelReply(secrets.token_hex(12), parts.text, parts.reasoning, *sizes, calls, cut_off, stop)
        scored: Message = {"role": "assistant", "content": parts.written}
        if calls:
            scored["tool_calls"] = list(map(listed_call, calls))
        self.calls.append(Call(messages, contents, request.tools, parent, prompt, completion, scored, reply))
        self.stored[reply.id] = [*request.messages, assistant_message(reply.text, reply.reasoning, calls)]
        return reply

    def _end_sampling(self, task: asyncio.Task[ModelReply]) -> None:
        self._sampling.discard(task)
        self._idle_since = time.monotonic()

    def _stop_the_run(self, error: Exception) -> ApiError:
        if not self.fatal.done():
            self.fatal.set_result(error)
        return ApiError(f"the run has failed: {error}", 500)


def _demands(request: ModelRequest) -> str:
    """Put `tool_choice` and the schema into words. Constraining the sampling would bias the loss's ratio."""
    demands = []
    if request.required_tool:
        demands.append(f"Call {request.required_tool}.")
    elif request.tools and request.tool_choice != "auto":
        demands.append("Call a tool." if request.tool_choice == "required" else "Do not call a tool.")
    if request.json_schema:
        demands.append(f"Answer with only JSON, in this schema: {encode(request.json_schema).decode()}")
    elif request.json_schema is not None:
        demands.append("Answer with only JSON.")
    return " ".join(demands)
