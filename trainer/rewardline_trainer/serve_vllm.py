"""`rewardline vllm`: start the server that a run's config describes."""

import os
import shlex
import sys
from collections.abc import Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from rewardline import DataError
from rewardline.internal.config import load_config
from rewardline_torch.devices import pick_device, pick_dtype
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.generation.lengths import Lengths
from rewardline_trainer.generation.vllm.settings import REQUIRED, TEXT_ONLY, flag
from rewardline_trainer.model.loading import load_model_config, rope_switch
from rewardline_trainer.rollout.prompts import read_prompts
from rewardline_trainer.rollout.template import ChatTemplate

GPU_MEMORY_SHARE = 0.85
"""Leaves room for new weights: NCCL's buffers, or a reloaded layer. From 0.34, vLLM would take the whole GPU."""
UNSEEN_PROMPT_TOKENS = 2048


def start(path: Path, arguments: Sequence[str]) -> NoReturn:
    overrides = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    variables, command = server_command(load_config(TrainConfig, path, overrides))
    command += arguments[len(overrides) :]  # the last of a repeated flag wins
    assignments = [f"{name}={value}" for name, value in variables.items()]
    print(*assignments, shlex.join(["vllm", *command]), flush=True)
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
    settings: dict[str, Any] = {
        **REQUIRED,
        **TEXT_ONLY,
        "host": "127.0.0.1",  # the routes that replace weights take no key
        "port": urlsplit(generator.url or "").port or 8000,
        "dtype": str(pick_dtype(config.dtype, device)).removeprefix("torch."),
        "disable_uvicorn_access_log": True,
        "max_model_len": _max_model_len(config),
    }
    if device.type == "cpu":
        settings["enforce_eager"] = True
    if device.type == "cuda" or transport == "nccl":
        settings["gpu_memory_utilization"] = GPU_MEMORY_SHARE
    if transport != "folder":
        settings["weight_transfer_config"] = {"backend": transport}
    if transport == "ipc":  # the server shares the trainer's GPU, and IPC handles are sent pickled
        settings["gpu_memory_utilization"] = generator.gpu_memory_utilization
        variables["VLLM_ALLOW_INSECURE_SERIALIZATION"] = "1"
        if index := config.device.partition(":")[2]:
            settings["device_ids"] = index
    flags = [flag(name, value) for name, value in (settings | generator.engine_args).items()]
    return variables, ["serve", config.model, *flags]


def _max_model_len(config: TrainConfig) -> int:
    """The length that the run needs. A whole context may not fit the GPU, and it changes Phi's rotary factors."""
    longest = config.data.max_prompt_tokens
    if longest and not config.environments:
        return longest + config.max_new_tokens
    model_config = load_model_config(config.model)
    if longest is None:
        template = ChatTemplate.load(config)
        try:
            sources = [*config.train_sources, *config.eval_sources]
            prompts = chain.from_iterable(
                read_prompts(each, template, config, lambda _: None) for each in sources
            )
            longest = max(len(prompt.rendered.token_ids) for prompt in prompts)
        except DataError as error:  # the data may be on the trainer's machine alone
            positions = getattr(model_config, "max_position_embeddings", sys.maxsize)
            context = rope_switch(model_config) or positions
            longest = min(UNSEEN_PROMPT_TOKENS, context - config.max_new_tokens)
            print(
                f"{error}\nAllowing for prompts of {longest} tokens; data.max_prompt_tokens sets this",
                file=sys.stderr,
            )
    return Lengths.of(config, model_config, [longest]).wanted
