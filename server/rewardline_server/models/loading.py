"""Load a transformers model, and choose the fastest way to batch it that leaves its outputs unchanged."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import transformers

from rewardline import ConfigError
from rewardline_server.models.batcher import Encoded, Engine
from rewardline_server.models.packed import PackedEngine
from rewardline_server.models.padded import PaddedEngine, default_budget
from rewardline_torch.attention import BY_BRANCH
from rewardline_torch.devices import pick_device, pick_dtype

_PROBES = [Encoded({"input_ids": ids}) for ids in ([5, 6, 7, 8, 9], [5, 6, 9], [8, 7, 6, 5])]

transformers.logging.disable_progress_bar()


def choose_placement(device: str, dtype: str) -> tuple[torch.device, torch.dtype]:
    where = pick_device(device)
    return where, pick_dtype(dtype, where)


def load_weights(model_class: Any, name: str, dtype: torch.dtype | str, **source: Any) -> Any:
    model, report = model_class.from_pretrained(name, dtype=dtype, output_loading_info=True, **source)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ConfigError(f"{name} has no weights for {missing[0]}, so its scores would be random")
    return model


def prepare(model: torch.nn.Module, device: torch.device, dtype: torch.dtype) -> Any:
    """`model` on its device, ready for inference."""
    if device.type == "cpu" and dtype == torch.float32 and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                _prepack(module)
    return model.to(device).eval()


def _prepack(layer: torch.nn.Linear) -> None:
    """oneDNN on weights laid out once is up to half as fast again as BLAS, for a second copy of them."""
    weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 256)

    def forward(input: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(input, weight, layer.bias, "none", [], "")

    layer.forward = forward  # type: ignore[method-assign]


def choose_engine(
    model: Any, forward: Callable[..., torch.Tensor], budget: int | None, share: bool
) -> Engine:
    """Whatever a config says, each way must be seen to give what the model gives on one input alone."""
    budget = budget or default_budget(model.device)
    config = model.config.get_text_config()
    padded = PaddedEngine(forward, model.device, budget, getattr(config, "pad_token_id", None) or 0)
    one_at_a_time = replace(padded, budget=1)
    # These rotary embeddings depend on the longest input of a pass, and so on its other inputs.
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope":
        return one_at_a_time
    try:
        expected = torch.tensor([padded.run([probe])[0] for probe in _PROBES])
    except (ValueError, LookupError, AssertionError):  # ArmoRM, for one, looks for its template's tokens
        return one_at_a_time
    tolerance = (1e-4 if model.dtype == torch.float32 else 0.05) * max(float(expected.abs().max()), 1)

    def agrees(engine: Engine) -> bool:
        try:
            return float((torch.tensor(engine.run(_PROBES)) - expected).abs().max()) <= tolerance
        except Exception:
            return False

    if share and _has_plain_attention(config) and hasattr(model, "score") and model.is_backend_compatible():
        usual = config._attn_implementation
        model.set_attn_implementation(BY_BRANCH)
        if agrees(packed := PackedEngine(model, budget)):
            return packed
        model.set_attn_implementation(usual)
    return padded if agrees(padded) else one_at_a_time


def _has_plain_attention(config: Any) -> bool:
    """The probes cannot tell: they are too short to meet a sliding window, and too small for a soft cap."""
    if getattr(config, "attn_logit_softcapping", None):
        return False
    if layer_types := getattr(config, "layer_types", None):
        return set(layer_types) == {"full_attention"}
    return not getattr(config, "sliding_window", None)
