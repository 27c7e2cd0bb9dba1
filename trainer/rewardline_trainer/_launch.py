"""Build a run from its config: cheap checks first, the model last."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any

import torch
import transformers
from rich.console import Console

from rewardline import Client, ConfigError, DataError, RequestError
from rewardline._child_service import child_service
from rewardline._config import load_config
from rewardline._extras import require
from rewardline._validation import within
from rewardline_trainer._config import TrainConfig
from rewardline_trainer._generation import Generator
from rewardline_trainer._generation.with_transformers import TransformersGenerator
from rewardline_trainer._generation.with_vllm import VllmGenerator
from rewardline_trainer._learner import Learner
from rewardline_trainer._loop import Trainer
from rewardline_trainer._policy import Policy
from rewardline_trainer._progress import show_progress
from rewardline_trainer._prompts import Prompt, read_prompts
from rewardline_trainer._recipe import build_recipe, load_plugins
from rewardline_trainer._rollouts import Collector
from rewardline_trainer._run_folder import RunFolder

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def launch(path: Path, overrides: Sequence[str], resume: bool, allow_changed_reward: bool) -> None:
    config = load_config(TrainConfig, path, overrides)
    if config.generator.type == "vllm":
        require("vllm")
    transformers.logging.disable_progress_bar()
    reward = config.reward
    with (
        within(file=path),
        nullcontext(reward.url) if reward.url else child_service(reward.config) as url,
        Client(url, timeout=reward.timeout, retry_seconds=reward.retry_seconds) as client,
    ):
        trainer = _build(config, client, resume, allow_changed_reward)
        with _stop_on_signals(trainer), show_progress(console, trainer.step, config.steps) as trainer.report:
            trainer.run()
    console.print(f"The trained model is in {config.output / 'final'}")


def _build(config: TrainConfig, client: Client, resume: bool, allow_changed_reward: bool) -> Trainer:
    load_plugins(config.plugins)
    recipe = build_recipe(config)
    folder = RunFolder(config.output)
    checkpoint = folder.find_checkpoint(resume)
    try:
        fingerprint = client.score([], config.reward.rewards).fingerprint
    except RequestError as error:
        raise ConfigError(error.message, f"reward.{error.field or 'url'}") from None
    if checkpoint and checkpoint.fingerprint != fingerprint and not allow_changed_reward:
        raise ConfigError(
            "the rewards have changed since the checkpoint; to go on, add --allow-changed-reward"
        )

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(config.model)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{config.model!r} cannot be loaded: {error}", "model") from None
    prompts = _read(config.data.train, tokenizer, config)
    eval_prompts = _read(config.data.eval, tokenizer, config)[: config.eval.limit] if config.data.eval else []

    torch.manual_seed(config.seed)
    weights = str(checkpoint.path) if checkpoint else config.model
    policy = Policy.load(weights, config.device, config.dtype, config.share_prefixes)
    reference = (
        Policy.load(config.model, config.device, config.dtype, config.share_prefixes)
        if recipe.needs_reference
        else None
    )
    learner = Learner(policy, reference, recipe, config)
    generator = _generator(policy, config, _max_length(policy, prompts + eval_prompts, config))
    collector = Collector(config, generator, tokenizer, _stop_ids(policy, tokenizer), client, fingerprint)
    trainer = Trainer(config, prompts, eval_prompts, collector, learner, folder, report=lambda *_: None)
    if checkpoint:
        checkpoint.restore(learner)
        trainer.step, trainer.prompts_seen = checkpoint.step, checkpoint.prompts_seen
    folder.begin(config, fingerprint, trainer.step)
    console.print(f"Training {weights} on {policy.device} in {str(policy.dtype).removeprefix('torch.')}")
    return trainer


def _read(path: Path, tokenizer: Any, config: TrainConfig) -> list[Prompt]:
    prompts, too_long = read_prompts(path, tokenizer, config.data)
    left_out = f"; {too_long} more are longer than data.max_prompt_tokens and left out" if too_long else ""
    console.print(f"{path}: {len(prompts)} prompts{left_out}")
    return prompts


def _max_length(policy: Policy, prompts: Sequence[Prompt], config: TrainConfig) -> int:
    lengths = [len(prompt.token_ids) + config.max_new_tokens for prompt in prompts]
    context = getattr(policy.model.config.get_text_config(), "max_position_embeddings", None)
    if context and (over := sum(length > context for length in lengths)):
        raise DataError(
            f"{over} prompts leave no room for max_new_tokens in the model's {context} positions; "
            "lower max_new_tokens, or leave them out with data.max_prompt_tokens"
        )
    return max(lengths)


def _generator(policy: Policy, config: TrainConfig, max_length: int) -> Generator:
    kind = config.generator.type
    if kind == "auto" and policy.device.type == "cuda":
        if find_spec("vllm"):
            kind = "vllm"
        else:
            console.print("Generating with transformers; rewardline[vllm] is much faster on a GPU")
    if kind == "vllm":
        return VllmGenerator(policy, config.model, max_length, config.generator)
    return TransformersGenerator(policy, config.generator.batch_size)


def _stop_ids(policy: Policy, tokenizer: Any) -> frozenset[int]:
    listed = policy.model.generation_config.eos_token_id
    ids = [*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id]
    return frozenset(token for token in ids if token is not None)


@contextmanager
def _stop_on_signals(trainer: Trainer) -> Iterator[None]:
    def stop(number: int, _: FrameType | None) -> None:
        trainer.stop_reason = f"received {signal.Signals(number).name}"
        signal.signal(signal.SIGINT, signal.default_int_handler)
        console.print("Saving after this step; Ctrl-C quits without saving")

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
