"""What has changed between a run as it was saved and as it is being resumed."""

from collections.abc import Iterator
from typing import Any

from pydantic import field_validator

from rewardline import Client, ConfigError, RewardlineError, RewardSpec
from rewardline.commands.rescore import rescore_last_step
from rewardline.internal.credentials import MASK, find_masked, mask_settings
from rewardline.internal.fingerprint import describe_change
from rewardline.runs.format import RunFolder
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.rollout.service import RewardService
from rewardline_trainer.run.checkpoint import Checkpoint


class ResumedConfig(TrainConfig):
    """A config that may be a run's saved one with `eval.order`, which `evaluates_first_rows` reads."""

    @field_validator("eval", mode="before")
    @classmethod
    def _drop_order(cls, given: Any) -> Any:
        return {key: given[key] for key in given if key != "order"} if isinstance(given, dict) else given


def evaluates_first_rows(files: RunFolder, checkpoint: Checkpoint) -> bool:
    """Whether an earlier release began the run on the first `eval.limit` rows, which it must then keep."""
    order = files.read_config().get("eval", {}).get("order", "first" if checkpoint.version < 3 else None)
    return order == "first" or files.read_info().eval_first_rows


def check_for_masked_secrets(config: TrainConfig) -> None:
    """A run's saved `config.yaml` may be given as its config, but the secrets must then be given again."""
    if key := find_masked(config.model_dump(mode="json")):
        raise ConfigError(f"has {MASK} where a secret was left out of a saved config; give it again", key)


def changed_settings(before: Any, after: Any, key: str = "") -> Iterator[str]:
    """A key that an earlier release did not have is no change."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before:
            if name in after:
                yield from changed_settings(before[name], after[name], f"{key}.{name}" if key else name)
        if key.endswith(("loss", "advantage", "_args", "_kwargs", "columns")):  # these hold only what was set
            for name in sorted(before.keys() ^ after.keys()):
                yield from changed_settings(before.get(name), after.get(name), f"{key}.{name}")
    elif before not in (after, mask_settings(after, key)):  # a saved config has no secrets
        old, new = mask_settings(before, key), mask_settings(after, key)
        # A URL is not shown, since even its path may hold a key.
        yield f"{key} has changed" if key.endswith("url") or old == new else f"{key}: {old} -> {new}"


def describe_reward_change(saved: str, service: RewardService, files: RunFolder, config: TrainConfig) -> str:
    """Which reward has changed since the fingerprint `saved`, and how much that matters."""
    rewards = {source.name: source.rewards for source in config.train_sources}
    if not (saved and service.fingerprint):
        return "rewards have been added or removed since the checkpoint"
    with Client(service.url, timeout=config.reward.timeout, record=False) as client:
        change = "the rewards have changed"
        if len(service.fingerprints) == 1:
            specs = [RewardSpec.model_validate(each) for each in config.train_sources[0].rewards or ()]
            change = describe_change(saved, service.fingerprint, [each.name or each.type for each in specs])
        try:
            rescored = rescore_last_step(files, client, rewards)
        except RewardlineError:  # such as for a source that is no longer in the run
            rescored = None
    return f"{change} since the checkpoint" + (f", and {rescored}" if rescored else "")


def has_evaluation(files: RunFolder, step: int) -> bool:
    return any(line["step"] == step and "eval/reward" in line for line in files.read_metrics(problems=[]))
