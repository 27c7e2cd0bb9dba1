"""Episodes that are decoded together. One that waits for its environment leaves the batch, and later rejoins it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rewardline_torch.prefix_tree import PrefixTree
from rewardline_trainer.generation.interface import Completion, Request, Sampling
from rewardline_trainer.generation.transformers.decoders import Parked, RowDecoder, TreeDecoder
from rewardline_trainer.model.packing import Sharing


class TurnCache(NamedTuple):
    batch: "DecodeBatch"
    parked: Parked


@dataclass
class _Turn:
    request: Request
    branch: int
    uniforms: Tensor
    """One random number for each token that it may sample."""
    completion: Completion = field(default_factory=lambda: Completion([], [], "length"))


class DecodeBatch:
    def __init__(self, model: Any, sharing: Sharing, requests: Sequence[Request]) -> None:
        self._model, self._sharing = model, sharing
        self._resumable = any(request.may_continue for request in requests) and _has_only_attention(model)
        self._first = requests
        self._returning: list[Request] = []
        self._turns: list[_Turn] = []
        prompts = self._prompts = list(dict.fromkeys(tuple(request.prompt) for request in requests))
        nodes = _distinct_tokens(prompts) + sum(request.max_tokens for request in requests)
        as_tree = nodes <= sharing.dense_nodes and all(map(self._fits_a_tree, requests))
        self._decoder = TreeDecoder(model) if as_tree else RowDecoder(model, self._resumable)

    @property
    def is_idle(self) -> bool:
        return not (self._first or self._turns or self._returning)

    def rejoin(self, request: Request) -> None:
        self._returning.append(request)

    def step(self) -> list[tuple[Request, Completion]]:
        """Sample a token for every turn under way, and give those that end with it."""
        logits = self._start() if self._first else self._extend()
        turns, self._turns, ended = self._turns, [], []
        uniforms = torch.stack([turn.uniforms[len(turn.completion.token_ids)] for turn in turns])
        sampling = turns[0].request.sampling
        tokens, logprobs = _sample(logits, [turn.branch for turn in turns], uniforms, sampling.temperature)
        for turn, token, logprob in zip(turns, tokens, logprobs, strict=True):
            request, completion = turn.request, turn.completion
            completion.token_ids.append(token)
            completion.logprobs.append(logprob)
            if token in sampling.stop_ids:
                completion.finish_reason = "stop"
            elif len(completion.token_ids) < request.max_tokens:
                self._turns.append(turn)
                continue
            if request.may_continue and self._resumable:
                completion.cache = TurnCache(self, self._decoder.park(turn.branch))
            ended.append((request, completion))
        return ended

    def _start(self) -> Tensor:
        self._turns = [_begin(request, self._prompts.index(tuple(request.prompt))) for request in self._first]
        self._first = []
        return self._decoder.start(list(map(list, self._prompts)))

    def _extend(self) -> Tensor:
        grown: dict[tuple[int, int], int] = {}
        for turn in self._turns:
            turn.branch = grown.setdefault((turn.branch, turn.completion.token_ids[-1]), len(grown))
        resumed: list[tuple[Parked, list[int]]] = []
        if self._outgrows_the_tree():
            resumed = [(self._decoder.park(parent), [token]) for parent, token in grown]
            grown, self._decoder = {}, RowDecoder(self._model, resumable=True)
        branches: dict[tuple[int, ...], int] = {}
        for request in self._returning:
            prompt, parked = tuple(request.prompt), request.cache.parked
            if prompt not in branches:
                branches[prompt] = len(grown) + len(resumed)
                resumed.append((parked, request.prompt[parked.length :]))
            self._turns.append(_begin(request, branches[prompt]))
        self._returning = []
        return self._decoder.extend([parent for parent, _ in grown], [token for _, token in grown], resumed)

    def _outgrows_the_tree(self) -> bool:
        if not (isinstance(self._decoder, TreeDecoder) and self._returning):
            return False
        added = sum(len(request.prompt) - request.cache.parked.length for request in self._returning)
        too_large = self._decoder.nodes + added > 2 * self._sharing.dense_nodes
        return too_large or not all(map(self._fits_a_tree, self._returning))

    def _fits_a_tree(self, request: Request) -> bool:
        return len(request.prompt) + request.max_tokens <= self._sharing.max_length


def _distinct_tokens(prompts: list[tuple[int, ...]]) -> int:
    """The size of the prompts' prefix tree."""
    tree = PrefixTree()
    for prompt in sorted(prompts):
        tree.add(prompt)
    return len(tree.tokens)


def _has_only_attention(model: Any) -> bool:
    """Whether its cache is keys and values alone. A recurrent layer's state is not parked."""
    kinds = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    return kinds <= {"full_attention", "sliding_attention"} and not model._is_stateful


def _begin(request: Request, branch: int) -> _Turn:
    if request.turn == 0:
        return _Turn(request, branch, _first_uniforms(request.sampling)[request.episode])
    generator = torch.Generator().manual_seed(request.seed)
    return _Turn(request, branch, torch.rand(request.max_tokens, generator=generator))


@lru_cache(maxsize=1)
def _first_uniforms(sampling: Sampling) -> Tensor:
    generator = torch.Generator().manual_seed(sampling.seed)
    return torch.rand(sampling.episodes, sampling.max_tokens, generator=generator)


def _sample(
    logits: Tensor, branches: list[int], uniforms: Tensor, temperature: float
) -> tuple[list[int], list[float]]:
    """A token for each row from its branch's logits, by inverse CDF: `multinomial` is several times slower."""
    logprobs = (logits / (temperature or 1)).log_softmax(-1)
    if temperature == 0:
        tokens = logprobs.argmax(-1)[branches]
    else:
        cdf = logprobs.exp().cumsum(-1)[branches]
        tokens = torch.searchsorted(cdf, (1 - uniforms.to(cdf.device)[:, None]) * cdf[:, -1:]).squeeze(1)
    return tokens.tolist(), logprobs[branches, tokens].tolist()
