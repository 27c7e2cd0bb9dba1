"""TRL: `GRPOTrainer(reward_funcs=Reward(["math"], url=...))`, and the same for its other online trainers."""

from collections.abc import Sequence
from typing import Any

from rewardline.data.records import Record
from rewardline.integrations._samples import rows, sample, with_tools
from rewardline.integrations._scorer import Rewards, RunScorer, Scored
from rewardline.integrations._trl_trainers import find_trainer

__all__ = ["AsyncReward", "Reward"]

_NOT_COLUMNS = ("trainer_state", "log_metric", "log_extra", "environments")


class _Base:
    def __init__(self, rewards: Rewards = None, **options: Any) -> None:
        self._scorer = RunScorer(rewards, options, can_mask=True)
        self.__name__ = self._scorer.name

    def _log(self, batch: list[Scored], passed: Record) -> list[float | None]:
        prefix = f"rewards/{self.__name__}"
        if log_metric := passed.get("log_metric"):  # TRL averages the values of one name
            for scored in batch:
                log_metric(f"{prefix}/unscored", float(scored.result.score is None))
                for name, value in scored.metrics.items():
                    log_metric(f"{prefix}/components/{name}", value)
        if log_extra := passed.get("log_extra"):
            log_extra(f"{self.__name__}/reason", [scored.result.reason for scored in batch])
        return [scored.score for scored in batch]


class Reward(_Base):
    """An entry of `reward_funcs`: the weighted sum of `rewards`, or `None` for a sample without a score."""

    def __call__(
        self, prompts: Any = None, completions: Sequence[Any] = (), **passed: Any
    ) -> list[float | None]:
        return self._log(self._scorer.score(*_request(prompts, completions, passed)), passed)


class AsyncReward(_Base):
    """`Reward`, for TRL to run at the same time as its other async rewards."""

    async def __call__(
        self, prompts: Any = None, completions: Sequence[Any] = (), **passed: Any
    ) -> list[float | None]:
        return self._log(await self._scorer.score_async(*_request(prompts, completions, passed)), passed)


def _request(prompts: Any, completions: Sequence[Any], passed: Record) -> tuple[list[Record], Record | None]:
    trainer = find_trainer(passed)
    columns = {name: value for name, value in passed.items() if name not in _NOT_COLUMNS}
    batch = rows(columns | {"prompts": prompts}, len(completions))
    samples = []
    for completion, row, tools in zip(completions, batch, trainer.tool_schemas(len(batch)), strict=True):
        prompt, ids = row.pop("prompts"), row.pop("completion_ids", None)
        fields = {"prompt": prompt, "reasoning_opened": trainer.opens_reasoning(prompt, tools)}
        if ids is not None:
            ids = list(ids)
            completion = trainer.with_marks(completion, ids)
            fields |= {
                "token_ids": trainer.policy_ids(completion, ids),
                "finish_reason": trainer.finish_reason(ids),
            }
        samples.append(sample(completion, with_tools(row, tools), **fields))
    return samples, trainer.context
