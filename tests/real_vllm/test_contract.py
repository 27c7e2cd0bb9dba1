"""Checks the GPU-only code against vLLM's own senders and parser. `make test-vllm` runs it on two releases."""

import json
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import torch
from safetensors.torch import load_file

from rewardline.internal.config import load_config
from rewardline_trainer import serve_vllm
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.generation.vllm.weight_transfer import NativeTransfer
from rewardline_trainer.model.export import wire_weights
from rewardline_trainer.model.loading import load_model
from rewardline_trainer.model.policy import Policy
from tests.trainer import families, tiny

pytestmark = pytest.mark.vllm


class RecordingServer:
    url = httpx.URL("http://127.0.0.1:8000")

    def __init__(self):
        self.requests = []

    def call(self, path, body=None, method="POST"):
        if path == "/get_world_size":
            return {"world_size": 1}
        return self.requests.append((path, json.loads(json.dumps(body))))


@pytest.mark.parametrize("backend", ["nccl", "ipc"])
def test_native_transfer(backend, tmp_path, monkeypatch):
    """vLLM's real sender, up to the CUDA calls. Its requests are read by its real receiver's types."""
    from vllm.distributed.weight_transfer import ipc_engine, nccl_engine

    sent = {}
    monkeypatch.setattr(nccl_engine, "open_trainer_endpoint", lambda *_: SimpleNamespace(rank=0))
    monkeypatch.setattr(
        nccl_engine, "packed_nccl_broadcast_producer", lambda iterator, **_: sent.update(iterator)
    )
    monkeypatch.setattr(ipc_engine, "reduce_tensor", lambda weight: (None, (weight.shape,)))
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(uuid="gpu"))
    monkeypatch.setattr(ipc_engine.IPCTrainerWeightTransferEngine, "_post_send_sync", lambda _: None)
    monkeypatch.setenv("VLLM_ALLOW_INSECURE_SERIALIZATION", "1")
    policy = Policy(load_model(str(families.save(tmp_path, "glm4_moe"))), torch.bfloat16)
    server = RecordingServer()
    transfer = NativeTransfer(policy, server, backend)
    for _ in range(2):
        sent.clear()
        transfer(wire_weights(policy))

    update = ["/start_weight_update", "/update_weights", "/finish_weight_update"]
    assert [path for path, _ in server.requests] == ["/init_weight_transfer_engine", *update, *update]
    receiver = (
        nccl_engine.NCCLWeightTransferEngine if backend == "nccl" else ipc_engine.IPCWeightTransferEngine
    )
    opening = receiver.init_info_cls(**server.requests[0][1]["init_info"])
    listing = receiver.update_info_cls(**server.requests[2][1]["update_info"])
    assert sorted(listing.names) == sorted(load_file(tmp_path / "model.safetensors"))
    assert listing.dtype_names[0] == "bfloat16"
    if backend == "nccl":
        assert (opening.master_address, opening.world_size, list(sent)) == ("127.0.0.1", 2, listing.names)
    else:
        assert len(listing.ipc_handles) == len(listing.names)


def parse(path, *overrides):
    from vllm.entrypoints.cli.serve import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    _, (_, *arguments) = serve_vllm.server_command(load_config(TrainConfig, path, overrides))
    return make_arg_parser(FlexibleArgumentParser()).parse_args(arguments)


@pytest.mark.parametrize("name", ["dapo_math", "code"])
def test_the_command_for_eight_gpus(name):
    parsed = parse(Path(f"examples/{name}.yaml"), "generator.weights=nccl")
    assert parsed.weight_transfer_config.backend == "nccl"
    assert (parsed.data_parallel_size, parsed.host, parsed.gpu_memory_utilization) == (4, "127.0.0.1", 0.85)


@pytest.mark.parametrize(("weights", "share"), [("folder", 0.85), ("nccl", 0.85), ("ipc", 0.3)])
def test_a_server_on_a_gpu_leaves_room_for_new_weights(weights, share, monkeypatch):
    monkeypatch.setattr(serve_vllm, "pick_device", lambda _: torch.device("cuda"))
    overrides = f"generator.weights={weights}", "dtype=bfloat16"
    assert parse(Path("examples/dapo_math.yaml"), *overrides).gpu_memory_utilization == share


def test_the_server_is_only_as_long_as_the_run_needs(tmp_path):
    config = tiny.write_run(tmp_path, families.save(tmp_path / "model", "phi3"))
    assert parse(config).max_model_len == len("<s> user b e assistant".split()) + 6
    assert parse(config, "data.train=elsewhere.jsonl").max_model_len == 128
