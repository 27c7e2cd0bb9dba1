"""Sequences merged into one row in which every common prefix appears once.

A group shares its prompt, prompts share their system message, and completions often begin alike. Each
token keeps its own position and attends only to its ancestors, so its logits are those of the plain pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass
class PrefixTree:
    """Nodes in depth-first order, which adding sequences in sorted order gives."""

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    """For each sequence added, the node of each of its tokens."""

    def shared(self, sequence: Sequence[int]) -> int:
        """How many of `sequence`'s first tokens lie on the last path."""
        last = self.paths[-1] if self.paths else []
        pairs = enumerate(zip(last, sequence, strict=False))
        return next(
            (at for at, (node, token) in pairs if self.tokens[node] != token), min(len(last), len(sequence))
        )

    def add(self, sequence: Sequence[int]) -> None:
        shared, start = self.shared(sequence), len(self.tokens)
        self.tokens += sequence[shared:]
        self.positions += range(shared, len(sequence))
        self.paths.append([*(self.paths[-1][:shared] if shared else []), *range(start, len(self.tokens))])

    @property
    def is_chain(self) -> bool:
        return self.positions[-1] == len(self.tokens) - 1

    def ancestors(self, device: torch.device) -> Tensor:
        """[nodes, nodes]: whether the column is the row's node or one of its ancestors."""
        last_descendant = [0] * len(self.tokens)
        for path in self.paths:
            for node in path:
                last_descendant[node] = max(last_descendant[node], path[-1])
        nodes = torch.arange(len(self.tokens), device=device)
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
    for index in sorted(range(len(sequences)), key=lambda index: sequences[index]):
        if not packed or not sharing.pays(packed[-1][1], sequences[index], budget):
            packed.append(([], PrefixTree()))
        members, tree = packed[-1]
        members.append(index)
        tree.add(sequences[index])
    return packed
