"""A decoder's batch as one row: no padding, and every common prefix computed once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from rewardline_server.models.batcher import Encoded
from rewardline_server.models.windows import shared_length
from rewardline_torch.attention import by_branch
from rewardline_torch.prefix_tree import PrefixTree


@dataclass
class PackedEngine:
    model: Any
    """A sequence classifier whose `score` reads the last token, and whose attention is `BY_BRANCH`."""
    budget: int

    def pick(self, waiting: Sequence[Encoded]) -> list[int]:
        """Whole groups, oldest first. The first counts its prompt once, and may take twice the budget."""
        groups: dict[Hashable, list[int]] = {}
        for at, each in enumerate(waiting):
            groups.setdefault(each.prompt, []).append(at)
        oldest, *others = groups.values()
        first = waiting[0].fields["input_ids"]
        picked, tokens = [0], len(first)
        for at in oldest[1:]:
            tokens += len(waiting[at]) - shared_length(first, waiting[at].fields["input_ids"])
            if tokens > 2 * self.budget:
                return picked
            picked.append(at)
        for group in others:
            tokens += sum(len(waiting[at]) for at in group)
            if tokens > self.budget:
                break
            picked += group
        return picked

    @torch.inference_mode()
    def run(self, batch: Sequence[Encoded]) -> list[Any]:
        device, tree, ends = self.model.device, PrefixTree(), [0] * len(batch)
        for at in sorted(range(len(batch)), key=lambda at: list(batch[at].fields["input_ids"])):
            tree.add(batch[at].fields["input_ids"])
            ends[at] = tree.paths[-1][-1]
        tokens = torch.tensor([tree.tokens], device=device)
        hidden = self.model.base_model(
            input_ids=tokens, use_cache=False, **by_branch(tree, device)
        ).last_hidden_state
        return list(self.model.score(hidden[0, ends]).float().tolist())
