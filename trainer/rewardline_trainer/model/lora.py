"""A LoRA adapter, added to the model in place by peft."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import peft
from peft.tuners import lora
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from rewardline import ConfigError
from rewardline_trainer.config import LoraConfig
from rewardline_trainer.distributed import full_tensor

NAME = "default"
FILE = "adapter_model.safetensors"


class Adapter:
    def __init__(self, model: Any, config: LoraConfig) -> None:
        self._model = model
        self._config = peft.LoraConfig(
            r=config.rank,
            lora_alpha=config.alpha,
            target_modules=_target_layers(model, config.targets),
            task_type="CAUSAL_LM",
        )
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it right by itself
                peft.get_peft_model(model, self._config)
        except ValueError as error:
            raise ConfigError(str(error), "lora.targets") from None
        self.layers = {name: each for name, each in model.named_modules() if isinstance(each, lora.LoraLayer)}

    @classmethod
    def from_folder(cls, model: Any, folder: Path) -> "Adapter":
        saved = peft.LoraConfig.from_pretrained(str(folder))
        keys = load_file(folder / FILE)
        names = sorted({key.removeprefix("base_model.model.").partition(".lora_")[0] for key in keys})
        adapter = cls(model, LoraConfig(rank=saved.r, alpha=saved.lora_alpha, targets=names))
        adapter.load(folder)
        return adapter

    @contextmanager
    def off(self) -> Iterator[None]:
        """Sets the scale to 0, because peft's own switch changes `requires_grad`, which FSDP reads only once."""
        for layer in self.layers.values():
            layer.set_scale(NAME, 0)
        try:
            yield
        finally:
            for layer in self.layers.values():
                layer.set_scale(NAME, 1)

    def changes(self, name: str) -> bool:
        return name.endswith(".weight") and name.removesuffix(".weight") in self.layers

    def merge(self, name: str, weight: Tensor) -> Tensor:
        """A weight of the plain model, with the adapter's change to it."""
        if not self.changes(name):
            return weight
        layer = self.layers[name.removesuffix(".weight")]
        a, b = (full_tensor(each[NAME].weight.detach()) for each in (layer.lora_A, layer.lora_B))
        change: Tensor = b * layer.scaling[NAME] @ a
        return weight + (change.T if layer.fan_in_fan_out else change)

    def weights(self) -> dict[str, Tensor]:
        """The adapter's weights, named as in peft's files."""
        return {
            f"base_model.model.{name.replace(f'.{NAME}.', '.')}": weight.detach()
            for name, weight in self._model.named_parameters()
            if ".lora_" in name
        }

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        self._config.save_pretrained(str(folder))
        save_file(dict(weights), folder / FILE, {"format": "pt"})

    def load(self, folder: Path) -> None:
        saved, ours = load_file(folder / FILE), self.weights()
        before = peft.LoraConfig.from_pretrained(str(folder))
        same_size = (before.r, before.lora_alpha) == (self._config.r, self._config.lora_alpha)
        if saved.keys() != ours.keys() or not same_size:
            raise ConfigError(f"cannot change on resuming: see {folder / 'adapter_config.json'}", "lora")
        for name, weight in ours.items():
            weight.copy_(saved[name])


def _target_layers(model: Any, targets: str | list[str]) -> list[str]:
    """By their full names: given `all-linear` or `up_proj`, peft would also take a mixture's fused experts."""
    modules = dict(model.named_modules())
    linear = [
        name
        for name, module in modules.items()
        if isinstance(module, nn.Linear | Conv1D) and module is not model.get_output_embeddings()
    ]
    if targets == "all-linear":
        return linear
    chosen = []
    for target in targets:
        names = [name for name in modules if f".{name}".endswith(f".{target}")]
        if not names:
            raise ConfigError(f"the model has no layer named {target!r}", "lora.targets")
        if others := set(names) - set(linear):
            raise ConfigError(f"{min(others)} is not a linear layer of a block; list those", "lora.targets")
        chosen += names
    return chosen
