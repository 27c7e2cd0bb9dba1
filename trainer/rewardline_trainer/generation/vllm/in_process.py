"""Sampling with a vLLM engine in this process."""

import logging
import os
from typing import Any

import torch

from rewardline.errors import RewardlineError
from rewardline_torch.devices import pick_dtype
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.generation.interface import Completion, Request
from rewardline_trainer.generation.local import LocalGenerator
from rewardline_trainer.generation.vllm.settings import (
    REQUIRED,
    TEXT_ONLY,
    finish_reason,
    sampling_parameters,
)
from rewardline_trainer.model.export import in_checkpoint_format, wire_weights
from rewardline_trainer.model.policy import Policy


class VllmGenerator(LocalGenerator):
    def __init__(
        self, policy: Policy | None, config: TrainConfig, device: torch.device, max_length: int
    ) -> None:
        """Without a policy it samples from `config.model` as that is stored."""
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # weights are handed over as tensors
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        from vllm import LLM  # reads the settings above as it loads

        # On every update vLLM would warn of each layer that has no weights of its own to load.
        is_tied = policy and getattr(policy.model.config, "tie_word_embeddings", False)
        empty = ("RotaryEmbedding", "ParallelLMHead") if is_tied else ("RotaryEmbedding",)
        reload_log = logging.getLogger("vllm.model_executor.model_loader.reload.layerwise")
        reload_log.addFilter(lambda record: not record.getMessage().startswith(empty))
        on_cpu = device.type == "cpu"
        arguments = {
            **REQUIRED,
            **TEXT_ONLY,
            "model": config.model,
            "dtype": pick_dtype(config.dtype, device),
            "max_model_len": max_length,
            "enforce_eager": on_cpu,
            "enable_sleep_mode": policy is not None and not on_cpu,
            "gpu_memory_utilization": config.generator.gpu_memory_utilization,
        }
        if device.index:
            arguments["device_ids"] = [device.index]
        arguments |= config.generator.engine_args
        self._policy, self._sleeps, self._asleep = policy, arguments["enable_sleep_mode"], False
        self._llm = LLM(**arguments)
        self._requests: dict[str, Request] = {}
        super().__init__(self._llm.llm_engine.model_config.max_model_len)

    def sleep(self) -> None:
        if self._sleeps:
            self._llm.sleep(level=2)  # drops the weights too: `update_weights` loads new ones
            self._asleep = True

    def update_weights(self) -> None:
        if self._policy is None:
            return
        if self._asleep:
            torch.cuda.empty_cache()  # vLLM has its own allocator, and cannot use what PyTorch's holds
            self._llm.wake_up(tags=["weights"])
        weights = in_checkpoint_format(self._policy, wire_weights(self._policy))
        self._llm.collective_rpc("reload_weights", kwargs={"weights_iterator": weights})
        if self._asleep:
            torch.cuda.empty_cache()
            self._llm.wake_up(tags=["kv_cache"])
            self._asleep = False
        if not self._llm.reset_prefix_cache():
            raise RewardlineError("vLLM kept its prefix cache, which was computed with the old weights")

    def _add(self, request: Request) -> None:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        parameters = SamplingParams(
            **sampling_parameters(request), detokenize=False, output_kind=RequestOutputKind.FINAL_ONLY
        )
        self._requests[name := str(id(request))] = request
        # The engine itself, because `LLM.generate` returns nothing until all is done.
        self._llm.llm_engine.add_request(
            name, {"type": "token", "prompt_token_ids": request.prompt}, parameters
        )

    def _step(self) -> list[tuple[Request, Completion]]:
        return [
            (self._requests.pop(output.request_id), _completion(output.outputs[0]))
            for output in self._llm.llm_engine.step()
            if output.finished
        ]


def _completion(output: Any) -> Completion:
    logprobs = [step[token].logprob for step, token in zip(output.logprobs, output.token_ids, strict=True)]
    return Completion(list(output.token_ids), logprobs, finish_reason(output.finish_reason))
