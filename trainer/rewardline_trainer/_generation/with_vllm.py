"""Sampling with a vLLM engine in this process."""

import logging
import os
from collections.abc import Sequence

from rewardline._errors import RewardlineError
from rewardline_trainer._config import GeneratorConfig
from rewardline_trainer._generation import Completion, Sampling
from rewardline_trainer._policy import Policy


class VllmGenerator:
    def __init__(self, policy: Policy, model: str, max_length: int, config: GeneratorConfig) -> None:
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # weights are handed over as tensors
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        from vllm import LLM  # reads the settings above as it loads

        # On every update vLLM would warn of each layer that has no weights of its own to load.
        empty = (
            "RotaryEmbedding",
            *(["ParallelLMHead"] if getattr(policy.model.config, "tie_word_embeddings", False) else []),
        )
        reload_log = logging.getLogger("vllm.model_executor.model_loader.reload.layerwise")
        reload_log.addFilter(lambda record: not record.getMessage().startswith(empty))
        on_cpu = policy.device.type == "cpu"
        arguments = {
            "model": model,
            "dtype": policy.dtype,
            "max_model_len": max_length,
            "enforce_eager": on_cpu,
            "gpu_memory_utilization": config.gpu_memory_utilization,
            "skip_tokenizer_init": True,
            "logprobs_mode": "processed_logprobs",  # the default ignores temperature
            "generation_config": "vllm",  # or the model's own top-k and penalties apply
            "hf_overrides": {"head_dtype": "float32"},
        }
        self._policy = policy
        self._engine = LLM(**arguments | config.engine_args)
        self.update_weights()  # the policy may come from a checkpoint

    def update_weights(self) -> None:
        weights = ((name, weight.detach()) for name, weight in self._policy.model.named_parameters())
        self._engine.collective_rpc("reload_weights", kwargs={"weights_iterator": weights})
        if not self._engine.reset_prefix_cache():
            raise RewardlineError("vLLM kept its prefix cache, which was computed with the old weights")

    def generate(self, prompts: Sequence[list[int]], sampling: Sampling) -> list[Completion]:
        from vllm import SamplingParams

        params = [
            SamplingParams(
                n=sampling.n,
                max_tokens=sampling.max_tokens,
                temperature=sampling.temperature,
                stop_token_ids=sorted(sampling.stop_ids),
                seed=sampling.seed + index * sampling.n,  # a prompt's completions take consecutive seeds
                logprobs=0,
                detokenize=False,
            )
            for index in range(len(prompts))
        ]
        requests = self._engine.generate(
            [{"prompt_token_ids": ids} for ids in prompts], params, use_tqdm=False
        )
        completions = []
        for output in (output for request in requests for output in request.outputs):
            if output.finish_reason not in ("stop", "length"):
                raise RewardlineError(f"vLLM gave up on a completion: {output.finish_reason}")
            logprobs = [
                step[token].logprob for step, token in zip(output.logprobs, output.token_ids, strict=True)
            ]
            completions.append(Completion(list(output.token_ids), logprobs, output.finish_reason))
        return completions
