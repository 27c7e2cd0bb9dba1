"""Name the extra that a command needs."""

from importlib.util import find_spec

from rewardline.errors import RewardlineError

_MODULES = {
    "server": ("fastapi", "uvicorn", "math_verify", "prometheus_client"),
    "models": ("torch", "transformers"),
    "train": ("torch", "transformers"),
    "vllm": ("vllm",),
    "data": ("pyarrow", "datasets"),
    "report": ("matplotlib",),
    "reasoning_gym": ("reasoning_gym",),
    "ray": ("ray",),
    "tensorboard": ("tensorboard",),
    "wandb": ("wandb",),
}


def require(extra: str) -> None:
    if missing := [name for name in _MODULES[extra] if find_spec(name) is None]:
        raise RewardlineError(
            f"this needs the {extra!r} extra, rewardline[{extra}] ({missing[0]} is not installed). "
            f'In a clone of the repository, run: pip install ".[{extra}]"'
        )
