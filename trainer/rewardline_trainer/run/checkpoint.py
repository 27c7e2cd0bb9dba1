"""A checkpoint: a Hugging Face model or a peft adapter, the learner's tensors in shards, and `state.json`."""

import json
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.distributed.checkpoint.filesystem import FileSystemReader
from torch.distributed.checkpoint.state_dict_loader import load as load_shards
from torch.distributed.checkpoint.state_dict_saver import save as save_shards
from torch.distributed.tensor import DTensor, distribute_tensor

from rewardline import ConfigError
from rewardline.internal.json_text import encode
from rewardline_trainer.distributed import Ranks, full_tensor
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout.mixture import Cursor, Difficulty

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Position:
    fingerprint: str
    step: int = 0
    cursor: Cursor = field(default_factory=Cursor)
    difficulty: Difficulty = field(default_factory=Difficulty)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    version: int
    position: Position
    kl_coefficient: float | None
    value_scale: float
    has_adapter: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        state = _read_state(path / "state.json")
        # Before version 3 a run had one source, without a name.
        read = state.get("prompts_read", {"": state["prompts_seen"]})
        cursor = Cursor(state["prompts_seen"], read, tuple(state.get("prompts_returned", ())))
        position = Position(
            state["fingerprint"], state["step"], cursor, Difficulty(**state.get("difficulty", {}))
        )
        return cls(
            path,
            state["format_version"],
            position,
            state.get("kl_coefficient"),
            state.get("value_scale", 1.0),
            has_adapter=(path / "adapter_config.json").exists(),
        )

    def restore(self, learner: Learner) -> None:
        """The number of ranks may differ from the number that saved it."""
        if self.version == 1:
            self._restore_version_1(learner)
            return
        reader = FileSystemReader(self.path / "learner")
        state = learner.blank_state(reader.read_metadata().state_dict_metadata)
        with _process_group(learner.policy.ranks) as group:
            load_shards(state, storage_reader=reader, **group)
        learner.adapted_kl_coefficient = self.kl_coefficient
        if learner.policy.value_head:
            learner.policy.value_head.scale = self.value_scale

    def _restore_version_1(self, learner: Learner) -> None:
        """One file of unsharded tensors, with the optimiser's state by the position of each weight."""
        saved = torch.load(self.path / "learner.pt", map_location="cpu", weights_only=True, mmap=True)
        tensors = {f"value_head.{name}": each for name, each in (saved["value_head"] or {}).items()}
        for at, name in enumerate(learner.weights):
            tensors |= {f"{name}/{kind}": each for kind, each in saved["optimizer"].get(at, {}).items()}
        for name, ours in learner.blank_state(tensors).items():
            theirs = tensors[name].view(ours.shape)
            if isinstance(ours, DTensor):
                theirs = distribute_tensor(theirs, ours.device_mesh, ours.placements)
            ours.copy_(theirs)
        learner.adapted_kl_coefficient = saved["kl_coefficient"]


def find_damage(path: Path) -> str | None:
    """What is missing from a checkpoint or cut short, as after a copy that did not finish."""
    file = path / "state.json"
    try:
        json.loads(file.read_bytes())
        index = path / "model.safetensors.index.json"
        names = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else set()
        weight_files = [path / name for name in names] or list(path.glob("*.safetensors"))
        for file in weight_files or [path / "model.safetensors"]:
            with safe_open(file, "pt"):
                pass
        if (file := path / "learner.pt").exists():
            zipfile.ZipFile(file).close()
            return None
        file = path / "learner/.metadata"
        for shard in FileSystemReader(file.parent).read_metadata().storage_data.values():
            file = path / "learner" / shard.relative_path
            if file.stat().st_size < shard.offset + shard.length:
                return f"{file} is cut short"
    except FileNotFoundError:
        return f"{file} is missing"
    except (ValueError, EOFError, SafetensorError, UnpicklingError, zipfile.BadZipFile):
        return f"{file} is cut short"
    return None


def save_checkpoint(folder: Path, learner: Learner, tokenizer: Any, position: Position) -> None:
    policy = learner.policy
    save = save_adapter if policy.adapter else save_model
    save(folder, policy, tokenizer)
    with _process_group(policy.ranks) as group:
        save_shards(learner.state(), checkpoint_id=folder / "learner", **group)
    if policy.ranks.rank == 0:
        state = {
            "format_version": FORMAT_VERSION,
            "step": position.step,
            "prompts_seen": position.cursor.seen,
            "prompts_read": position.cursor.by_source,
            "prompts_returned": position.cursor.returned,
            "difficulty": asdict(position.difficulty),
            "fingerprint": position.fingerprint,
            "kl_coefficient": learner.adapted_kl_coefficient,
            "value_scale": policy.value_head.scale if policy.value_head else 1.0,
        }
        (folder / "state.json").write_bytes(encode(state))


def save_model(folder: Path, policy: Policy, tokenizer: Any) -> None:
    weights = _on_first_rank(((name, each.float()) for name, each in policy.weights()), policy.ranks)
    if policy.ranks.rank == 0:
        policy.model.save_pretrained(folder, state_dict=weights | policy.stored_buffers())
        tokenizer.save_pretrained(folder)


def save_adapter(folder: Path, policy: Policy, tokenizer: Any) -> None:
    assert policy.adapter
    weights = _on_first_rank(
        ((name, full_tensor(each)) for name, each in policy.adapter.weights().items()), policy.ranks
    )
    if policy.ranks.rank == 0:
        policy.adapter.save(folder, weights)
        tokenizer.save_pretrained(folder)


def _read_state(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        found = content["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ConfigError(f"cannot be read: {error}", file=str(path)) from None
    if found not in range(1, FORMAT_VERSION + 1):
        raise ConfigError(f"has format version {found}; upgrade Rewardline to open it", file=str(path))
    return content


def _on_first_rank(weights: Iterable[tuple[str, Tensor]], ranks: Ranks) -> dict[str, Tensor]:
    return {name: weight.cpu() for name, weight in weights if ranks.rank == 0}


@contextmanager
def _process_group(ranks: Ranks) -> Iterator[dict[str, Any]]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        yield {"process_group": ranks.cpu_group, "no_dist": ranks.size == 1}
