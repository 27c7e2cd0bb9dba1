"""OpenEnv: a `Rubric` that scores an episode when it ends."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from typing import Any

from openenv.core.rubrics import TrajectoryRubric

from rewardline.client.schema import Result
from rewardline.data.records import Record
from rewardline.errors import ConfigError, RewardlineError
from rewardline.integrations._samples import plain, sample
from rewardline.integrations._scorer import Rewards, shared_scorer

__all__ = ["AsyncRubric", "Rubric"]

Transition = tuple[Any, Any]
"""An action and the observation that it brought."""


class Rubric(TrajectoryRubric):  # type: ignore[misc]
    """Gives 0 until an observation is `done`, and then the weighted sum of `rewards` for the whole episode.

    `text_field` names the field of an action, and of an observation, that holds its text.
    """

    def __init__(self, rewards: Rewards = None, *, text_field: str = "message", **options: Any) -> None:
        super().__init__()
        self._scorer = shared_scorer(rewards, options)  # a server builds an environment for each session
        self._text_field = text_field
        self._task: Record = {}
        self.result: Result | None = None
        """The finished episode's components and their reasons."""

    def set_task(self, **row: Any) -> None:
        """Starts an episode with its `prompt`, `answer` and other columns, which observations need not reveal."""
        self.reset()
        self._task = row

    def reset(self) -> None:
        super().reset()
        self.result = None

    def score_trajectory(self, trajectory: Sequence[Transition]) -> float:
        columns = dict(self._task)
        prompt = columns.pop("prompt", None)
        messages = [message for step in trajectory for message in self._messages(*step)]
        for action, observation in trajectory:
            if _lists_tools(action):
                columns.setdefault("tools", observation.tools)
        (scored,) = self._scorer.score([sample(messages or "", columns, prompt=prompt)])
        assert scored.score is not None  # without a fallback, the scorer raises
        self.result, self._score = scored.result, scored.score
        return scored.score

    def compute_step_rewards(self) -> list[float]:
        """The score of each step. A reward that gives no scores by turn counts on the last step."""
        if self.result is None:
            raise RewardlineError("the episode has not been scored yet")
        steps = self.trajectory
        if not self.result.turns or all(_lists_tools(action) for action, _ in steps):
            return [0.0] * (len(steps) - 1) + [self._score]
        by_turn = iter(self.result.turns)
        return [0.0 if _lists_tools(action) else next(by_turn) for action, _ in steps]

    def _messages(self, action: Any, observation: Any) -> Iterator[Record]:
        if _lists_tools(action):
            return
        if hasattr(action, "tool_name"):
            call = {"type": "function", "function": {"name": action.tool_name, "arguments": action.arguments}}
            yield {"role": "assistant", "content": "", "tool_calls": [call]}
            outcome = getattr(observation, "error", None) or getattr(observation, "result", None)
            yield {
                "role": "tool",
                "content": self._text(observation) if outcome is None else _as_text(outcome),
            }
            return
        if not isinstance(text := getattr(action, self._text_field, None), str):
            raise ConfigError(f"{type(action).__name__} has no text named {self._text_field!r}", "text_field")
        yield {"role": "assistant", "content": text}
        yield {"role": "user", "content": self._text(observation)}

    def _text(self, observation: Any) -> str:
        if isinstance(text := getattr(observation, self._text_field, None), str):
            return text
        fields = observation.model_dump(exclude={"done", "reward", "metadata"})
        return _as_text(fields) if fields else ""


class AsyncRubric(Rubric):
    """For an environment's `step_async`: it leaves the server's event loop free."""

    async def forward(self, action: Any, observation: Any) -> float:
        return float(await asyncio.to_thread(super().forward, action, observation))


def _lists_tools(action: Any) -> bool:
    return getattr(action, "type", None) == "list_tools"


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(plain(value, "observation"), ensure_ascii=False)
