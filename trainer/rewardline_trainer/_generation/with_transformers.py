"""Sampling with the transformers model itself."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rewardline_trainer._generation import Completion, Sampling
from rewardline_trainer._generation.decoders import BatchDecoder, TreeDecoder
from rewardline_trainer._policy import Policy


class TransformersGenerator:
    def __init__(self, policy: Policy, batch_size: int | None = None) -> None:
        self._policy = policy
        self._batch_size = batch_size or (32 if policy.device.type == "cpu" else 256)
        self._model, self._copied = _sampling_copy(policy)

    @torch.no_grad()
    def update_weights(self) -> None:
        for ours, theirs in self._copied:
            ours.copy_(theirs)

    @torch.inference_mode()
    def generate(self, prompts: Sequence[list[int]], sampling: Sampling) -> list[Completion]:
        random = torch.Generator().manual_seed(sampling.seed)
        draws = torch.rand(len(prompts) * sampling.n, sampling.max_tokens, generator=random)
        rows = [prompt for prompt in prompts for _ in range(sampling.n)]
        completions = []
        for start in range(0, len(rows), self._batch_size):
            batch = slice(start, start + self._batch_size)
            completions += self._sample(rows[batch], draws[batch].to(self._policy.device), sampling)
        return completions

    def _sample(self, rows: Sequence[list[int]], draws: Tensor, sampling: Sampling) -> list[Completion]:
        prompts = [list(prompt) for prompt in dict.fromkeys(map(tuple, rows))]
        decoder = self._decoder(prompts, len(rows), sampling.max_tokens)
        logits = decoder.start(prompts)
        completions = [Completion([], [], "length") for _ in rows]
        active = {row: prompts.index(prompt) for row, prompt in enumerate(rows)}  # unfinished row: its branch

        for step in range(sampling.max_tokens):
            tokens, logprobs = _draw(
                logits, list(active.values()), draws[list(active), step], sampling.temperature
            )
            branches: dict[tuple[int, int], int] = {}
            for (row, parent), token, logprob in zip(list(active.items()), tokens, logprobs, strict=True):
                completions[row].token_ids.append(token)
                completions[row].logprobs.append(logprob)
                if token in sampling.stop_ids:
                    completions[row].finish_reason = "stop"
                    del active[row]
                else:
                    active[row] = branches.setdefault((parent, token), len(branches))
            if not active or step + 1 == sampling.max_tokens:
                break
            logits = decoder.extend(*torch.tensor(list(branches), device=logits.device).T)
        return completions

    def _decoder(self, prompts: list[list[int]], rows: int, max_tokens: int) -> TreeDecoder | BatchDecoder:
        sharing = self._policy.sharing
        allowed = max(map(len, prompts)) + max_tokens <= sharing.max_length
        cheap = sum(map(len, prompts)) + rows * max_tokens <= sharing.dense_nodes
        return (TreeDecoder if allowed and cheap else BatchDecoder)(self._model)


def _draw(
    logits: Tensor, branches: list[int], draws: Tensor, temperature: float
) -> tuple[list[int], list[float]]:
    """A token for each row from its branch's logits, by inverse CDF: `multinomial` is several times slower."""
    logprobs = (logits / (temperature or 1)).log_softmax(-1)
    if temperature == 0:
        tokens = logprobs.argmax(-1)[branches]
    else:
        cdf = logprobs.exp().cumsum(-1)[branches]
        tokens = torch.searchsorted(cdf, (1 - draws[:, None]) * cdf[:, -1:]).squeeze(1)
    return tokens.tolist(), logprobs[branches, tokens].tolist()


def _sampling_copy(policy: Policy) -> tuple[Any, list[tuple[Tensor, Tensor]]]:
    """The model in the compute dtype, with its fp32 head, and the pairs of weights that an update copies.

    In fp32 the copy shares every weight with the policy.
    """
    head = policy.model.get_output_embeddings()
    ours = {
        id(weight): nn.Parameter(weight.detach().to(policy.dtype), False)
        for weight in policy.model.parameters()
    }
    model = copy.deepcopy(policy.model, {**ours, id(head): head})
    if policy.device.type == "cpu" and policy.dtype == torch.float32:
        model.set_output_embeddings(copy.copy(head))
        del model.get_output_embeddings().forward
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _FewRowsLinear
    pairs = [(ours[id(weight)], weight) for weight in policy.model.parameters()]
    return model, [(a, b) for a, b in pairs if a.data_ptr() != b.data_ptr()]


class _FewRowsLinear(nn.Linear):
    """With as few rows as a decoding step has, CPU BLAS computes `W @ x.T` up to twice as fast as `x @ W.T`."""

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        if len(rows) > 128:
            return super().forward(input)
        output = (self.weight @ rows.T).T.contiguous().view(*input.shape[:-1], self.out_features)
        return output if self.bias is None else output + self.bias
