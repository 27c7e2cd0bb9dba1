"""A user's class that answers each turn's text."""

from collections.abc import Callable
from typing import Any

from rewardline.completion.calls import ToolCall
from rewardline_trainer.rollout.environments.caller import Caller
from rewardline_trainer.rollout.environments.interface import Opening, Reply
from rewardline_trainer.rollout.environments.tools import as_text


class TextEnvironment:
    def __init__(self, factory: Callable[[], Any]) -> None:
        self._factory, self._call = factory, Caller()
        self._instance: Any = None

    async def wait_for_capacity(self) -> None:
        pass

    async def reset(self, row: dict[str, Any], seed: int) -> Opening:
        self._instance = await self._call(self._factory)
        text = as_text(await self._call(self._instance.reset, **row))
        return Opening(f"\n\n{text}" if text else "")

    async def step(self, action: ToolCall | str) -> Reply:
        outcome = await self._call(self._instance.step, action)
        if not (isinstance(outcome, tuple | list) and len(outcome) == 3):
            raise TypeError(f"step must return (observation, reward, done), not {outcome!r:.100}")
        observation, reward, done = outcome
        return Reply(as_text(observation), 0.0 if reward is None else reward, bool(done))

    async def final_reward(self) -> float | None:
        return None

    async def close(self) -> None:
        try:
            if close := getattr(self._instance, "close", None):
                await self._call(close)
        finally:
            self._call.stop()
