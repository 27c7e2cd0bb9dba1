"""Choose a device and a dtype."""

import warnings

import torch

from rewardline import ConfigError


def turn_off_cudnn_attention() -> None:
    """It is PyTorch's default on an H100, and with a mask it can give NaN (pytorch#196678). vLLM does the same."""
    torch.backends.cuda.enable_cudnn_sdp(False)


def pick_device(name: str) -> torch.device:
    turn_off_cudnn_attention()
    if name == "auto":
        return torch.device("cuda" if _has_cuda() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ConfigError(f"must be auto, cpu, cuda or cuda:N, not {name!r}", "device")
    if device.type == "cuda":
        count = torch.cuda.device_count() if _has_cuda() else 0
        if (device.index or 0) >= count:
            raise ConfigError(f"PyTorch sees {count} CUDA devices, so no {name!r}", "device")
    return device


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        dtype: torch.dtype = getattr(torch, name)
        return dtype
    # A CPU gains little speed from bf16, and its short runs learn less in it.
    has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bf16 else torch.float32


def _has_cuda() -> bool:
    """PyTorch says nothing on a machine without a GPU, and only warns of a driver that it cannot use."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return True
    for warning in caught:
        if "CUDA initialization" in str(warning.message):
            raise ConfigError(
                f"this PyTorch, built for CUDA {torch.version.cuda}, cannot use the GPU. Update the NVIDIA "
                f"driver, install a PyTorch built for it, or set `device: cpu`. {warning.message}",
                "device",
            )
    return False
