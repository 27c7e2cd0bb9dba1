"""Reads from TRL's trainers what they do not pass to a reward: the template, the limits and the tools."""

import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import groupby
from typing import Any

from rewardline.completion.chat_template import opened_mark, template_opens_reasoning
from rewardline.data.records import Record
from rewardline.integrations import _tokens
from rewardline.integrations._callers import find_instances
from rewardline.integrations._samples import context, trainer_context

_rollout_loops: weakref.WeakSet[Any] = weakref.WeakSet()


@dataclass
class Trainer:
    """The settings behind one batch. Each is empty if the caller does not have it."""

    context: Record | None = None
    processor: Any = None
    template_variables: Record = field(default_factory=dict)
    max_completion_length: int | None = None
    stop_ids: Sequence[int] = ()
    tools: Sequence[Any] = ()
    tools_by_rollout: Sequence[Sequence[Any]] = ()
    """Each rollout's own tools, in a run with environments."""
    result_ids: Callable[[list[Record]], list[int]] | None = None
    """Gives the tokens of tool results, for a trainer that puts them in `completion_ids`."""
    _last_prompt: tuple[Any, bool | None] = (None, None)

    @property
    def _tokenizer(self) -> Any:
        return getattr(self.processor, "tokenizer", self.processor)

    def tool_schemas(self, count: int) -> list[list[Record]]:
        """The schemas that each of `count` rollouts was shown."""
        if len(self.tools_by_rollout) == count:
            return [list(map(_schema, tools)) for tools in self.tools_by_rollout]
        return [list(map(_schema, self.tools))] * count

    def opens_reasoning(self, prompt: Any, tools: list[Record]) -> bool | None:
        if self.processor is None or prompt is None:
            return None
        if isinstance(prompt, str):  # TRL applies no template to text
            return bool(opened_mark(prompt))
        if prompt != self._last_prompt[0]:  # a group's rollouts are adjacent
            variables = {"tools": tools or None} | self.template_variables
            self._last_prompt = prompt, template_opens_reasoning(self.processor, prompt, **variables)
        opened = self._last_prompt[1]
        # TRL's parser has moved the reasoning out of each turn, and leaves no trace of one that was empty.
        return None if opened and getattr(self._tokenizer, "response_template", None) else opened

    def finish_reason(self, ids: list[int]) -> str | None:
        if self.max_completion_length is None:
            return None
        return _tokens.finish_reason(ids, self.max_completion_length, self.stop_ids)

    def with_marks(self, completion: Any, ids: list[int]) -> Any:
        """The completion with its special tokens put back, unless TRL has parsed it by them."""
        if self.processor is None:
            return completion
        tokenizer = self._tokenizer
        match completion:
            case str():
                return _tokens.decode_with_marks(tokenizer, ids) or completion
            case [{"role": "assistant", "content": content, **parsed}] if not any(parsed.values()):
                return [
                    {"role": "assistant", "content": _tokens.decode_with_marks(tokenizer, ids) or content}
                ]
        return completion

    def policy_ids(self, completion: Any, ids: list[int]) -> list[int]:
        """`ids` without the tool results, which a length reward must not charge to the policy."""
        if self.result_ids is None or isinstance(completion, str):
            return ids
        for role, messages in groupby(completion, key=lambda message: message.get("role")):
            if role == "tool":
                ids = _without_run(ids, self.result_ids(list(messages)))
        return ids


def find_trainer(passed: Record) -> Trainer:
    """The trainer that called a reward with these arguments."""
    if (trainer := getattr(passed.get("log_metric"), "__self__", None)) is not None:  # a bound method
        return _from_trainer(trainer, passed.get("trainer_state"))
    if "trainer_state" not in passed and "completion_ids" in passed and (loop := _find_rollout_loop()):
        return _from_rollout_loop(loop)
    return Trainer(trainer_context(passed.get("trainer_state")))


def _from_trainer(trainer: Any, state: Any) -> Trainer:
    """Reads `GRPOTrainer` or `RLOOTrainer`. The latter has no tools."""

    def setting(name: str) -> Any:
        return getattr(trainer, name, None)

    by_environment = setting("_env_tools") or {}
    return Trainer(
        trainer_context(state),
        setting("processing_class"),
        {"chat_template": setting("chat_template"), **(setting("chat_template_kwargs") or {})},
        setting("max_completion_length"),
        setting("eos_token_ids") or (),
        setting("tools") or (),
        [by_environment[name] for name in setting("_batch_environments") or () if name in by_environment],
        setting("_get_tool_suffix_ids") if setting("tools") else None,
    )


def _find_rollout_loop() -> Any:
    """`AsyncGRPOTrainer` scores in a process of its own, which holds one rollout loop and no trainer."""
    if not _rollout_loops and (module := sys.modules.get("trl.trainer.async_grpo_trainer")):
        _rollout_loops.update(find_instances(module.AsyncRolloutLoop))
    return next(iter(_rollout_loops), None)


def _from_rollout_loop(loop: Any) -> Trainer:
    config = loop.config
    step = max(loop.model_version - 1, 0) * config.weight_sync_steps  # the initial weights are version 1
    return Trainer(
        context(step, config.max_steps if config.max_steps > 0 else None),
        loop.tokenizer,
        {"chat_template": loop.chat_template, **loop.chat_template_kwargs},
        config.max_completion_length,
        loop.eos_token_ids,
        loop.tools,
    )


def _schema(tool: Any) -> Record:
    """A tool's schema, derived as a chat template derives it."""
    return tool if isinstance(tool, dict) else import_module("transformers.utils").get_json_schema(tool)


def _without_run(ids: list[int], run: list[int]) -> list[int]:
    """`ids` without the first occurrence of `run`."""
    for start, token in enumerate(ids):
        if [token] == run[:1] and ids[start : start + len(run)] == run:
            return ids[:start] + ids[start + len(run) :]
    return ids
