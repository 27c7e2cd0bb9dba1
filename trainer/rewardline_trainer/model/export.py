"""The policy's weights as a generator takes them."""

import zlib
from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from rewardline_trainer.model.policy import Policy, Weights


def sampling_weights(policy: Policy) -> Weights:
    """The weights to sample with, under transformers' names. Every rank must iterate."""
    for name, weight in policy.weights():
        if policy.dtype == torch.bfloat16 and policy.adapter and policy.adapter.changes(name):
            yield name, round_stochastically(weight, seed=zlib.crc32(name.encode()))
        else:
            yield name, weight


def round_stochastically(weight: Tensor, seed: int) -> Tensor:
    """Round to bf16 without bias. Rounding to the nearest value would erase an adapter's small early changes."""
    generator = torch.Generator(weight.device).manual_seed(seed)
    noise = torch.randint(1 << 16, weight.shape, generator=generator, device=weight.device, dtype=torch.int32)
    upper_half = (weight.float().contiguous().view(torch.int32) + noise) >> 16
    return upper_half.to(torch.int16).view(torch.bfloat16)


def wire_weights(policy: Policy) -> Weights:
    """The sampling weights and the stored buffers, in the dtypes that they travel in."""
    for name, weight in sampling_weights(policy):
        yield name, weight.to(_wire_dtype(weight, policy))
    yield from policy.stored_buffers().items()


def in_checkpoint_format(policy: Policy, weights: Weights) -> Weights:
    """Convert weights to the names and layout of the model's own files, which is what vLLM loads.

    A conversion may join tensors of one layer, so they are converted a layer at a time.
    """
    for _, layer in groupby(weights, key=lambda item: _layer_of(item[0])):
        yield from revert_weight_conversion(policy.model, dict(layer)).items()


def checkpoint_layout(policy: Policy) -> Weights:
    """The names, shapes and dtypes of the wire weights in checkpoint format, as tensors without data."""

    def blanks() -> Iterator[tuple[str, Tensor]]:
        for name, weight in policy.plain_parameters().items():
            yield name, torch.empty(weight.shape, dtype=_wire_dtype(weight, policy), device="meta")
        for name, buffer in policy.stored_buffers().items():
            yield name, buffer.to("meta")

    return in_checkpoint_format(policy, blanks())


def _wire_dtype(weight: Tensor, policy: Policy) -> torch.dtype:
    return policy.dtype if weight.ndim > 1 else torch.float32  # vLLM keeps a few vectors in fp32


def _layer_of(name: str) -> list[str]:
    """A name's parts up to its first number, such as `model.layers.3`."""
    parts = name.split(".")
    for at, part in enumerate(parts):
        if part.isdecimal():
            return parts[: at + 1]
    return parts
