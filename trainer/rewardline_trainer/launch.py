"""`rewardline train`: build a run from its config, with the cheap checks first and the model last."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from rewardline import ConfigError
from rewardline.internal.config import load_config
from rewardline.internal.extras import require
from rewardline.internal.validation import within
from rewardline.runs.format import RunInfo
from rewardline_torch.devices import pick_dtype
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import Ranks, join_ranks
from rewardline_trainer.failures import TO_LOAD, disk_errors, memory_errors
from rewardline_trainer.learner.recipe import Recipe, build_recipe, load_plugins
from rewardline_trainer.learner.teacher import Teacher, check_tokenizer, load_teachers
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.model.loading import load_model
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout.mixture import Mixture
from rewardline_trainer.rollout.rollouts import Listener
from rewardline_trainer.rollout.setup import RolloutSetup
from rewardline_trainer.rollout.stream import GroupStream
from rewardline_trainer.run import trackers
from rewardline_trainer.run.checkpoint import Checkpoint, Position
from rewardline_trainer.run.folder import OutputFolder
from rewardline_trainer.run.guards import Guards
from rewardline_trainer.run.output import Output
from rewardline_trainer.run.preflight import check_rewards
from rewardline_trainer.run.progress import console, show_progress
from rewardline_trainer.run.resume import (
    ResumedConfig,
    changed_settings,
    check_for_masked_secrets,
    describe_reward_change,
    evaluates_first_rows,
    has_evaluation,
)
from rewardline_trainer.train import Trainer


def launch(path: Path, overrides: Sequence[str], resume: bool, allow_changed_reward: bool) -> None:
    config = load_config(ResumedConfig if resume else TrainConfig, path, overrides)
    for tracker, wanted in config.log:
        if wanted:
            require(tracker)
    with within(file=path), ExitStack() as stack:
        ranks = stack.enter_context(join_ranks(config.device))
        console.quiet = ranks.rank > 0
        with disk_errors(config.output), memory_errors("loading the model", TO_LOAD):
            trainer = _build(config, ranks, stack, resume, allow_changed_reward)
        if ranks.rank == 0:
            trainer.output.listeners = _listeners(trainer.output, stack)
        with trainer.guards.stopping_on_signals():
            trainer.run()
    console.print(f"The trained model is in {config.output / 'final'}")


def _build(
    config: TrainConfig, ranks: Ranks, stack: ExitStack, resume: bool, allow_changed_reward: bool
) -> Trainer:
    check_for_masked_secrets(config)
    load_plugins(config.plugins)
    recipe = build_recipe(config)
    folder = OutputFolder(config.output)
    ranks.first(lambda: stack.enter_context(folder.locked()))
    checkpoint = ranks.first(lambda: folder.find_checkpoint(resume))
    if checkpoint:
        earlier = ranks.first(folder.files.read_config)
        for change in changed_settings(earlier, config.model_dump(mode="json")):
            console.print(f"Changed since the run was saved: {change}")

    first_rows = ranks.first(lambda: bool(checkpoint and evaluates_first_rows(folder.files, checkpoint)))
    setup = RolloutSetup(config, ranks, stack, console.print, first_rows)
    fingerprint = setup.service.fingerprint
    if checkpoint and (saved := checkpoint.position.fingerprint) != fingerprint:
        change = ranks.first(lambda: describe_reward_change(saved, setup.service, folder.files, config))
        if not allow_changed_reward:
            raise ConfigError(f"{change}; to go on, add --allow-changed-reward")
        console.print(change)
    ranks.first(lambda: check_rewards(config, setup))
    for teacher in config.teachers:
        check_tokenizer(teacher, setup.template, console.print)

    dtype = pick_dtype(config.dtype, ranks.device)
    teachers = load_teachers(config, dtype, ranks, setup.portal, setup.lengths.wanted)
    learner = build_learner(config, recipe, dtype, ranks, checkpoint, teachers)
    collector = setup.collector(learner.policy)
    position = replace(checkpoint.position, fingerprint=fingerprint) if checkpoint else Position(fingerprint)
    info = RunInfo(fingerprint=fingerprint, eval_first_rows=first_rows)
    ranks.first(lambda: folder.begin(config, info, position.step if checkpoint else None))
    output = Output(config, folder, learner, setup.template.tokenizer, position)
    if ranks.first(lambda: has_evaluation(folder.files, position.step)):
        output.evaluated_step = position.step

    where = ranks.device if ranks.size == 1 else f"{ranks.size} ranks ({ranks.device.type})"
    what = checkpoint.path if checkpoint else config.model
    console.print(f"Training {what} on {where} in {str(dtype).removeprefix('torch.')}")
    stream = GroupStream(
        Mixture(setup.train_prompts, config, position.difficulty), collector, position.cursor
    )
    return Trainer(config, stream, setup.eval_prompts, collector, learner, Guards(config, ranks), output)


def build_learner(
    config: TrainConfig,
    recipe: Recipe,
    dtype: torch.dtype,
    ranks: Ranks,
    checkpoint: Checkpoint | None = None,
    teachers: Mapping[str, Teacher] | None = None,
) -> Learner:
    if checkpoint and checkpoint.has_adapter != bool(config.lora):
        raise ConfigError("cannot be added to a run, or taken from it, on resuming", "lora")
    torch.manual_seed(config.seed)
    model = load_model(str(checkpoint.path) if checkpoint and not config.lora else config.model)
    adapter = reference = None
    if config.lora:
        from rewardline_trainer.model.lora import Adapter  # peft takes seconds to import

        adapter = Adapter(model, config.lora)
        if checkpoint:
            adapter.load(checkpoint.path)
    policy = Policy(
        model,
        dtype,
        ranks,
        adapter=adapter,
        critic=recipe.needs_critic,
        share_prefixes=config.share_prefixes,
        activation_checkpointing=config.activation_checkpointing,
    )
    if not policy.head_is_chunked:
        console.print("This model changes its logits in a way of its own, so they are held for a whole pass")
    if recipe.needs_reference and not adapter:
        frozen = load_model(config.model).requires_grad_(False)
        reference = Policy(frozen, dtype, ranks, share_prefixes=config.share_prefixes)
    learner = Learner(policy, reference, recipe, config, teachers)
    if checkpoint:
        checkpoint.restore(learner)
    return learner


def _listeners(output: Output, stack: ExitStack) -> list[Listener]:
    config, listeners = output.config, []
    if config.log.tensorboard:
        listeners.append(trackers.tensorboard(config, output.step))
    if config.log.wandb:
        listeners.append(trackers.weights_and_biases(config))
    listeners.append(show_progress(output.step, config.steps))
    return [output.folder.files.log, *map(stack.enter_context, listeners)]
