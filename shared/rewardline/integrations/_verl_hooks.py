"""Two things that verl's reward function cannot do by itself: see the rollout's tokens, and stop the run."""

import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from rewardline.completion.chat_template import opened_mark
from rewardline.data.records import Record
from rewardline.errors import RewardlineError
from rewardline.integrations._scorer import ScoringAborted, abort_on_error
from rewardline.integrations._tokens import decode_with_marks, finish_reason, special_ids

ROLLOUT_KEY = "rewardline_rollout"
"""The entry of `extra_info` that holds the sample's fields which verl does not pass."""
PROMPT_TAIL = 32
"""Enough of the prompt's last tokens to hold an opening mark."""

_stopping = threading.Lock()


def extend_managers() -> None:
    """Makes every reward manager that is built from now on add `ROLLOUT_KEY` to the `extra_info` that it passes."""
    try:
        base = import_module("verl.experimental.reward_loop.reward_manager.base").RewardManagerBase
    except ModuleNotFoundError:  # the functions are also called without verl
        return
    initialise = base.__init__

    def initialise_and_extend(manager: Any, *args: Any, **kwargs: Any) -> None:
        initialise(manager, *args, **kwargs)
        manager.run_single = partial(_run_single, manager, manager.run_single)

    base.__init__ = initialise_and_extend


async def _run_single(manager: Any, run_single: Callable[[Any], Awaitable[Record]], data: Any) -> Record:
    with stop_run_on_error():
        data = data[:]  # a group's rollouts may share one `extra_info`, so it is replaced in a copy
        infos = [_extra_info(manager, data[at]) for at in range(len(data))]
        data.non_tensor_batch["extra_info"] = import_module("numpy").array(infos)
        result = await run_single(data)
        if result.get("reward_extra_info", {}).get("timeout") is True:  # `rate_limited` would train on a 0
            raise RewardlineError("verl stopped waiting for a score; raise its reward.timeout")
        return result


def _extra_info(manager: Any, item: Any) -> Record:
    columns = item.non_tensor_batch
    return {
        **(columns.get("extra_info") or {}),
        **(columns.get("tool_extra_fields") or {}),  # they hold the step, and `dapo` leaves them out
        ROLLOUT_KEY: _rollout_fields(item, manager.tokenizer, manager.config.actor_rollout_ref.rollout),
    }


def _rollout_fields(item: Any, tokenizer: Any, config: Any) -> Record:
    prompt_ids, ids = _unpadded(item)
    limit = min(config.response_length, (config.max_model_len or sys.maxsize) - len(prompt_ids))
    has_tool_results = item.non_tensor_batch.get("__num_turns__", 0) > 2
    fields = {
        "prompt": item.non_tensor_batch.get("raw_prompt"),
        "completion": decode_with_marks(tokenizer, ids),
        "finish_reason": finish_reason(ids, limit, special_ids(tokenizer)),
        "reasoning_opened": bool(opened_mark(tokenizer.decode(prompt_ids[-PROMPT_TAIL:]))),
        "token_ids": None if has_tool_results else ids,  # verl does not say which are the policy's
    }
    return {name: value for name, value in fields.items() if value is not None}


def _unpadded(item: Any) -> tuple[list[int], list[int]]:
    """The ids of the prompt and of the response."""
    prompt, response, columns = item.batch["prompts"], item.batch["responses"], item.non_tensor_batch
    if "prompt_len" in columns:  # an agent loop pads both on the right
        return prompt[: columns["prompt_len"]].tolist(), response[: columns["response_len"]].tolist()
    attended = item.batch["attention_mask"].bool()
    return prompt[attended[: len(prompt)]].tolist(), response[attended[len(prompt) :]].tolist()


@contextmanager
def stop_run_on_error() -> Iterator[None]:
    """Turns an exception into `ScoringAborted`, and stops the trainer, which would only log it."""
    try:
        with abort_on_error():
            yield
    except ScoringAborted as error:
        _stop_trainer(f"Rewardline stopped the run. {error}")
        raise


def _stop_trainer(message: str) -> None:
    """Stops verl's default trainer, whose agent loop catches every failure and trains on the other rollouts.

    The trainer polls the status of each prompt in the transfer queue before it takes a batch. It raises on a
    status that it does not know, and quotes it. So the message becomes a prompt's status.
    """
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return
    try:
        ray.get_actor("TransferQueueController", namespace="transfer_queue")
    except ValueError:  # the older trainer has no queue, and the exception reaches it
        return
    tag = {"is_prompt": True, "global_steps": 0, "status": message}
    with _stopping:
        import_module("transfer_queue").kv_put(key="rewardline", partition_id="train", tag=tag)
