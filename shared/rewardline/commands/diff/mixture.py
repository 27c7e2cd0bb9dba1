"""A run that mixes sources, each with rewards of its own."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from rewardline.commands.job import Connection, Job
from rewardline.data.reader import Reader, Row
from rewardline.data.source import name_of_file
from rewardline.errors import ConfigError
from rewardline.internal.config import parse_yaml
from rewardline.internal.dotted_path import look_up
from rewardline.internal.registry import unknown
from rewardline.runs.format import RunFolder


class MixtureReader(Reader):
    _only: list[str | None] | None = None

    def of_source(self, name: str | None) -> Self:
        reader = copy(self)
        reader._only = [name]
        return reader

    def __iter__(self) -> Iterator[Row]:
        return (row for row in super().__iter__() if self._only is None or source_of(row) in self._only)


def source_of(row: Row) -> str | None:
    return row.rollout.source if row.rollout else None


def connect_each_source(
    job: Job, names: Sequence[str | None], only: str | None
) -> Iterator[tuple[str | None, Connection]]:
    """`--reward` takes the place of the run's `reward.rewards`, so a source with its own rewards keeps them."""
    if only is not None and only not in names:
        raise ConfigError(unknown("source", only, filter(None, names)), "--source")
    chosen = [only] if only else names
    is_given = names == [None] or (only and job.rewards)
    rewards: dict[str | None, Any] = {
        name: job.rewards if is_given else _rewards_of(job, name) for name in chosen
    }
    with replace(job, rewards=job.rewards or rewards[chosen[0]]).connect() as connection:
        for name in chosen:
            yield name, connection.with_rewards(rewards[name]) if rewards[name] else connection


def _rewards_of(job: Job, name: str | None) -> Any:
    config = _run_config(job.source.path)
    listed = (look_up(config, f"data.{split}") for split in ("train", "eval"))
    sources = [
        source for each in listed if isinstance(each, list) for source in each if isinstance(source, dict)
    ]
    by_name = {each.get("name") or name_of_file(Path(each["path"])): each for each in reversed(sources)}
    own = by_name.get(name, {}).get("rewards")
    return own or job.rewards or look_up(config, "reward.rewards")


def _run_config(path: Path) -> Any:
    """`path` is the run, or a file of its rollouts."""
    run = RunFolder.find(path) or RunFolder.find(path.parent.parent)
    if not (run and run.config_file.is_file()):
        raise ConfigError(
            "these rollouts mix sources, and no config.yaml gives each one's rewards; "
            "compare one at a time, with --source NAME --reward REWARD"
        )
    return parse_yaml(run.config_file.read_text(encoding="utf-8-sig"))
