"""The model being trained, and the log-probabilities it gives to tokens."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from rewardline_torch.attention import BY_BRANCH, by_branch, by_mask
from rewardline_torch.prefix_tree import PrefixTree
from rewardline_trainer.distributed import ALONE, Ranks, full_tensor
from rewardline_trainer.model.critic import ValueHead
from rewardline_trainer.model.loading import rope_switch
from rewardline_trainer.model.logprobs import keep_in_fp32, logits_function, token_logprobs
from rewardline_trainer.model.packing import Sharing

if TYPE_CHECKING:
    from rewardline_trainer.model.lora import Adapter

Weights = Iterator[tuple[str, Tensor]]


class Targets(NamedTuple):
    """The tokens of a sequence whose log-probabilities are wanted."""

    places: list[int]
    token_ids: list[int]


class Outputs(NamedTuple):
    """Tensors of shape [sequences, targets], with 0 on padding."""

    logprob: Tensor
    entropy: Tensor | None
    value: Tensor | None


class Policy(nn.Module):
    """fp32 weights, computed in `dtype` up to fp32 logits, and sharded if there are several ranks."""

    def __init__(
        self,
        model: Any,
        dtype: torch.dtype,
        ranks: Ranks = ALONE,
        *,
        adapter: "Adapter | None" = None,
        critic: bool = False,
        share_prefixes: bool = True,
        activation_checkpointing: bool = False,
    ) -> None:
        super().__init__()
        self.model: Any = model.eval()  # with dropout, the trainer would not match the generator
        self.dtype, self.ranks, self.device, self.adapter = dtype, ranks, ranks.device, adapter
        head, config = model.get_output_embeddings(), model.config.get_text_config()
        self.value_head = ValueHead(head.in_features) if critic else None
        keep_in_fp32(head)
        blocks = [each for each in model.modules() if isinstance(each, GradientCheckpointingLayer)]
        with self._on_device_in_turn(blocks):
            self.head_is_chunked = self._can_chunk_head()
            max_length = self._max_tree_length() if share_prefixes else 0
        self.sharing = Sharing(
            max_length=max_length,
            full_pass=512 if self.device.type == "cpu" else math.inf,
            dense_nodes=model.num_parameters(exclude_embeddings=True)
            / (2 * config.num_hidden_layers * config.hidden_size),
        )
        for block in reversed(blocks):
            self._place_block(block, activation_checkpointing)
        self.to(self.device)
        if ranks.mesh:
            fully_shard(self, mesh=ranks.mesh, reshard_after_forward=False)

    def forward(
        self, tree: PrefixTree, targets: Sequence[Targets], temperature: float, entropy: bool = False
    ) -> Outputs:
        """The outputs for each path of `tree` at its targets."""
        nodes = [
            path[place - 1] for path, each in zip(tree.paths, targets, strict=True) for place in each.places
        ]
        tokens = torch.tensor([token for each in targets for token in each.token_ids], device=self.device)
        needed, rows = torch.tensor(nodes, device=self.device).unique(return_inverse=True)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            hidden, logits = self._run(tree, needed, with_head=not self.head_is_chunked)
        head = logits_function(self.model, self.dtype) if self.head_is_chunked else nn.Identity()
        states = hidden if self.head_is_chunked else logits
        logprobs, entropies = token_logprobs(
            head, states, rows, tokens, temperature, entropy, logits.shape[-1]
        )

        def padded(flat: Tensor) -> Tensor:
            return pad_sequence(list(flat.split([len(each.places) for each in targets])), batch_first=True)

        return Outputs(
            padded(logprobs),
            None if entropies is None else padded(entropies),
            padded(self.value_head(hidden)[rows]) if self.value_head else None,
        )

    def use_shards(self) -> None:
        """Reshard the outermost weights, which FSDP leaves gathered after a forward pass with no backward."""
        if isinstance(self, FSDPModule):
            self.reshard()

    def plain_parameters(self) -> dict[str, Tensor]:
        """The model's parameters, perhaps sharded, by the names that they have without an adapter."""
        self.use_shards()
        return {
            name.replace(".base_layer.", "."): weight.detach()
            for name, weight in self.model.named_parameters()
            if not (self.adapter and ".lora_" in name)
        }

    def weights(self) -> Weights:
        """The plain model's weights, one at a time: unsharded, with any adapter merged in. Every rank must iterate."""
        for name, weight in self.plain_parameters().items():
            yield name, self.adapter.merge(name, full_tensor(weight)) if self.adapter else full_tensor(weight)

    def stored_buffers(self) -> dict[str, Tensor]:
        """The buffers that a checkpoint holds, such as a router's bias."""
        stored = self.model.state_dict().keys()
        return {name: buffer for name, buffer in self.model.named_buffers() if name in stored}

    @contextmanager
    def _on_device_in_turn(self, blocks: Sequence[nn.Module]) -> Iterator[None]:
        """Lets a model that is not yet sharded run on the device, with one block there at a time.

        Hybrid models cannot run on the CPU once their CUDA kernels are installed, and the whole of a large
        model in fp32 does not fit one GPU.
        """
        inside = {module for block in blocks for module in block.modules()}
        for module in self.model.modules():
            if module not in inside:
                module._apply(lambda tensor: tensor.to(self.device), recurse=False)

        def fetch(block: nn.Module, *_: Any) -> None:
            block.to(self.device)

        def put_back(block: nn.Module, *_: Any) -> None:
            block.to("cpu")

        with ExitStack() as hooks:
            for block in blocks:
                hooks.enter_context(block.register_forward_pre_hook(fetch))
                hooks.enter_context(block.register_forward_hook(put_back))
            yield

    def _place_block(self, block: nn.Module, activation_checkpointing: bool) -> None:
        for name, layer in block.named_modules():
            is_frozen = not any(weight.requires_grad for weight in layer.parameters())
            if is_frozen and (type(layer) is nn.Linear or name.endswith(".experts")):
                layer.to(self.dtype)  # autocast would round it on every pass
        if activation_checkpointing:  # transformers' own needs training mode, and so dropout
            block.forward = partial(checkpoint, block.forward, use_reentrant=False, preserve_rng_state=False)
        if self.ranks.mesh:
            precision = MixedPrecisionPolicy(self.dtype, torch.float32, cast_forward_inputs=False)
            fully_shard(block, mesh=self.ranks.mesh, mp_policy=precision)

    def _run(
        self, tree: PrefixTree, nodes: Tensor, with_head: bool = True, arrange: Callable[..., Any] = by_branch
    ) -> tuple[Tensor, Tensor]:
        """What enters the output head at `nodes`, and the logits, which have no rows unless `with_head`."""
        hidden: list[Tensor] = []

        def intercept(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            has_all_tokens = inputs[0].shape[1] != len(nodes)  # a few models ignore `logits_to_keep`
            hidden.append(inputs[0][:, nodes] if has_all_tokens else inputs[0])
            return hidden[0] if with_head else hidden[0][:, :0]

        inputs = {} if tree.is_chain else arrange(tree, nodes.device)
        tokens = torch.tensor([tree.tokens], device=nodes.device)
        if getattr(self.model.config.get_text_config(), "output_router_logits", False):
            inputs["output_router_logits"] = False  # they only feed pre-training's load-balancing loss
        with self.model.get_output_embeddings().register_forward_pre_hook(intercept):
            logits = self.model(input_ids=tokens, **inputs, logits_to_keep=nodes, use_cache=False).logits
        return hidden[0][0], logits[0]

    @torch.no_grad()
    def _can_chunk_head(self) -> bool:
        """Whether `logits_function` gives the model's own logits, also where they are large."""
        head, tree = self.model.get_output_embeddings(), _tree([1, 2])
        with head.register_forward_pre_hook(lambda _, inputs: inputs[0] * 30):
            hidden, logits = self._run(tree, torch.arange(2, device=self.device))
        return type(head) is nn.Linear and _close(logits_function(self.model, torch.float32)(hidden), logits)

    @torch.no_grad()
    def _max_tree_length(self) -> float:
        config = self.model.config.get_text_config()
        kinds = set(getattr(config, "layer_types", None) or ())
        can_switch = self.model.is_backend_compatible() and config._attn_implementation == "sdpa"
        if kinds - {"full_attention", "sliding_attention"} or not can_switch:
            return 0
        # Whatever the config says, the model must be seen to honour a tree's attention and positions.
        chain, tree = _tree([1, 5, 6]), _tree([1, 2, 3, 4], [1, 5, 6])
        _, alone = self._run(chain, torch.tensor(chain.paths[-1], device=self.device))
        self.model.set_attn_implementation(BY_BRANCH)
        nodes = torch.tensor(tree.paths[-1], device=self.device)
        if not all(_close(self._run(tree, nodes, arrange=each)[1], alone) for each in (by_branch, by_mask)):
            self.model.set_attn_implementation("sdpa")
            return 0
        window = None if kinds == {"full_attention"} else getattr(config, "sliding_window", None)
        return min(window or math.inf, rope_switch(config) or math.inf)


def _tree(*sequences: list[int]) -> PrefixTree:
    tree = PrefixTree()
    for sequence in sequences:
        tree.add(sequence)
    return tree


def _close(found: Tensor, expected: Tensor) -> bool:
    return found.shape == expected.shape and bool(
        (found - expected).abs().max() <= 1e-4 * expected.abs().max()
    )
