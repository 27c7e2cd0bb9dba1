"""The processes that torchrun starts. Without torchrun there is one, and nothing here communicates.

Every rank runs the same loop on the same rollouts, and so makes the same decisions. Only the work is split.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

from rewardline import ConfigError, RewardlineError
from rewardline_torch.devices import pick_device

T = TypeVar("T")

# A rank may wait for as long as another generates or scores, and those have time limits of their own.
COLLECTIVE_TIMEOUT = timedelta(hours=6)


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    local_rank: int = 0
    size: int = 1
    mesh: DeviceMesh | None = None
    """What the model is sharded over."""
    cpu_group: distributed.ProcessGroup | None = None
    """A gloo group, for Python objects and CPU tensors."""

    def gather(self, action: Callable[[], T]) -> list[T]:
        """Each rank's result. If any fails, all do, so that they save and stop together."""
        if self.size == 1:
            return [action()]
        outcome: tuple[T | None, str | None]
        try:
            outcome = action(), None
        except RewardlineError as error:
            outcome = None, str(error)
        outcomes: list[Any] = [None] * self.size
        distributed.all_gather_object(outcomes, outcome, self.cpu_group)
        if failures := [failure for _, failure in outcomes if failure is not None]:
            raise RewardlineError(failures[0])
        return [result for result, _ in outcomes]

    def first(self, action: Callable[[], T]) -> T:
        """Run on the first rank alone, and give its result to all."""
        results: list[Any] = self.gather(lambda: action() if self.rank == 0 else None)
        result: T = results[0]
        return result

    def peak_memory(self) -> dict[str, float]:
        """The peak memory allocated on any rank's GPU since the last call, as a metric."""
        if self.device.type != "cuda":
            return {}
        peak = max(self.gather(torch.cuda.max_memory_allocated))
        torch.cuda.reset_peak_memory_stats()
        return {"gpu_memory_gb": peak / 2**30}

    def sum_(self, tensor: Tensor) -> None:
        if self.size > 1:
            distributed.all_reduce(tensor, group=self.cpu_group)


ALONE = Ranks(torch.device("cpu"))


@contextmanager
def join_ranks(device_name: str) -> Iterator[Ranks]:
    size = int(os.environ.get("WORLD_SIZE", 1)) if distributed.is_torchelastic_launched() else 1
    local_rank = int(os.environ["LOCAL_RANK"]) if size > 1 else 0
    device = pick_device(device_name)
    if device.type == "cuda":
        if size > 1 and device.index is not None:
            raise ConfigError("torchrun gives each process its own GPU; use auto or cuda", "device")
        device = pick_device(f"cuda:{device.index or local_rank}")
        torch.cuda.set_device(device)
    if size == 1:
        yield Ranks(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=COLLECTIVE_TIMEOUT)
    mesh = init_device_mesh(device.type, (size,))
    cpu_group = distributed.new_group(backend="gloo", timeout=COLLECTIVE_TIMEOUT)
    try:
        yield Ranks(device, distributed.get_rank(), local_rank, size, mesh, cpu_group)
    except RewardlineError:
        distributed.destroy_process_group()  # not after a crash: other ranks would be in mid-collective
        raise
    distributed.destroy_process_group()


def full_tensor(tensor: Tensor) -> Tensor:
    """A tensor that may be sharded, in full. Every rank must call this."""
    full: Tensor = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
    return full
