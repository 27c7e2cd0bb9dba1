"""Failures of the machine, as errors that name the cause and the remedy."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch.distributed.checkpoint.api import CheckpointException

from rewardline import RewardlineError

_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))

TO_TRAIN = "Lower micro_batch_tokens, set activation_checkpointing: true, or use lora or more GPUs"
TO_GENERATE = "Lower generator.batch_size, generator.gpu_memory_utilization or max_new_tokens"
TO_LOAD = "Use lora or more GPUs, or lower generator.gpu_memory_utilization"


class MachineFailure(RewardlineError):
    """A failure that may strike one rank alone, while the others wait for it in a collective."""


@contextmanager
def memory_errors(doing: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        from_cpu_allocator = "DefaultCPUAllocator" in str(error)  # it raises a plain RuntimeError
        if not (from_cpu_allocator or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        cause = ". ".join(str(error).split(". ")[:2])
        error.__traceback__ = None  # its frames hold the tensors that filled the memory
        raise MachineFailure(f"out of memory while {doing} ({cause}). {remedy}") from None


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, CheckpointException) as error:
        if not any(text in str(error) for text in _DISK_FULL):
            raise
        raise MachineFailure(
            f"the disk that holds {folder} is full. Free some space, or lower checkpoint.keep"
        ) from None
