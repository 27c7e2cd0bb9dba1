"""verifiers up to 0.3: `vf.SingleTurnEnv(dataset, rubric=Rubric(["math"], url=...))`."""

from functools import cached_property
from typing import Any

import verifiers

from rewardline.data.records import Record
from rewardline.integrations._samples import sample, with_tools
from rewardline.integrations._scorer import Rewards, RunScorer

__all__ = ["Rubric"]

_KEY = "rewardline"


def rewardline(state: Record) -> float:
    return float(state[_KEY]["score"])


class Rubric(verifiers.Rubric):  # type: ignore[misc]
    """The weighted sum of `rewards`, with each component among the metrics and the result in `state["rewardline"]`.

    It asks the service before the base class calls any function, because there a failure would score 0.
    """

    def __init__(
        self, rewards: Rewards = None, *, weight: float = 1.0, parser: Any = None, **options: Any
    ) -> None:
        self._scorer = RunScorer(rewards, options)
        # The default parser holds a lambda, which does not pickle.
        parser = parser or verifiers.Parser(extract_fn=str)
        super().__init__(funcs=[rewardline], weights=[weight], parser=parser)

    @cached_property
    def has_group_rewards(self) -> bool:
        return bool(super().has_group_rewards) or self._scorer.needs_group()

    async def score_rollout(self, state: Record) -> None:
        (metrics,) = await self._fetch([state], one_group=False)
        await super().score_rollout(state)
        state["metrics"] |= metrics

    async def score_group(self, states: list[Record]) -> None:
        fetched = await self._fetch(states, one_group=True)
        await super().score_group(states)
        for state, metrics in zip(states, fetched, strict=True):
            state["metrics"] |= metrics

    async def _fetch(self, states: list[Record], one_group: bool) -> list[dict[str, float]]:
        batch = await self._scorer.score_async(list(map(_sample, states)), one_group=one_group)
        for state, (score, result) in zip(states, batch, strict=True):
            state[_KEY] = result.model_dump() | {"score": score}
        return [
            {f"{_KEY}/{name}": value for name, value in scored.metrics.items()}
            | {f"{_KEY}_unscored": float(scored.result.score is None)}
            for scored in batch
        ]


def _sample(state: Record) -> Record:
    columns = {
        name: value
        for name, value in (state.get("input") or {}).items()
        if name not in ("prompt", "answer", "info")
    }
    turns = state.get("trajectory") or []
    ids = None
    if turns and all(turn.get("tokens") for turn in turns):
        ids = [token for turn in turns for token in turn["tokens"]["completion_ids"]]
    used = (state.get("usage") or {}).get("output_tokens")
    return sample(
        state.get("completion") or "",
        with_tools(columns | dict(state.get("info") or {}), state.get("tool_defs")),
        prompt=state.get("prompt"),
        answer=state.get("answer"),
        token_ids=ids,
        num_tokens=int(used) if used and not ids else None,
        finish_reason=("length" if turns[-1].get("is_truncated") else "stop") if turns else None,
    )
