"""Unit-length embeddings from a sentence-transformers model, behind the batcher."""

import asyncio
import math
from functools import lru_cache, partial
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import is_sentence_transformer_model

from rewardline_server.models.batcher import Batcher
from rewardline_server.models.inputs import InputBuilder, check_max_length
from rewardline_server.models.loading import choose_engine, choose_placement, load_weights, prepare
from rewardline_server.models.settings import ModelSettings
from rewardline_server.models.windows import run_windows

TEXTS_REMEMBERED = 1024

Embedding = tuple[list[float], dict[str, Any]]
"""A vector, and the details of its input."""


class Embedder:
    def __init__(self, settings: ModelSettings) -> None:
        name, source = settings.model, settings.source
        device, dtype = choose_placement(str(settings.device), settings.dtype)
        model = SentenceTransformer(name, device=str(device), model_kwargs={"dtype": dtype}, **source)
        backbone = model.transformers_model
        load_weights(type(backbone), name, "auto", **source)  # the library only warns of missing weights
        if not is_sentence_transformer_model(name, revision=settings.revision):
            pooling: Any = model[-1]
            pooling.pooling_mode = "mean"  # the library would take a decoder's last token
        self._model = prepare(model, device, dtype)

        check_max_length(settings.max_length, model.config)
        max_length = settings.max_length or model.max_seq_length or model.tokenizer.model_max_length
        self._inputs = InputBuilder(model.tokenizer, "completion", max_length, "auto")
        self._batcher = Batcher(choose_engine(backbone, self._forward, settings.batch_tokens, share=False))
        self._remembered = lru_cache(TEXTS_REMEMBERED)(self._start)

    async def __call__(self, text: str) -> Embedding:
        """A group's samples share their answer, which is embedded once."""
        try:
            return await asyncio.shield(self._remembered(text))
        except Exception:
            self._remembered.cache_clear()  # a failure is not remembered
            raise

    def _start(self, text: str) -> asyncio.Task[Embedding]:
        return asyncio.create_task(self._embed(text))

    async def _embed(self, text: str) -> Embedding:
        """A long text's vector is the mean of its windows'."""
        vectors, details = await run_windows(self._batcher, partial(self._inputs.from_text, text))
        total = [sum(column) for column in zip(*vectors, strict=True)]
        norm = math.hypot(*total) or 1.0
        return [each / norm for each in total], details

    def _forward(self, **inputs: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(self._model(inputs)["sentence_embedding"].float(), dim=-1)
