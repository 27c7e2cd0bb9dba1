"""TRL: `GRPOTrainer(reward_funcs=Reward(["math"], url=...))`."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from rewardline.data.records import Record
from rewardline.integrations._samples import rows, sample, trainer_context, with_tools
from rewardline.integrations._scorer import Rewards, RunScorer, Scored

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
    columns = {name: value for name, value in passed.items() if name not in _NOT_COLUMNS}
    # TRL's callback is a method of the trainer, which knows what the arguments leave out.
    trainer = getattr(passed.get("log_metric"), "__self__", None)
    batch = rows(columns | {"prompts": prompts}, len(completions))
    samples = []
    for completion, row, tools in zip(completions, batch, _tools(trainer, len(batch)), strict=True):
        prompt, ids = row.pop("prompts"), row.pop("completion_ids", None)
        fields = {"prompt": prompt, "token_ids": ids, "finish_reason": _finish_reason(ids, trainer)}
        samples.append(sample(completion, with_tools(row, tools), **fields))
    return samples, trainer_context(passed.get("trainer_state"))


def _tools(trainer: Any, count: int) -> list[list[Record]]:
    """The schemas that each rollout was shown. With several environments, each has its own."""
    names = getattr(trainer, "_batch_environments", None) or ()
    if len(names) == count and (by_name := getattr(trainer, "_env_tools", None)):
        return [list(map(_schema, by_name[name])) for name in names]
    return [list(map(_schema, getattr(trainer, "tools", None) or ()))] * count


def _schema(tool: Any) -> Record:
    """As a chat template derives it."""
    return tool if isinstance(tool, dict) else import_module("transformers.utils").get_json_schema(tool)


def _finish_reason(ids: Sequence[int] | None, trainer: Any) -> str | None:
    limit, ends = getattr(trainer, "max_completion_length", None), getattr(trainer, "eos_token_ids", None)
    if ids is None or limit is None or ends is None:
        return None
    return "length" if len(ids) >= limit and ids[-1] not in ends else "stop"
