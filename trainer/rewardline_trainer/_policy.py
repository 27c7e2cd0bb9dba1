"""The model being trained, and the log-probabilities it gives to tokens."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from rewardline._errors import ConfigError
from rewardline._prefix_tree import PrefixTree
from rewardline_trainer._packing import Sharing, ancestors, attention_bias


class ValueHead(nn.Module):
    """A critic on the policy's last hidden state, scaled to unit length so that one learning rate suits any model."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(size)), nn.Parameter(torch.zeros(()))

    def forward(self, hidden: Tensor) -> Tensor:
        return nn.functional.normalize(hidden.float(), dim=-1) @ self.weight + self.bias


class Policy:
    """fp32 weights, computed in `dtype` up to an fp32 output head."""

    def __init__(self, model: Any, dtype: torch.dtype, share_prefixes: bool = True) -> None:
        self.model = model.eval()  # dropout would part the trainer from the generator
        self.device: torch.device = model.device
        self.dtype = dtype
        self.value_head: nn.Module | None = None
        keep_in_fp32(model.get_output_embeddings())
        config = model.config.get_text_config()
        body = model.num_parameters(exclude_embeddings=True)
        self.sharing = Sharing(
            max_length=self._longest_in_a_tree() if share_prefixes else 0,
            dense_nodes=body / (2 * config.num_hidden_layers * config.hidden_size),
            pass_cost=64 if self.device.type == "cpu" else 1024,
        )

    @classmethod
    def load(cls, name: str, device: str, dtype: str, share_prefixes: bool) -> "Policy":
        where = _pick_device(device)
        try:
            model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise ConfigError(f"{name!r} cannot be loaded: {error}", "model") from None
        if dtype == "auto":
            dtype = "bfloat16" if _has_bf16(where) else "float32"
        return cls(model.to(where), getattr(torch, dtype), share_prefixes)

    def add_value_head(self) -> nn.Module:
        self.value_head = ValueHead(self.model.get_output_embeddings().in_features).to(self.device)
        return self.value_head

    def evaluate(
        self,
        tree: PrefixTree,
        completions: Sequence[Sequence[int]],
        temperature: float,
        entropy: bool = False,
    ) -> dict[str, Tensor]:
        """`logprob`, and any `entropy` and `value`: [completions, tokens], zero-padded.

        Each path of `tree` is a prompt and all but the last token of its completion.
        """
        nodes = [
            node for path, ids in zip(tree.paths, completions, strict=True) for node in path[-len(ids) :]
        ]
        targets = torch.tensor([token for ids in completions for token in ids], device=self.device)
        needed, rows = torch.tensor(nodes, device=self.device).unique(return_inverse=True)
        hidden: list[Tensor] = []
        with (
            self.model.get_output_embeddings().register_forward_pre_hook(
                lambda _, inputs: hidden.append(inputs[0][0])
            ),
            torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32),
        ):
            logits = self._logits(tree, needed)
        logprobs = (logits if temperature == 1 else logits / temperature).log_softmax(-1)
        flat = {"logprob": logprobs[rows, targets]}
        if entropy:
            flat["entropy"] = -(logprobs.exp() * logprobs).sum(-1)[rows]
        if self.value_head:
            flat["value"] = self.value_head(
                hidden[0] if len(hidden[0]) == len(needed) else hidden[0][needed]
            )[rows]
        lengths = list(map(len, completions))
        return {
            name: pad_sequence(list(each.split(lengths)), batch_first=True) for name, each in flat.items()
        }

    def _logits(self, tree: PrefixTree, nodes: Tensor) -> Tensor:
        inputs = {"input_ids": torch.tensor([tree.tokens], device=self.device)}
        if not tree.is_chain:
            inputs["position_ids"] = torch.tensor([tree.positions], device=self.device)
            inputs["attention_mask"] = attention_bias(ancestors(tree, self.device), torch.float32)
        logits: Tensor = self.model(**inputs, logits_to_keep=nodes, use_cache=False).logits.squeeze(0)
        return logits if len(logits) == len(nodes) else logits[nodes]  # a few models keep every position

    @torch.no_grad()
    def _longest_in_a_tree(self) -> float:
        config = self.model.config.get_text_config()
        kinds = set(getattr(config, "layer_types", None) or ())
        if kinds - {"full_attention", "sliding_attention"} or not self.model.is_backend_compatible():
            return 0
        # Whatever the config says, the model must be seen to honour a tree's mask and positions.
        tree, chain = PrefixTree(), PrefixTree()
        for sequence in ([1, 2, 3, 4], [1, 5, 6]):
            tree.add(sequence)
        chain.add([1, 5, 6])
        alone, shared = (
            self._logits(t, torch.tensor(t.paths[-1], device=self.device)) for t in (chain, tree)
        )
        if (alone - shared).abs().max() > 1e-4 * alone.abs().max():
            return 0
        window = None if kinds == {"full_attention"} else getattr(config, "sliding_window", None)
        # Some rotary embeddings switch frequencies with the longest position of a pass.
        rope = getattr(config, "rope_parameters", None) or {}
        switch = rope.get("original_max_position_embeddings") if rope.get("rope_type") == "longrope" else None
        return min(window or math.inf, switch or math.inf)


def keep_in_fp32(head: nn.Module) -> None:
    """Rounded logits widen the gap between generator and trainer, and no later upcast undoes that."""

    def forward(hidden: Tensor) -> Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            logits: Tensor = type(head).forward(head, hidden.float())
        return logits

    head.forward = forward


def _pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ConfigError(f"must be auto, cpu, cuda or cuda:N, not {name!r}", "device")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ConfigError(f"PyTorch sees {torch.cuda.device_count()} CUDA devices, so no {name!r}", "device")
    return device


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
