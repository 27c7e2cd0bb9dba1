"""Play one episode: sample a turn, let the environment answer it, and go on until one of them stops."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import anyio

from rewardline import Sample
from rewardline.completion.calls import ToolCall
from rewardline.completion.turns import read_turn
from rewardline.internal.plugins import describe
from rewardline.sample import Message, message_text
from rewardline_trainer.environment_config import EpisodeLimits, StepLimits
from rewardline_trainer.generation.interface import Completion, Request, Sampling
from rewardline_trainer.outage import Outage
from rewardline_trainer.rollout.environments.agent.environment import AgentEnvironment
from rewardline_trainer.rollout.environments.agent.recorder import Recorder
from rewardline_trainer.rollout.environments.interface import (
    Environment,
    EnvironmentFailure,
    Reply,
    Transcript,
    failure,
)
from rewardline_trainer.rollout.episode import Activity, Episode
from rewardline_trainer.rollout.prompts import Prompt, as_messages
from rewardline_trainer.rollout.template import (
    TEMPLATE_ERRORS,
    ChatTemplate,
    Rendered,
    call_id,
    listed_call,
    tool_message,
)

T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass
class Player:
    """Plays one episode. Token ids pass through untouched; text is only for the environment and the service."""

    prompt: Prompt
    number: int
    """The index that `Request.episode` gives it, which seeds its sampling."""
    sampling: Sampling
    episode: Episode
    template: ChatTemplate
    generate: Callable[[Request], Awaitable[Completion]]
    max_length: int
    activity: Activity | None = None
    failure: str | None = None
    """Why the episode can have no score."""
    _transcript: Transcript = field(default_factory=Transcript)
    _turn_rewards: list[float] = field(default_factory=list)
    _cache: Any = None

    async def play_one_turn(self) -> None:
        await self._take_turn(self.prompt.rendered, self.max_length, may_continue=False)

    async def play(
        self, environment: Environment | AgentEnvironment, limits: EpisodeLimits, seed: int
    ) -> None:
        self.activity = Activity()
        try:
            if isinstance(environment, AgentEnvironment):
                await self._record(environment, limits)
            else:
                assert isinstance(limits, StepLimits)
                await self._converse_and_close(environment, limits, seed)
        except EnvironmentFailure as error:
            self.failure, self.activity.outage = str(error), True

    def sample(self, group: str) -> Sample:
        """The episode as the service is to see it."""
        row, ids, transcript = self.prompt.sample, self.episode.sampled_ids, self._transcript
        is_text = self.activity is None and isinstance(row.prompt, str)
        return row.model_copy(
            update={
                "prompt": transcript.prompt or row.prompt,
                "completion": transcript.messages[0]["content"] if is_text else transcript.messages,
                "group": group,
                "finish_reason": transcript.finish_reason,
                "reasoning_opened": transcript.reasoning_opened,
                "num_tokens": len(ids),
                "token_ids": ids,
                "info": row.info
                | ({"tools": transcript.tools} if transcript.tools else {})
                | transcript.info,
            }
        )

    async def _record(self, agent: AgentEnvironment, limits: EpisodeLimits) -> None:
        assert self.activity is not None
        budget, system = limits.token_budget(self.sampling.max_tokens), self.prompt.source.system
        recorder = Recorder(
            self.template, self._sample_turn, limits, self.max_length, budget, system, self.activity
        )
        self._transcript = await agent.play(self.prompt, recorder, self.episode)

    async def _converse_and_close(self, environment: Environment, limits: StepLimits, seed: int) -> None:
        try:
            await self._converse(environment, limits, seed)
        finally:
            self._cache = None
            with anyio.CancelScope(shield=True):
                try:
                    await self._timed("close", environment.close(), limits.timeout)
                except EnvironmentFailure as error:  # the episode is complete, and keeps its score
                    logger.warning("%s", error)

    async def _converse(self, environment: Environment, limits: StepLimits, seed: int) -> None:
        assert self.activity is not None
        context = await self._reset(environment, limits, seed)
        limit = min(self.max_length, len(context.token_ids) + limits.token_budget(self.sampling.max_tokens))
        if len(context.token_ids) >= limit:
            raise EnvironmentFailure(f"the prompt has {len(context.token_ids)} tokens, and only {limit} fit")

        for turn in range(1, limits.max_turns + 1):
            text = await self._take_turn(context, limit, may_continue=turn < limits.max_turns)
            calls = self._take_calls(text) if self._transcript.tools else []
            if self._transcript.tools and not calls:
                break
            replies, done = await self._answer(calls or [text], environment, limits)
            if done:
                break
            if turn == limits.max_turns:
                self.activity.out_of_turns = True
                break
            context = self._between_turns(calls, replies)
            if len(self.episode.sequences[-1].token_ids) + len(context.token_ids) >= limit:
                self._transcript.finish_reason = "length"
                break
        self._add_reward(await self._timed("get_reward", environment.final_reward(), limits.timeout))

    async def _reset(self, environment: Environment, limits: StepLimits, seed: int) -> Rendered:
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
        self._transcript.prompt, self._transcript.tools = [*earlier, last], opening.tools
        try:
            return self.template.prompt(self._transcript.prompt, opening.tools or None)
        except TEMPLATE_ERRORS as error:
            raise EnvironmentFailure(f"the chat template cannot render the prompt: {error}") from None

    async def _sample_turn(
        self, prompt: list[int], limit: int, turn: int, may_continue: bool, cache: Any
    ) -> Completion:
        room = min(self.sampling.max_tokens, limit - len(prompt))
        return await self.generate(
            Request(prompt, room, self.sampling, self.number, turn, may_continue, cache)
        )

    async def _take_turn(self, context: Rendered, limit: int, may_continue: bool) -> str:
        sequence, transcript = self.episode.sequences[-1], self._transcript
        prompt, turn = sequence.token_ids + context.token_ids, len(sequence.turn_lengths)
        completion = await self._sample_turn(prompt, limit, turn, may_continue, self._cache)
        sequence.add_turn(context.token_ids, completion)
        self._cache = completion.cache
        text = self.template.decode_turn(context.opening, completion)
        transcript.finish_reason, transcript.reasoning_opened = (
            completion.finish_reason,
            bool(context.opening),
        )
        transcript.messages.append({"role": "assistant", "content": text})
        self._turn_rewards.append(0.0)
        return text

    def _take_calls(self, text: str) -> list[ToolCall]:
        """The turn's calls, which its message then holds as `tool_calls`. One that cannot be read stays text."""
        assert self.activity is not None
        if self._transcript.finish_reason == "length":
            return []
        turn = read_turn(text, self._transcript.tools)
        if turn.calls and not any(call.error for call in turn.calls):
            numbered = enumerate(turn.calls, start=self.activity.calls)
            listed = [listed_call(replace(call, id=call_id(number))) for number, call in numbered]
            self._transcript.messages[-1] |= {"content": turn.text, "tool_calls": listed}
        return turn.calls

    async def _answer(
        self, actions: list[ToolCall] | list[str], environment: Environment, limits: StepLimits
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
        self._transcript.messages += replies
        return replies, reply.done

    async def _step(self, action: ToolCall | str, environment: Environment, limits: StepLimits) -> Reply:
        if isinstance(action, str):
            return await self._timed("step", environment.step(action), limits.timeout)
        if action.error:
            return failure(f"the call cannot be read: {action.error}")
        late = failure(f"no result within {limits.timeout:g} s") if limits.on_timeout == "result" else None
        seconds = limits.tool_timeout(action.name)
        return await self._timed(f"tool {action.name!r:.100}", environment.step(action), seconds, late)

    def _between_turns(self, calls: list[ToolCall], replies: list[Message]) -> Rendered:
        names = [reply["name"] for reply in replies] if calls else []
        try:
            return self.template.between_turns(self.episode.sequences[-1].token_ids[-1], names, replies)
        except TEMPLATE_ERRORS as error:
            raise EnvironmentFailure(f"the chat template cannot render a reply: {error}") from None

    def _add_reward(self, reward: Any) -> None:
        if reward is None:
            return
        if isinstance(reward, str) or not hasattr(reward, "__float__") or not math.isfinite(reward):
            raise EnvironmentFailure(f"the environment's reward is {reward!r:.100}, not a finite number")
        self._turn_rewards[-1] += float(reward)
        self._transcript.info = {"turn_rewards": self._turn_rewards, "total_reward": sum(self._turn_rewards)}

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
