"""Load a transformers model, and choose the fastest way to batch it that leaves its outputs unchanged."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from rewardline import ConfigError
from rewardline_server.models import packed
from rewardline_server.models.batcher import Encoded, Engine
from rewardline_server.models.padded import PaddedEngine, default_budget

_PROBES = [Encoded({"input_ids": ids}) for ids in ([5, 6, 7, 8, 9], [5, 6, 9], [8, 7, 6, 5])]


def load_model(kind: Any, name: str, device: str, dtype: str, **source: Any) -> Any:
    transformers.logging.disable_progress_bar()
    where = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device)
    if dtype == "auto":
        dtype = "bfloat16" if where.type == "cuda" and torch.cuda.is_bf16_supported(False) else "float32"
    model, report = kind.from_pretrained(
        name, dtype=getattr(torch, dtype), output_loading_info=True, **source
    )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ConfigError(f"{name} has no weights for {missing[0]}, so its scores would be random")
    if where.type == "cpu" and dtype == "float32" and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                _prepack(module)
    return model.to(where).eval()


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
    expected = torch.tensor([padded.run([probe])[0] for probe in _PROBES])
    tolerance = (1e-4 if model.dtype == torch.float32 else 0.05) * max(float(expected.abs().max()), 1)

    def agrees(engine: Engine) -> bool:
        try:
            return float((torch.tensor(engine.run(_PROBES)) - expected).abs().max()) <= tolerance
        except Exception:
            return False

    plain_layers = set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
    # These rotary embeddings depend on the longest input of a pass, and so on its other inputs.
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope":
        padded.budget = 1
    elif share and plain_layers and hasattr(model, "score") and model.is_backend_compatible():
        usual = config._attn_implementation
        model.set_attn_implementation(packed.ATTENTION)
        if agrees(engine := packed.PackedEngine(model, budget)):
            return engine
        model.set_attn_implementation(usual)
    if not agrees(padded):
        padded.budget = 1
    return padded
