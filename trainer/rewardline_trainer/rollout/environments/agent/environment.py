"""Run an agent for one episode, and decide how the episode ended."""

import asyncio
import logging
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal

from rewardline import ConfigError
from rewardline.internal.plugins import Plugin
from rewardline.internal.validation import within
from rewardline.sample import Message, message_text
from rewardline_trainer.environment_config import AgentConfig
from rewardline_trainer.outage import Outage
from rewardline_trainer.rollout.environments.agent.calls import (
    Call,
    conversation,
    final_call,
    split_into_sequences,
)
from rewardline_trainer.rollout.environments.agent.programs import Command, Crash, Function, background_loop
from rewardline_trainer.rollout.environments.agent.proxy import Proxy
from rewardline_trainer.rollout.environments.agent.recorder import Recorder
from rewardline_trainer.rollout.environments.agent.row import row_without_answer
from rewardline_trainer.rollout.environments.agent.start_barrier import StartBarrier
from rewardline_trainer.rollout.environments.interface import EnvironmentFailure, Transcript
from rewardline_trainer.rollout.episode import Episode
from rewardline_trainer.rollout.prompts import Prompt, as_messages

SECRETS = ("REWARDLINE_API_KEY", "VLLM_API_KEY")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Outcome:
    text: str = ""
    reward: float | None = None
    crash: str | None = None


class AgentEnvironment:
    """Serves all of a run's episodes with one agent."""

    def __init__(self, config: AgentConfig, portal: BlockingPortal, stack: ExitStack) -> None:
        self._config, self._program = config, _load(config, stack)
        self._proxy, self._barrier = Proxy(), StartBarrier()
        stack.enter_context(portal.wrap_async_context_manager(self._proxy.serving()))
        self._variables = stack.enter_context(ExitStack())
        self._has_started = False
        self._warnings: set[str] = set()

    async def play(self, prompt: Prompt, recorder: Recorder, episode: Episode) -> Transcript:
        """Fills in `episode`. Raises `EnvironmentFailure` if it can have no score."""
        if not self._has_started:  # not sooner, as the trainer's own clients read their keys at the start
            self._variables.enter_context(_agent_variables())
            self._has_started = True
        try:
            with self._proxy.session(recorder) as key, self._barrier.member() as wait_for_others:
                recorder.before_sampling = wait_for_others
                outcome = await self._run(key, row_without_answer(prompt), recorder)
            await recorder.finish()
        finally:
            recorder.close()
        if recorder.fatal.done():
            raise recorder.fatal.result()
        if not recorder.calls:
            cause = f"failed before the policy had spoken: {outcome.crash}" if outcome.crash else None
            raise EnvironmentFailure(f"the agent {cause or 'made no call to the policy at its base URL'}")

        final = final_call(recorder.calls, outcome.text)
        sequences = split_into_sequences(recorder.calls, final)
        episode.sequences = [sequence for _, sequence in sequences]
        episode.other_sequences = [
            dict(zip(("prompt", "completion"), conversation(last, recorder.calls), strict=True))
            for last, _ in sequences[:-1]
        ]
        shown, messages = conversation(final, recorder.calls)
        return Transcript(
            prompt=_with_task(shown, prompt, recorder.calls[0]),
            messages=messages,
            tools=final.tools,
            finish_reason="length" if final.reply.cut_off or recorder.out_of_tokens else "stop",
            reasoning_opened=bool(final.prompt.opening),
            info=self._info(outcome, prompt, recorder),
        )

    async def _run(self, key: str, row: dict[str, Any], recorder: Recorder) -> _Outcome:
        running = asyncio.create_task(self._program.run(self._proxy.base_url, key, row))
        ends: list[asyncio.Future[Any]] = [running, recorder.fatal]
        try:
            while not any(end.done() for end in ends):
                if (left := self._config.timeout - recorder.idle_seconds) <= 0:
                    return _Outcome(crash=f"no call for {self._config.timeout:g} s (environment.timeout)")
                await asyncio.wait(ends, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.gather(running, return_exceptions=True)
        if recorder.fatal.done():
            raise recorder.fatal.result()
        try:
            return _outcome_of(running.result())
        except Outage as error:
            raise EnvironmentFailure(f"the agent reported an outage: {error}") from None
        except (Crash, OSError) as error:
            return _Outcome(crash=str(error))

    def _info(self, outcome: _Outcome, prompt: Prompt, recorder: Recorder) -> dict[str, Any]:
        """There is always a reward. Without one the score would be `null`, and a crash an escape from a low one."""
        default = self._config.default_reward
        info: dict[str, Any] = {"total_reward": default if outcome.reward is None else outcome.reward}
        if outcome.crash:
            info["agent_error"] = outcome.crash
            if not recorder.activity.out_of_turns:
                recorder.activity.crashed = True
                self._warn_once("crash", f"an agent crashed, and was scored as it stood: {outcome.crash}")
        elif outcome.reward is None and prompt.source.rewards == ["environment"]:
            self._warn_once("reward", f"the agent returned no number, so its reward is {default:g}")
        return info

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warnings:
            self._warnings.add(topic)
            logger.warning("%s", message)


def _load(config: AgentConfig, stack: ExitStack) -> Function | Command:
    if config.command:
        if not shutil.which(config.command[0]):
            raise ConfigError(f"no program is named {config.command[0]!r}", "environment.command")
        return Command(config.command)
    with within("environment.run"), _agent_variables():
        function = Plugin.parse(str(config.run)).load_target()
    return Function(function, stack.enter_context(background_loop()))


@contextmanager
def _agent_variables() -> Iterator[None]:
    """Hide the trainer's keys, and keep calls to the policy away from any HTTP proxy.

    A function shares this process's variables, and passes them on to the programs that its tools start.
    """
    before = {name: os.environ.pop(name, None) for name in (*SECRETS, "no_proxy")}
    direct = before["no_proxy"] or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = direct if direct == "*" else ",".join(filter(None, [direct, "127.0.0.1"]))
    try:
        yield
    finally:
        os.environ.pop("no_proxy", None)
        os.environ.update({name: value for name, value in before.items() if value is not None})


def _outcome_of(returned: Any) -> _Outcome:
    if isinstance(returned, str):
        return _Outcome(text=returned)
    if not hasattr(returned, "__float__"):
        return _Outcome()
    try:
        reward = float(returned)
    except (ArithmeticError, TypeError, ValueError):
        reward = math.nan
    # The policy can cause this, where the agent reads a number from its text.
    return _Outcome(reward=reward) if math.isfinite(reward) else _Outcome(crash="its reward is not finite")


def _with_task(shown: list[Message], prompt: Prompt, first: Call) -> list[Message]:
    """Put the task back before a summary that replaced it, or a judge would take the policy's word for the task."""
    task = as_messages(prompt.sample.prompt, system=None)
    question = message_text(task[-1]).strip()

    def holds_task(messages: list[Message]) -> bool:
        return any(question in message["content"] for message in messages)

    return [*task, *shown] if holds_task(first.messages) and not holds_task(shown) else shown
