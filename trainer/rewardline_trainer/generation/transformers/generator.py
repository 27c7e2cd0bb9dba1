"""Sampling with the transformers model itself."""

import copy
from collections import defaultdict
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rewardline_trainer.generation.interface import Completion, Request
from rewardline_trainer.generation.local import LocalGenerator
from rewardline_trainer.generation.transformers.batch import DecodeBatch
from rewardline_trainer.model.export import sampling_weights
from rewardline_trainer.model.logprobs import keep_in_fp32
from rewardline_trainer.model.policy import Policy

FEW_ROWS = 128


class TransformersGenerator(LocalGenerator):
    def __init__(self, policy: Policy, max_length: int, batch_size: int | None = None) -> None:
        super().__init__(max_length)
        self._policy = policy
        self._batch_size = batch_size or (32 if policy.device.type == "cpu" else 256)
        self._model, self._places = _without_weights(policy)
        self._waiting: list[Request] = []
        self._busy: list[DecodeBatch] = []

    def sleep(self) -> None:
        for places in self._places.values():
            for module, attribute in places:
                setattr(module, attribute, None)

    def update_weights(self) -> None:
        """A weight that needs no rounding, merging or gathering is shared with the policy."""
        head = self._model.get_output_embeddings()
        for name, weight in sampling_weights(self._policy):
            for module, attribute in self._places[name]:
                dtype = torch.float32 if module is head else self._policy.dtype
                setattr(module, attribute, nn.Parameter(weight.to(dtype), requires_grad=False))

    def _add(self, request: Request) -> None:
        if request.cache is None:
            self._waiting.append(request)
            return
        batch = request.cache.batch
        if batch.is_idle:
            self._busy.append(batch)
        batch.rejoin(request)

    @torch.inference_mode()
    def _step(self) -> list[tuple[Request, Completion]]:
        """A new batch starts only while all the others have ended or wait for their environments."""
        if not self._busy:
            sampling = self._waiting[0].sampling
            requests = [each for each in self._waiting if each.sampling == sampling][: self._batch_size]
            started = set(requests)
            self._waiting = [each for each in self._waiting if each not in started]
            self._busy.append(DecodeBatch(self._model, self._policy.sharing, requests))
        ended = self._busy[0].step()
        if self._busy[0].is_idle:
            del self._busy[0]
        return ended


def _without_weights(policy: Policy) -> tuple[Any, dict[str, list[tuple[nn.Module, str]]]]:
    """The model with no adapter, sharding or weights, and the places in it of each of the policy's weights."""
    config = copy.deepcopy(policy.model.config)
    config.get_text_config().output_router_logits = False
    with torch.device("meta"):
        model = type(policy.model)(config).eval()
    for name, buffer in policy.model.named_buffers(remove_duplicate=False):
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, buffer)

    given = policy.plain_parameters()
    first_names = {id(weight): name for name, weight in model.named_parameters()}
    places = defaultdict(list)
    for name, weight in model.named_parameters(remove_duplicate=False):
        owner, _, attribute = name.rpartition(".")
        source = name if name in given else first_names[id(weight)]  # a tied weight has several names
        places[source].append((model.get_submodule(owner), attribute))

    if policy.dtype != torch.float32:
        keep_in_fp32(model.get_output_embeddings())
    elif policy.device.type == "cpu":
        for module in model.modules():
            if type(module) is nn.Linear:
                module.forward = partial(_linear_on_few_rows, module)  # type: ignore[method-assign]
    return model, places


def _linear_on_few_rows(layer: nn.Linear, input: Tensor) -> Tensor:
    """With as few rows as a decoding step has, CPU BLAS computes `W @ x.T` up to twice as fast as `x @ W.T`."""
    rows = input.reshape(-1, layer.in_features)
    if len(rows) > FEW_ROWS:
        return nn.functional.linear(input, layer.weight, layer.bias)
    output = (layer.weight @ rows.T).T.contiguous().view(*input.shape[:-1], layer.out_features)
    return output if layer.bias is None else output + layer.bias
