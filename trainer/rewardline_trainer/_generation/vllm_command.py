"""`rewardline vllm`: start the server that a run's config describes."""

import os
import shlex
import sys
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from rewardline._config import load_config
from rewardline_trainer._config import TrainConfig
from rewardline_trainer._generation.vllm_settings import REQUIRED, flag
from rewardline_trainer._ranks import pick_device, pick_dtype


def start(path: Path, arguments: Sequence[str]) -> NoReturn:
    overrides = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    variables, command = server_command(load_config(TrainConfig, path, overrides))
    command += arguments[len(overrides) :]  # the last of a repeated flag wins
    print(
        *(f"{name}={value}" for name, value in variables.items()), shlex.join(["vllm", *command]), flush=True
    )
    os.execve(
        sys.executable,
        [sys.executable, "-P", "-m", "vllm.entrypoints.cli.main", *command],
        {"VLLM_NO_USAGE_STATS": "1", **os.environ, **variables},
    )


def server_command(config: TrainConfig) -> tuple[dict[str, str], list[str]]:
    """The environment variables and the arguments of `vllm`."""
    generator, device = config.generator, pick_device(config.device.partition(":")[0])
    transport = generator.weights
    if transport == "auto":
        transport = "nccl" if device.type == "cuda" else "folder"
    variables = {"VLLM_SERVER_DEV_MODE": "1"}
    settings: dict[str, Any] = REQUIRED | {
        "host": "127.0.0.1",  # the routes that replace weights take no key
        "port": urlsplit(generator.url or "").port or 8000,
        "dtype": str(pick_dtype(config.dtype, device)).removeprefix("torch."),
        "disable_uvicorn_access_log": True,
    }
    if config.data.max_prompt_tokens:
        settings["max_model_len"] = config.data.max_prompt_tokens + config.max_new_tokens
    if device.type == "cpu":
        settings["enforce_eager"] = True
    if transport != "folder":
        settings["weight_transfer_config"] = {"backend": transport}
    if transport == "ipc":  # on the trainer's own GPU, and its handles travel pickled
        settings["gpu_memory_utilization"] = generator.gpu_memory_utilization
        variables["VLLM_ALLOW_INSECURE_SERIALIZATION"] = "1"
    return variables, [
        "serve",
        config.model,
        *(flag(*each) for each in (settings | generator.engine_args).items()),
    ]
