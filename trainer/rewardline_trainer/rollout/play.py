"""Play one episode: sample a turn, let the environment answer it, and go on until one of them stops."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio

from rewardline import Sample
from rewardline.completion.calls import ToolCall
from rewardline.completion.turns import read_turn
from rewardline.internal.json_text import encode
from rewardline.internal.plugins import describe
from rewardline.sample import Message, message_text
from rewardline_trainer.environment_config import EpisodeLimits
from rewardline_trainer.generation.interface import Completion, Request, Sampling
from rewardline_trainer.outage import Outage
from rewardline_trainer.rollout.environments.interface import Environment, Reply, ToolSchema, failure
from rewardline_trainer.rollout.episode import Activity, Episode
from rewardline_trainer.rollout.prompts import Prompt, as_messages
from rewardline_trainer.rollout.template import TEMPLATE_ERRORS, ChatTemplate, Rendered, call_id, tool_message

T = TypeVar("T")
logger = logging.getLogger(__name__)


class EnvironmentFailure(Exception):
    """The environment is down, hangs or is broken, so the episode can have no score."""


@dataclass
class Player:
    """Plays one episode. Token ids pass through untouched; text is only for the environment and the service."""

    prompt: Prompt
    number: int
    """Its index among the episodes of its draw."""
    sampling: Sampling
    episode: Episode
    template: ChatTemplate
    generate: Callable[[Request], Awaitable[Completion]]
    max_length: int
    activity: Activity | None = None
    failure: str | None = None
    """Why the episode can have no score."""
    _shown_prompt: list[Message] | None = None
    _tools: list[ToolSchema] = field(default_factory=list)
    _messages: list[Message] = field(default_factory=list)
    _turn_rewards: list[float] = field(default_factory=list)
    _has_rewards: bool = False
    _finish_reason: str | None = None
    _cache: Any = None

    async def play_one_turn(self) -> None:
        await self._take_turn(self.prompt.rendered, self.max_length, may_continue=False)

    async def play(self, environment: Environment, limits: EpisodeLimits, seed: int) -> None:
        self.activity = Activity()
        try:
            await self._converse(environment, limits, seed)
        except EnvironmentFailure as error:
            self.failure, self.activity.outage = str(error), True
        finally:
            self._cache = None
            with anyio.CancelScope(shield=True):
                try:
                    await self._timed("close", environment.close(), limits.timeout)
                except EnvironmentFailure as error:  # the episode is complete, and keeps its score
                    logger.warning("%s", error)

    def sample(self, group: str) -> Sample:
        """The episode as the service is to see it."""
        row, ids = self.prompt.sample, self.episode.sampled_ids
        is_text = self.activity is None and isinstance(row.prompt, str)
        info = row.info | ({"tools": self._tools} if self._tools else {})
        if self._has_rewards:
            info |= {"turn_rewards": self._turn_rewards, "total_reward": sum(self._turn_rewards)}
        return row.model_copy(
            update={
                "prompt": self._shown_prompt or row.prompt,
                "completion": self._messages[0]["content"] if is_text else self._messages,
                "group": group,
                "finish_reason": self._finish_reason,
                "num_tokens": len(ids),
                "token_ids": ids,
                "info": info,
            }
        )

    async def _converse(self, environment: Environment, limits: EpisodeLimits, seed: int) -> None:
        assert self.activity is not None
        context = await self._reset(environment, limits, seed)
        limit = min(self.max_length, len(context.token_ids) + limits.token_budget(self.sampling.max_tokens))
        if len(context.token_ids) >= limit:
            raise EnvironmentFailure(f"the prompt has {len(context.token_ids)} tokens, and only {limit} fit")

        for turn in range(1, limits.max_turns + 1):
            text = await self._take_turn(context, limit, may_continue=turn < limits.max_turns)
            calls = self._take_calls(text) if self._tools else []
            if self._tools and not calls:
                break
            replies, done = await self._answer(calls or [text], environment, limits)
            if done:
                break
            if turn == limits.max_turns:
                self.activity.out_of_turns = True
                break
            context = self._between_turns(calls, replies)
            if len(self.episode.token_ids) + len(context.token_ids) >= limit:
                self._finish_reason = "length"
                break
        self._add_reward(await self._timed("get_reward", environment.final_reward(), limits.timeout))

    async def _reset(self, environment: Environment, limits: EpisodeLimits, seed: int) -> Rendered:
        sample = self.prompt.sample
        row = {**self.prompt.record, **sample.info, "prompt": sample.prompt, "answer": sample.answer}
        try:
            await environment.wait_for_capacity()
        except Exception as error:
            raise EnvironmentFailure(f"the environment cannot be reached: {_cause(error)}") from error
        opening = await self._timed("reset", environment.reset(deepcopy(row), seed), limits.timeout)
        *earlier, last = as_messages(sample.prompt, self.prompt.source.system)
        if opening.text:
            last = last | {"content": (message_text(last) + opening.text).lstrip("\n")}
        self._shown_prompt, self._tools = [*earlier, last], opening.tools
        try:
            return self.template.prompt(self._shown_prompt, opening.tools or None)
        except TEMPLATE_ERRORS as error:
            raise EnvironmentFailure(f"the chat template cannot render the prompt: {error}") from None

    async def _take_turn(self, context: Rendered, limit: int, may_continue: bool) -> str:
        prompt, turn = self.episode.token_ids + context.token_ids, len(self.episode.turn_lengths)
        room = min(self.sampling.max_tokens, limit - len(prompt))
        completion = await self.generate(
            Request(prompt, room, self.sampling, self.number, turn, may_continue, self._cache)
        )
        self.episode.add_turn(context.token_ids, completion)
        self._cache, self._finish_reason = completion.cache, completion.finish_reason
        ids = completion.token_ids[:-1] if completion.finish_reason == "stop" else completion.token_ids
        # Special tokens stay: a model's `</think>` may be one.
        text: str = context.opening + self.template.tokenizer.decode(ids)
        self._messages.append({"role": "assistant", "content": text})
        self._turn_rewards.append(0.0)
        return text

    def _take_calls(self, text: str) -> list[ToolCall]:
        """The turn's calls, which its message then holds as `tool_calls`. One that cannot be read stays text."""
        assert self.activity is not None
        if self._finish_reason == "length":
            return []
        turn = read_turn(text, self._tools)
        if turn.calls and not any(call.error for call in turn.calls):
            listed = [
                {
                    "id": call_id(number),
                    "type": "function",
                    "function": {"name": call.name, "arguments": encode(call.arguments).decode()},
                }
                for number, call in enumerate(turn.calls, start=self.activity.calls)
            ]
            self._messages[-1] |= {"content": turn.text, "tool_calls": listed}
        return turn.calls

    async def _answer(
        self, actions: list[ToolCall] | list[str], environment: Environment, limits: EpisodeLimits
    ) -> tuple[list[Message], bool]:
        """The messages that answer a turn, and whether the environment has ended the episode."""
        assert self.activity is not None
        replies: list[Message] = []
        for action in actions:
            reply = await self._step(action, environment, limits)
            self._add_reward(reply.reward)
            self.activity.failed_calls += reply.failed
            text = self.template.as_plain_text(reply.text, limits.max_result_tokens)
            if isinstance(action, ToolCall):
                replies.append(tool_message(call_id(self.activity.calls), action.name or "unknown", text))
                self.activity.calls += 1
            elif text or not reply.done:
                replies.append({"role": "user", "content": text})
            if reply.done:
                break
        self._messages += replies
        return replies, reply.done

    async def _step(self, action: ToolCall | str, environment: Environment, limits: EpisodeLimits) -> Reply:
        if isinstance(action, str):
            return await self._timed("step", environment.step(action), limits.timeout)
        if action.error:
            return failure(f"the call cannot be read: {action.error}")
        late = failure(f"no result within {limits.timeout:g} s") if limits.on_timeout == "result" else None
        seconds = limits.tool_timeout(action.name)
        return await self._timed(f"tool {action.name!r:.100}", environment.step(action), seconds, late)

    def _between_turns(self, calls: list[ToolCall], replies: list[Message]) -> Rendered:
        # The stand-in for the turn has the first id, and some templates look a result's call up by it.
        names = [reply["name"] for reply in replies] if calls else []
        shown = [reply | {"tool_call_id": call_id(0)} for reply in replies] if calls else replies
        try:
            return self.template.between_turns(self.episode.token_ids[-1], names, shown)
        except TEMPLATE_ERRORS as error:
            raise EnvironmentFailure(f"the chat template cannot render a reply: {error}") from None

    def _add_reward(self, reward: Any) -> None:
        if reward is None:
            return
        if isinstance(reward, str) or not hasattr(reward, "__float__") or not math.isfinite(reward):
            raise EnvironmentFailure(f"the environment's reward is {reward!r:.100}, not a finite number")
        self._turn_rewards[-1] += float(reward)
        self._has_rewards = True

    async def _timed(self, what: str, call: Awaitable[T], seconds: float | None, late: T | None = None) -> T:
        """Wait for the environment. If time runs out, return `late`, or fail if there is none."""
        assert self.activity is not None
        started = time.perf_counter()
        try:
            async with asyncio.timeout(seconds) as clock:
                return await call
        except Exception as error:
            if not clock.expired():
                raise EnvironmentFailure(f"the environment's {what} failed: {_cause(error)}") from error
            if late is None:
                raise EnvironmentFailure(
                    f"the environment's {what} took more than {seconds:g} s (environment.timeout)"
                ) from None
            return late
        finally:
            self.activity.seconds += time.perf_counter() - started


def _cause(error: Exception) -> str:
    """A bug is described with the user's line. A lost connection is not: that line would be a library's."""
    if isinstance(error, Outage):
        return str(error)
    return repr(error) if isinstance(error, OSError) else describe(error)
