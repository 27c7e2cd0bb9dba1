"""Compute log-probabilities in chunks, so that the full [tokens, vocabulary] is never held."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

CHUNK_LOGITS = {"cpu": 2**24, "cuda": 2**27}
"""The number of logits in one chunk: 64 MB and 512 MB in fp32."""


def logits_function(model: Any, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """The model's output head, with what its config says is done to the logits afterwards.

    Logits are fp32: rounded ones widen the gap between generator and trainer, and no later upcast undoes that.
    """
    head, config = model.get_output_embeddings(), model.config.get_text_config()
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    cap = getattr(config, "final_logit_softcapping", None)
    weight: Tensor = head.weight
    bias: Tensor | None = head.bias
    rounded = weight.detach().to(dtype) if weight.is_cuda and dtype != torch.float32 else None

    def logits(hidden: Tensor) -> Tensor:
        output = hidden.float() @ weight.T if rounded is None else _wide_product(hidden, weight, rounded)
        output = output if bias is None else output + bias
        output = output if scale == 1 else output * scale
        return output if cap is None else (output / cap).tanh() * cap

    return logits


def token_logprobs(
    logits: Callable[[Tensor], Tensor],
    hidden: Tensor,
    rows: Tensor,
    targets: Tensor,
    temperature: float,
    entropy: bool,
    vocabulary: int,
) -> tuple[Tensor, Tensor | None]:
    """The `logprob` of each target under its row of `hidden`, and that row's `entropy` if asked."""

    def chunk(states: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        scores = logits(states)
        logprobs = (scores if temperature == 1 else scores / temperature).log_softmax(-1)
        entropies = [-(logprobs.exp() * logprobs).sum(-1)[rows]] if entropy else []
        return torch.stack([logprobs[rows, targets], *entropies])

    size = max(1, CHUNK_LOGITS[hidden.device.type] // vocabulary)
    states, order = hidden.split(size), rows.argsort()
    counts = torch.bincount(rows // size, minlength=len(states)).tolist()
    *earlier, last = zip(
        states, (rows[order] % size).split(counts), targets[order].split(counts), strict=True
    )
    # The backward pass recomputes every chunk except the last, which it needs first.
    parts = [checkpoint(chunk, *each, use_reentrant=False, preserve_rng_state=False) for each in earlier]
    columns = torch.cat([*parts, chunk(*last)], dim=1)[:, order.argsort()]
    return columns[0], columns[1] if entropy else None


def keep_in_fp32(head: nn.Module) -> None:
    """Make the head compute in fp32 when the model's own forward pass calls it."""

    def forward(hidden: Tensor) -> Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            logits: Tensor = type(head).forward(head, hidden.float())
        return logits

    head.forward = forward


class _WideProduct(torch.autograd.Function):
    """bf16 operands and an fp32 result, as vLLM computes its head. A GPU is ten times slower on fp32 operands."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, _weight: Tensor, rounded: Tensor) -> Tensor:
        hidden = hidden.to(rounded.dtype)
        context.save_for_backward(hidden, rounded)
        return torch.mm(hidden, rounded.T, out_dtype=torch.float32)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        hidden, rounded = context.saved_tensors
        gradient = gradient.to(rounded.dtype)
        of_weight = (
            torch.mm(gradient.T, hidden, out_dtype=torch.float32) if context.needs_input_grad[1] else None
        )
        return torch.mm(gradient, rounded, out_dtype=torch.float32), of_weight, None


_wide_product: Callable[[Tensor, Tensor, Tensor], Tensor] = _WideProduct.apply
