"""Two ways for weights to reach a vLLM server. Both are used by the first rank alone."""

import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rewardline import RewardlineError
from rewardline_trainer._checkpoint import write_model
from rewardline_trainer._generation.vllm_server import VllmServer
from rewardline_trainer._policy import Policy, Weights


@dataclass
class ThroughFolder:
    policy: Policy
    server: VllmServer
    folder: Path
    """Made and removed for each update."""

    def __call__(self, weights: Weights) -> None:
        rounded = {name: weight.to(_wire_dtype(weight, self.policy)).cpu() for name, weight in weights}
        try:
            write_model(self.folder, self.policy, rounded)
            request = {"method": "reload_weights", "kwargs": {"weights_path": str(self.folder)}}
            self.server.call("/collective_rpc", request)
        except OSError as error:
            raise RewardlineError(f"{self.folder} cannot be written: {error.strerror}") from None
        except RewardlineError as error:
            raise RewardlineError(
                f"{error}\nIt must see {self.folder} at that path (generator.folder)"
            ) from None
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)


class NativeTransfer:
    """vLLM's own transfer, by NCCL or CUDA IPC. To vLLM's sender this is the weight source and the client."""

    def __init__(self, policy: Policy, server: VllmServer, backend: str) -> None:
        self._policy, self._server, self._backend = policy, server, backend
        self._sender: Any = None

    def __call__(self, weights: Weights) -> None:
        self._weights = weights
        try:
            self._sender = self._sender or self._connect()
            self._sender.send_weights()
        except (RuntimeError, OSError) as error:
            raise RewardlineError(f"sending weights to vLLM by {self._backend} failed: {error}") from error

    def _connect(self) -> Any:
        from vllm.distributed.weight_transfer import WeightTransferTrainerFactory
        from vllm.distributed.weight_transfer.ipc_engine import IPCTrainerInitInfo
        from vllm.distributed.weight_transfer.nccl_engine import NCCLTrainerInitInfo

        if self._backend == "ipc":
            info = IPCTrainerInitInfo(rank=0)
        else:
            address, port = _own_address(self._server.url.host)
            workers = self._server.call("/get_world_size", method="GET")["world_size"]
            info = NCCLTrainerInitInfo(
                rank=0, master_address=address, master_port=port, world_size=1 + workers
            )
        return WeightTransferTrainerFactory.trainer_init(info, client=self, source=self)

    def metadata(self) -> list[Any]:
        from vllm.distributed.weight_transfer import ParamMeta

        return [
            ParamMeta(name, _wire_dtype(weight, self._policy), tuple(weight.shape))
            for name, weight in self._policy.plain_parameters().items()
        ]

    def __iter__(self) -> Weights:
        return ((name, weight.to(_wire_dtype(weight, self._policy))) for name, weight in self._weights)

    def init_weight_transfer_engine(self, init_info: dict[str, Any]) -> None:
        self._server.call("/init_weight_transfer_engine", {"init_info": init_info})

    def start_weight_update(self) -> None:
        self._server.call("/start_weight_update")

    def update_weights(self, update_info: dict[str, Any]) -> None:
        from vllm.distributed.weight_transfer.clients import _json_safe_update_payload

        try:
            self._server.call("/update_weights", {"update_info": _json_safe_update_payload(update_info)})
        except RewardlineError:
            self._sender.shutdown()  # aborts a broadcast that now has no receiver
            raise

    def finish_weight_update(self, weight_version: str | None = None) -> None:
        self._server.call("/finish_weight_update", {"weight_version": weight_version})


def _wire_dtype(weight: Tensor, policy: Policy) -> torch.dtype:
    return policy.dtype if weight.ndim > 1 else torch.float32  # vLLM keeps a few vectors in fp32


def _own_address(host: str) -> tuple[str, int]:
    """This machine's address as `host` sees it, and a free port."""
    family, kind, _, _, where = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as route:
        route.connect(where)  # sends nothing
        address = route.getsockname()[0]
    with socket.create_server((address, 0), family=family) as probe:
        return address, probe.getsockname()[1]
