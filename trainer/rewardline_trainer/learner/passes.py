"""Run a model over a batch's rows, in micro-batches that are shared among the ranks."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rewardline_torch.prefix_tree import PrefixTree
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.learner.batch import Batch
from rewardline_trainer.model.packing import pack
from rewardline_trainer.model.policy import Outputs, Policy, Targets


def micro_batches(
    policy: Policy, batch: Batch, rows: Sequence[int], config: TrainConfig, entropy: bool = False
) -> Iterator[tuple[list[int], Outputs]]:
    """This rank's share of `rows`, a few at a time, with the policy's outputs for them.

    FSDP needs every rank in each pass, so a rank with fewer passes than another runs empty ones.
    """
    episodes = [[each for each in batch.rollouts[row].episode.sequences if each.logprobs] for row in rows]
    inputs, ranks = [[each.token_ids[:-1] for each in episode] for episode in episodes], policy.ranks
    packed = pack(inputs, policy.sharing, config.micro_batch_tokens, ranks.rank, ranks.size)
    passes_by_rank = ranks.gather(lambda: [len(trees) for _, trees in packed])
    for index, counts in enumerate(zip_longest(*passes_by_rank, fillvalue=0)):
        members, trees = packed[index] if index < len(packed) else ([], [])
        targets = [Targets(each.sampled_places, each.sampled_ids) for at in members for each in episodes[at]]
        remaining = iter(targets)
        passes = [(tree, list(islice(remaining, len(tree.paths)))) for tree in trees]
        passes += [(PrefixTree([0], [0], [[0]]), [Targets([1], [0])])] * (max(counts) - len(trees))
        outputs = [policy(tree, wanted, config.temperature, entropy) for tree, wanted in passes]
        lengths = [[len(each.logprobs) for each in episodes[at]] for at in members]
        logprob, *others = zip(*outputs, strict=True)
        optional = (None if each[0] is None else _join(each, lengths) for each in others)
        yield [rows[at] for at in members], Outputs(_join(logprob, lengths), *optional)


def _join(passes: Sequence[Tensor], lengths: list[list[int]]) -> Tensor:
    """Join each episode's sequences into one row. `lengths[e][s]` counts a sequence's sampled tokens."""
    sequences = [row for output in passes for row in output]
    sizes = [size for episode in lengths for size in episode]
    # An empty pass adds no token, but stays in the graph, so that this rank joins its backward pass too.
    sizes += [0] * (len(sequences) - len(sizes))
    flat = torch.cat([row[:size] for row, size in zip(sequences, sizes, strict=True)])
    return pad_sequence(list(flat.split([sum(episode) for episode in lengths] or [0])), batch_first=True)


@torch.no_grad()
def logprobs_and_values(
    policy: Policy, batch: Batch, rows: Sequence[int], config: TrainConfig
) -> tuple[Tensor, Tensor | None]:
    """Log-probabilities and any critic's values, in the batch's shape and 0 outside `rows`."""
    both = torch.zeros(2, *batch.mask.shape)
    for members, outputs in micro_batches(policy, batch, rows, config):
        for store, output in zip(both, (outputs.logprob, outputs.value), strict=True):
            if members and output is not None:
                store[members, : output.shape[1]] = output.cpu()
    policy.ranks.sum_(both)
    return both[0], both[1] if policy.value_head else None
