"""Metrics for TensorBoard and Weights & Biases."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rewardline import ConfigError
from rewardline.internal.credentials import mask_settings
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.rollout.rollouts import Listener, Metrics


@contextmanager
def tensorboard(config: TrainConfig, start: int) -> Iterator[Listener]:
    from torch.utils.tensorboard import SummaryWriter

    # `purge_step` hides what an earlier attempt logged after the checkpoint.
    with SummaryWriter(config.output / "tensorboard", purge_step=start + 1 if start else 0) as writer:

        def log(step: int, metrics: Metrics) -> None:
            for name, value in _known(metrics).items():
                writer.add_scalar(name, value, step)

        yield log


@contextmanager
def weights_and_biases(config: TrainConfig) -> Iterator[Listener]:
    import wandb

    kept = config.output / "wandb" / "id"  # so that a resumed run continues its charts
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(secrets.token_hex(8))
    # A server's address is of no use in a chart, and its path may hold a key.
    settings: Any = config.model_dump(
        mode="json",
        exclude={"reward": {"url"}, "generator": {"url"}, "teacher": {"url"}, "environment": {"url"}},
    )
    try:
        run = wandb.init(
            project=config.log.wandb,
            name=config.output.name,
            id=kept.read_text(),
            resume="allow",
            dir=config.output,
            config=mask_settings(settings),
        )
    except wandb.Error as error:
        raise ConfigError(str(error), "log.wandb") from None
    with run:
        run.define_metric("*", step_metric="step")  # its own counter refuses a step twice, or an earlier one
        yield lambda step, metrics: run.log({"step": step, **_known(metrics)})


def _known(metrics: Metrics) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if value is not None}
