"""Trinity-RFT: `default_reward_fn_type: rewardline.integrations.trinity.Reward`, with options in `reward_fn_args`."""

from typing import Any

from trinity.common.experience import Experience
from trinity.common.rewards.reward_fn import RewardFn

from rewardline.completion.chat_template import opened_mark
from rewardline.data.records import Record
from rewardline.integrations._callers import find_in_callers
from rewardline.integrations._samples import context, sample
from rewardline.integrations._scorer import Rewards, shared_scorer

__all__ = ["Reward"]


class Reward(RewardFn):  # type: ignore[misc]
    """Each component's weighted score. Trinity logs them, and their sum is the total."""

    def __init__(self, rewards: Rewards = None, **options: Any) -> None:
        self._scorer = shared_scorer(rewards, options)  # a workflow builds its reward again for every task

    def __call__(
        self,
        response: Any,
        truth: Any = None,
        *,
        prompt: Any = None,
        response_token: Any = None,
        finish_reason: str | None = None,
        step: int | None = None,
        **columns: Any,
    ) -> dict[str, Any]:
        given = {"prompt": prompt, "token_ids": response_token, "finish_reason": finish_reason}
        fields = _rollout_fields(response) | {
            name: value for name, value in given.items() if value is not None
        }
        ((score, result),) = self._scorer.score(
            [sample(response, columns, answer=truth, **fields)], context(step)
        )
        if result.score is None:
            return {"fallback": score}
        return {
            name: part.weight * part.counted_score
            for name, part in result.components.items()
            if part.counted_score is not None
        }


def _rollout_fields(response: Any) -> Record:
    """The fields that the workflow's `Experience` holds. The workflow passes only its text."""
    rollout = find_in_callers(lambda value: isinstance(value, Experience) and value.response_text is response)
    if rollout is None:
        return {}
    opened = None if rollout.prompt_text is None else bool(opened_mark(rollout.prompt_text))
    return {"reasoning_opened": opened, "token_ids": rollout.tokens[rollout.prompt_length :]}
