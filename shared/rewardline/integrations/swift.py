"""ms-swift: call `register` in a file that `--external_plugins` names."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from rewardline.data.records import Record
from rewardline.integrations._samples import rows, sample, split_conversation, trainer_context
from rewardline.integrations._scorer import Rewards, RunScorer

__all__ = ["register"]


def register(name: str, rewards: Rewards = None, **options: Any) -> None:
    """Offer the weighted sum of `rewards` as `--reward_funcs NAME`."""
    from swift.rewards import orms

    orms[name] = partial(_create, name, RunScorer(rewards, options))


def _create(name: str, scorer: RunScorer, args: Any = None) -> "_Reward":
    named: type[_Reward] = type(name, (_Reward,), {})  # ms-swift logs a reward under its class's name
    return named(scorer)


class _Reward:
    def __init__(self, scorer: RunScorer) -> None:
        self._scorer = scorer

    def __reduce__(self) -> tuple[Any, ...]:
        return _create, (type(self).__name__, self._scorer)

    def __call__(
        self, completions: Sequence[Any], trainer_state: Any = None, **columns: Any
    ) -> list[float | None]:
        samples = list(map(_sample, completions, rows(columns, len(completions))))
        return [scored.score for scored in self._scorer.score(samples, trainer_context(trainer_state))]


def _sample(completion: Any, row: Record) -> Record:
    messages, ids = row.pop("messages", None), row.pop("response_token_ids", None)
    finish_reason = row.pop("finish_reason", None)
    turns = 1 if ids else None
    if ids and isinstance(ids[0], list):  # one list for each turn
        turns, ids = len(ids), [token for turn in ids for token in turn]
    prompt, episode = split_conversation(messages or [], turns)
    if len(episode) < 2:  # a single turn travels as text, which is what ms-swift gives its own rewards
        prompt, episode = messages[:-1] if messages else [], []
    return sample(
        episode or ("" if completion is None else completion),
        row,
        prompt=prompt or None,
        token_ids=ids or None,  # empty where the rollout kept none
        finish_reason=finish_reason,
    )
