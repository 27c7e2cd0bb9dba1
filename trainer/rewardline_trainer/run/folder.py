"""The output folder: its lock, its checkpoints and its final model. `rewardline.runs.format` has the rest of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rewardline import ConfigError
from rewardline.internal.config import dump_yaml
from rewardline.internal.credentials import mask_settings
from rewardline.runs.format import RunFolder, RunInfo
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import Ranks
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.run.checkpoint import (
    Checkpoint,
    Position,
    find_damage,
    save_adapter,
    save_checkpoint,
    save_model,
)

LOCK = ".lock"


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.files = path, RunFolder(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainers out. The kernel drops the lock with its process, so none is ever stale."""
        existed, lock = self.path.exists(), FileLock(self.path / LOCK, blocking=False, thread_local=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise ConfigError(f"another trainer is writing to {self.path}", "output") from None
        except OSError as error:
            raise ConfigError(f"{self.path} cannot be written: {error.strerror}", "output") from None
        try:
            yield
        finally:
            if not self.files.info_file.exists():  # the run never began
                (self.path / LOCK).unlink(missing_ok=True)
                if not existed:
                    with suppress(OSError):
                        self.path.rmdir()
            lock.release()

    def find_checkpoint(self, resume: bool) -> Checkpoint | None:
        """Where to start from. Refuses to write over anything that is not being resumed."""
        if all(each.name in (LOCK, ".run.json.draft") for each in self.path.iterdir()):
            return None
        if not self.files.info_file.exists():
            raise ConfigError(f"{self.path} is not empty and holds no run; choose another folder", "output")
        if not resume:
            raise ConfigError(
                f"{self.path} holds a run: continue it with --resume, or choose another", "output"
            )
        self.files.read_info()
        if not (saved := self._checkpoints()):
            if self.files.is_finished:
                raise ConfigError(
                    f"{self.path} holds a finished run, and no checkpoint to continue", "output"
                )
            return None
        if damage := find_damage(saved[-1]):
            complete = self.last_complete_checkpoint()
            remedy = f"to resume from {complete}, the last whole one" if complete else "to start again"
            raise ConfigError(f"{damage}. Restore that checkpoint, or remove it {remedy}", "output")
        return Checkpoint.read(saved[-1])

    def last_complete_checkpoint(self) -> Path | None:
        return next((path for path in reversed(self._checkpoints()) if not find_damage(path)), None)

    def begin(self, config: TrainConfig, info: RunInfo, resumed_step: int | None) -> None:
        settings = mask_settings(config.model_dump(mode="json"))
        if "correction" not in config.algorithm.model_fields_set:
            del settings["algorithm"][
                "correction"
            ]  # a saved `null` would turn off the default of a later `overlap`
        self.files.begin(info, dump_yaml(settings), resumed_step)

    def save_checkpoint(self, learner: Learner, tokenizer: Any, position: Position, keep: int) -> Path:
        """Every rank calls this."""
        path, ranks = self.path / "checkpoints" / f"step-{position.step:06}", learner.policy.ranks
        if not ranks.first(path.exists):
            with _atomic_folder(path, ranks) as draft:
                save_checkpoint(draft, learner, tokenizer, position)
        if ranks.rank == 0:
            for old in self._checkpoints()[:-keep]:
                shutil.rmtree(old)
        return path

    def save_final(self, policy: Policy, tokenizer: Any) -> None:
        """Every rank calls this."""
        with _atomic_folder(self.path / "final", policy.ranks) as draft:
            save_model(draft, policy, tokenizer)
            if policy.adapter:
                save_adapter(draft / "adapter", policy, tokenizer)

    def _checkpoints(self) -> list[Path]:
        saved = (path for path in (self.path / "checkpoints").glob("step-*") if path.name[5:].isdecimal())
        return sorted(saved, key=lambda path: int(path.name[5:]))


@contextmanager
def _atomic_folder(path: Path, ranks: Ranks) -> Iterator[Path]:
    """Fill a folder that takes its name only once it is complete and on disk."""
    draft = path.with_name(".draft")

    def begin() -> None:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)

    def finish() -> None:
        for file in draft.rglob("*"):
            descriptor = os.open(file, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)

    ranks.first(begin)
    try:
        yield draft
        ranks.first(finish)
    finally:
        if ranks.rank == 0:
            shutil.rmtree(draft, ignore_errors=True)  # after a failure it would keep the disk full
