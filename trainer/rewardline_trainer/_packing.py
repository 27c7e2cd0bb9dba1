"""Which sequences share a prefix tree, and the dense mask under which a model runs on one."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rewardline._prefix_tree import PrefixTree


def ancestors(tree: PrefixTree, device: torch.device) -> Tensor:
    """[nodes, nodes]: whether the column is the row's node or one of its ancestors."""
    last_descendant = [0] * len(tree.tokens)
    for path in tree.paths:
        for node in path:
            last_descendant[node] = max(last_descendant[node], path[-1])
    nodes = torch.arange(len(tree.tokens), device=device)
    return (nodes <= nodes[:, None]) & (nodes[:, None] <= torch.tensor(last_descendant, device=device))


def attention_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """[queries, keys] booleans as the additive 4-D mask that transformers passes on untouched."""
    bias = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
    return bias.masked_fill_(~visible, torch.finfo(dtype).min)[None, None]


@dataclass(frozen=True)
class Sharing:
    """Where a model may run on a tree, and what that costs, in units of one token's matrix multiplies."""

    max_length: float
    """Longer sequences run alone: a tree's mask would override a sliding window. 0 forbids sharing."""
    dense_nodes: float
    """The size of tree at which masked attention costs as much as the rest of the model."""
    pass_cost: float
    """The fixed cost of one more pass."""

    def pays(self, tree: PrefixTree, sequence: Sequence[int], budget: int) -> bool:
        """Whether `sequence` may join `tree`, and is cheaper there than in a pass of its own."""
        before = len(tree.tokens)
        after = before + len(sequence) - tree.shared(sequence)
        if max(len(sequence), len(tree.paths[-1])) > self.max_length or after > budget:
            return False
        joined = self._cost(after, dense=True) - self._cost(before, dense=not tree.is_chain)
        return joined <= self._cost(len(sequence), dense=False) + self.pass_cost

    def _cost(self, nodes: int, dense: bool) -> float:
        return nodes + nodes**2 / self.dense_nodes / (1 if dense else 2)


def pack(
    sequences: Sequence[Sequence[int]], sharing: Sharing, budget: int
) -> list[tuple[list[int], PrefixTree]]:
    """Trees that cover `sequences`, each with the indices of those it holds."""
    packed: list[tuple[list[int], PrefixTree]] = []
    for index in sorted(range(len(sequences)), key=lambda index: list(sequences[index])):
        if not packed or not sharing.pays(packed[-1][1], sequences[index], budget):
            packed.append(([], PrefixTree()))
        members, tree = packed[-1]
        members.append(index)
        tree.add(sequences[index])
    return packed
