"""slime: `--custom-rm-path rewardline.integrations.slime.reward`, with options in `--custom-config-path`."""

from typing import Any

from rewardline.completion.chat_template import opened_mark
from rewardline.data.records import Record
from rewardline.integrations._samples import sample
from rewardline.integrations._scorer import shared_scorer

__all__ = ["reward"]

_FINISH_REASONS = {"completed": "stop", "truncated": "length"}


async def reward(args: Any, rollouts: Any, **_: Any) -> Any:
    """The score of one of slime's samples, or the scores of a list. The options are in `args.rewardline`."""
    options = dict(getattr(args, "rewardline", None) or {})
    scorer = shared_scorer(options.pop("rewards", None), options)
    if not isinstance(rollouts, list):
        return (await scorer.score_async([_sample(args, rollouts)]))[0].score
    batch = await scorer.score_async([_sample(args, each) for each in rollouts], one_group=args.group_rm)
    return [scored.score for scored in batch]


def _sample(args: Any, rollout: Any) -> Record:
    prompt = rollout.prompt  # as text, it has been through the chat template
    return sample(
        rollout.response,
        rollout.metadata or {},
        prompt=prompt,
        answer=rollout.label,
        finish_reason=_FINISH_REASONS.get(rollout.status.value),
        reasoning_opened=bool(opened_mark(prompt)) if isinstance(prompt, str) else None,
        token_ids=_policy_ids(args, rollout) or None,
    )


def _policy_ids(args: Any, rollout: Any) -> list[int]:
    ids: list[int] = rollout.tokens[len(rollout.tokens) - rollout.response_length :]
    # With that flag the mask also hides the policy's own tokens, not only those of tools.
    if rollout.loss_mask is None or getattr(args, "mask_offpolicy_in_partial_rollout", False):
        return ids
    return [token for token, trained in zip(ids, rollout.loss_mask, strict=True) if trained]
