"""Choose the generator, and check it before the model is loaded."""

import secrets
from collections.abc import Callable
from importlib.util import find_spec

from anyio.from_thread import BlockingPortal

from rewardline import ConfigError
from rewardline.internal.extras import require
from rewardline_torch.devices import pick_dtype
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import Ranks
from rewardline_trainer.generation.interface import Generator
from rewardline_trainer.generation.lengths import Lengths
from rewardline_trainer.generation.transformers.generator import TransformersGenerator
from rewardline_trainer.generation.vllm.client import VllmServer
from rewardline_trainer.generation.vllm.in_process import VllmGenerator
from rewardline_trainer.generation.vllm.on_server import VllmServerGenerator
from rewardline_trainer.generation.vllm.weight_transfer import NativeTransfer, ThroughFolder
from rewardline_trainer.model.policy import Policy, Weights


def runs_vllm_in_process(config: TrainConfig, ranks: Ranks) -> bool:
    settings = config.generator
    suits_vllm = ranks.device.type == "cuda" and ranks.size == 1 and find_spec("vllm") is not None
    return not settings.url and (settings.type == "vllm" or (settings.type == "auto" and suits_vllm))


def choose_generator(
    config: TrainConfig,
    lengths: Lengths,
    ranks: Ranks,
    portal: BlockingPortal,
    announce: Callable[[str], None],
) -> Callable[[Policy], Generator]:
    """A function that builds the generator from the policy."""
    settings, on_gpu = config.generator, ranks.device.type == "cuda"
    uses_vllm = settings.url or runs_vllm_in_process(config, ranks)
    if uses_vllm and lengths.rope_switch and lengths.wanted > lengths.rope_switch:
        announce(
            f"This model changes its rotary factors past {lengths.rope_switch} tokens; expect a larger logprob_gap"
        )
    if settings.url:
        server = VllmServer(settings.url, settings.timeout, "generator", portal)
        ranks.gather(lambda: server.wait_until_up(settings.startup_seconds, announce))
        dtype = str(pick_dtype(config.dtype, ranks.device)).removeprefix("torch.")
        transport = ranks.first(
            lambda: server.check(config.model, dtype, lengths.acceptable, settings.weights, on_gpu)
        )
        announce(f"Generating on vLLM at {server.url}, with weights sent by {transport}")
        if server.max_model_len < lengths.wanted:
            announce(f"Its --max-model-len ends episodes at {server.max_model_len} tokens")
        transfer = _choose_transfer(config, server, transport, ranks)
        return lambda policy: VllmServerGenerator(policy, server, transfer(policy), lengths.wanted)
    if uses_vllm:
        if ranks.size > 1:
            raise ConfigError("under torchrun vLLM runs as a server: see `rewardline vllm`", "generator.url")
        return lambda policy: VllmGenerator(policy, config, ranks.device, lengths.wanted)
    if settings.type == "auto" and on_gpu:
        faster = "rewardline[vllm]" if ranks.size == 1 else "a vLLM server at generator.url"
        announce(f"Generating with transformers; {faster} is much faster on a GPU")
    return lambda policy: TransformersGenerator(policy, lengths.wanted, settings.batch_size)


def _choose_transfer(
    config: TrainConfig, server: VllmServer, transport: str, ranks: Ranks
) -> Callable[[Policy], Callable[[Weights], None]]:
    if transport == "folder":
        folder = (config.generator.folder or config.output).absolute() / f"weights-{secrets.token_hex(4)}"
        return lambda policy: ThroughFolder(policy, server, folder)
    if ranks.device.type != "cuda":
        raise ConfigError(f"{transport} needs the trainer on a GPU; use folder", "generator.weights")
    if transport == "ipc" and ranks.size > 1:
        raise ConfigError("ipc is for one process on the server's own GPU; use nccl", "generator.weights")
    require("vllm")
    return lambda policy: NativeTransfer(policy, server, transport)
