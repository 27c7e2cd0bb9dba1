"""Which sequences a rank computes, and which of them share a pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from rewardline_torch.prefix_tree import PrefixTree

# Every sequence attends to a copy of its path's keys, so total path length is limited to this many budgets.
PATH_BUDGETS = 4


@dataclass(frozen=True)
class Sharing:
    """Where a model may run on a tree, and where that pays."""

    max_length: float
    """Longer sequences run alone: a tree would override a sliding window. 0 forbids sharing."""
    full_pass: float
    """A pass of this many tokens keeps the device busy, so a larger one is only worth a long common prefix."""
    dense_nodes: float
    """The size of tree at which attention under a dense mask costs as much as the rest of the model."""

    def should_add(self, tree: PrefixTree, sequence: Sequence[int], budget: int) -> bool:
        shared = tree.shared(sequence)
        nodes = len(tree.tokens) + len(sequence) - shared
        return (
            max(len(sequence), len(tree.paths[-1])) <= self.max_length
            and nodes <= budget
            and sum(map(len, tree.paths)) + len(sequence) <= PATH_BUDGETS * budget
            and (nodes <= self.full_pass or shared > self.full_pass / 4)
        )


def pack(
    episodes: Sequence[Sequence[list[int]]], sharing: Sharing, budget: int, rank: int = 0, ranks: int = 1
) -> list[tuple[list[int], list[PrefixTree]]]:
    """A rank's micro-batches: the indices of some episodes, and trees that hold their sequences in order.

    The sorted episodes are cut into shares with equal token counts, which keeps most groups together. An
    episode is never split, so a micro-batch has several trees if that episode's sequences do not fit one.
    """
    packed: list[tuple[list[int], list[PrefixTree]]] = []
    sizes = [sum(map(len, episode)) for episode in episodes]
    total, before = sum(sizes), 0
    for index in sorted(range(len(episodes)), key=lambda index: list(episodes[index])):
        middle = before + sizes[index] // 2
        before += sizes[index]
        if middle * ranks // total != rank:
            continue
        first, *others = episodes[index]
        trees = packed[-1][1] if packed else []
        if len(trees) != 1 or not sharing.should_add(trees[0], first, budget):
            packed.append(([], [PrefixTree()]))
        members, trees = packed[-1]
        members.append(index)
        trees[0].add(first)
        for sequence in others:
            if not sharing.should_add(trees[-1], sequence, budget):
                trees.append(PrefixTree())
            trees[-1].add(sequence)
    return packed
