"""A sequence classifier's logits for a sample, from a model hosted here or by vLLM."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers

from rewardline import ConfigError
from rewardline_server.models.batcher import Batcher, Encoded, Engine
from rewardline_server.models.inputs import InputBuilder
from rewardline_server.models.loading import choose_engine, choose_placement, load_weights, prepare
from rewardline_server.models.settings import ClassifierSettings
from rewardline_server.remote.http_client import RemoteError, shared_client, with_path

VLLM_CONCURRENCY = 256


class Classifier:
    def __init__(self, settings: ClassifierSettings) -> None:
        name, source = settings.model, settings.source
        config = transformers.AutoConfig.from_pretrained(name, **source)
        self.inputs = InputBuilder.for_classifier(settings, config.get_text_config())
        labels = config.id2label
        self.labels: list[str] = [labels[at] for at in range(len(labels))]
        self.run: Batcher | _OnVllm
        if settings.url:
            if self.inputs.form == "pair":
                raise ConfigError("vLLM's /classify takes no text pairs; host this model here", "backend")
            self.run = _OnVllm(settings.url, settings.api_key_env, settings.timeout)
        else:
            self.run = Batcher(_load_engine(settings, config))


def _load_engine(settings: ClassifierSettings, config: Any) -> Engine:
    device, dtype = choose_placement(str(settings.device), settings.dtype)
    model = prepare(
        load_weights(_auto_class(config), settings.model, dtype, **settings.source), device, dtype
    )
    model.config.use_cache = False

    def forward(**inputs: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = model(**inputs).logits
        return logits[:, None] if logits.ndim == 1 else logits  # ArmoRM's have no axis for the label

    return choose_engine(model, forward, settings.batch_tokens, settings.share_prefixes)


def _auto_class(config: Any) -> Any:
    """A model with code of its own may offer its scalar head as `AutoModel`, as Qwen2.5-Math-RM does."""
    offered = getattr(config, "auto_map", None) or {}
    if "AutoModelForSequenceClassification" not in offered and "Reward" in offered.get("AutoModel", ""):
        return transformers.AutoModel
    return transformers.AutoModelForSequenceClassification


class _OnVllm:
    """Sends token ids, so that the input is the one a hosted model would get. vLLM does the batching."""

    def __init__(self, url: str, key_variable: str | None, seconds: float) -> None:
        self._server = shared_client(with_path(url, "/classify"), key_variable, VLLM_CONCURRENCY, None)
        self._seconds, self._encoder = seconds, ThreadPoolExecutor(1, "encode")

    async def __call__(self, encode: Callable[[], Encoded]) -> tuple[Any, Encoded]:
        encoded = await asyncio.wrap_future(self._encoder.submit(encode))
        answer = await self._server.post(
            {"input": encoded.fields["input_ids"], "use_activation": False}, self._seconds
        )
        try:
            return [float(logit) for logit in answer["data"][0]["probs"]], encoded
        except (LookupError, TypeError, ValueError):
            raise RemoteError("the answer is not that of vLLM's /classify") from None
