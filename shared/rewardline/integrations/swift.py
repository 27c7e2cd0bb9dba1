"""ms-swift: call `register` in a file that `--external_plugins` names."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from rewardline.completion.chat_template import template_opens_reasoning
from rewardline.data.records import Record
from rewardline.errors import RewardlineError
from rewardline.integrations._callers import find_in_callers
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
        self._template: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _create, (type(self).__name__, self._scorer)

    def __call__(
        self, completions: Sequence[Any], trainer_state: Any = None, **columns: Any
    ) -> list[float | None]:
        columns.pop("trajectory_inputs", None)  # a copy of the whole batch
        template = self._template = self._template or _trainers_template()
        opened = _opens_reasoning(template)
        samples = [
            _sample(completion, row, template, opened)
            for completion, row in zip(completions, rows(columns, len(completions)), strict=True)
        ]
        return [scored.score for scored in self._scorer.score(samples, trainer_context(trainer_state))]


def _trainers_template() -> Any:
    from swift.template import Template

    trainer = find_in_callers(
        lambda value: isinstance(getattr(value, "__dict__", {}).get("template"), Template)
    )
    return None if trainer is None else trainer.template


def _opens_reasoning(template: Any) -> bool | None:
    if template is None:
        return None
    if template.template_backend == "swift":  # it writes the mark that it opens into the completion
        return False
    switched = template.template_meta.is_thinking or template.enable_thinking
    variables = {template.jinja_enable_thinking_key: template.enable_thinking} if switched else {}
    return template_opens_reasoning(template.tokenizer, **variables | template.chat_template_kwargs)


def _sample(completion: Any, row: Record, template: Any, opened: bool | None) -> Record:
    messages = [
        {**message, "content": _decoded(message.get("content"), template)}
        for message in row.pop("messages", None) or ()
    ]
    ids, finish_reason = row.pop("response_token_ids", None), row.pop("finish_reason", None)
    turns = 1 if ids else None
    if ids and isinstance(ids[0], list):  # one list for each turn
        turns, ids = len(ids), [token for turn in ids for token in turn]
    prompt, episode = split_conversation(messages, turns)
    if len(episode) < 2:  # a single turn travels as text, which is what ms-swift gives its own rewards
        prompt, episode = messages[:-1], []
    return sample(
        episode or _decoded(completion, template) or "",
        row,
        prompt=prompt or None,
        token_ids=ids or None,  # empty where the rollout kept none
        finish_reason=finish_reason,
        reasoning_opened=opened,
    )


def _decoded(content: Any, template: Any) -> Any:
    """A message's content. In an episode, ms-swift replaces the text of earlier turns with their token ids."""
    from swift.template.utils import get_token_backed_response_ids

    if (ids := get_token_backed_response_ids(content)) is None:
        return content
    if template is None:
        raise RewardlineError("a turn holds token ids, and no ms-swift trainer with a template is calling")
    return template.decode_generate_ids(ids, first_token=False)  # the ids already hold the template's prefix
