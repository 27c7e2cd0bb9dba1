"""A decoder's batch as one row: no padding, and every common prefix computed once.

The row is a prefix tree. Attention runs branch by branch, so its cost is that of the plain passes or less.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from rewardline._prefix_tree import PrefixTree
from rewardline_server.models.batcher import Encoded

ATTENTION = "rewardline_branches"


@dataclass(frozen=True)
class Branch:
    """The nodes that one sequence adds to the row."""

    nodes: slice
    visible: Tensor | None
    """All the sequence's nodes, or `None` if it shares none."""
    mask: Tensor | None


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any,
    *,
    branches: list[Branch],
    **options: Any,
) -> tuple[Tensor, None]:
    if any(options.get(name) is not None for name in ("softcap", "s_aux", "sliding_window")):
        raise NotImplementedError
    outputs = []
    for branch in branches:
        keys, values = (
            each[:, :, branch.nodes] if branch.visible is None else each.index_select(2, branch.visible)
            for each in (key, value)
        )
        output = torch.nn.functional.scaled_dot_product_attention(
            query[:, :, branch.nodes],
            keys,
            values,
            branch.mask,
            is_causal=branch.mask is None,
            scale=options.get("scaling"),
            enable_gqa=True,
        )
        outputs.append(output.transpose(1, 2))
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(ATTENTION, _attend)


@dataclass
class PackedEngine:
    model: Any
    """A sequence classifier whose `score` reads the last token, and whose attention is `ATTENTION`."""
    budget: int

    def pick(self, waiting: Sequence[Encoded]) -> list[int]:
        """Whole families, oldest first. The first may go over the budget by the tokens that it shares."""
        families: dict[Hashable, list[int]] = {}
        for at, each in enumerate(waiting):
            families.setdefault(each.family, []).append(at)
        first, *others = families.values()
        picked: list[int] = []
        tokens = 0
        for at in first:
            tokens += len(waiting[at]) - (_common(waiting[0], waiting[at]) if picked else 0)
            if picked and tokens > 2 * self.budget:
                return picked
            picked.append(at)
        for family in others:
            if (tokens := tokens + sum(len(waiting[at]) for at in family)) > self.budget:
                break
            picked += family
        return picked

    @torch.inference_mode()
    def run(self, batch: Sequence[Encoded]) -> list[Any]:
        device, tree, branches, ends = self.model.device, PrefixTree(), [], [0] * len(batch)
        for at in sorted(range(len(batch)), key=lambda at: list(batch[at].fields["input_ids"])):
            start = len(tree.tokens)
            tree.add(batch[at].fields["input_ids"])
            path, added = tree.paths[-1], len(tree.tokens) - start
            ends[at] = path[-1]
            if added == len(path):
                branches.append(Branch(slice(start, start + added), None, None))
            elif added:
                mask = torch.full((added, len(path)), -torch.inf, dtype=self.model.dtype, device=device)
                visible = torch.tensor(path, device=device)
                branches.append(
                    Branch(slice(start, start + added), visible, mask.triu(len(path) - added + 1))
                )
        hidden = self.model.base_model(
            input_ids=torch.tensor([tree.tokens], device=device),
            position_ids=torch.tensor([tree.positions], device=device),
            use_cache=False,
            branches=branches,
        ).last_hidden_state
        return list(self.model.score(hidden[0, ends]).float().tolist())


def _common(a: Encoded, b: Encoded) -> int:
    pairs = enumerate(zip(a.fields["input_ids"], b.fields["input_ids"], strict=False))
    return next((at for at, (x, y) in pairs if x != y), min(len(a), len(b)))
