"""Two ways for weights to reach a vLLM server. Both are used by the first rank alone."""

import base64
import pickle
import shutil
import socket
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rewardline import RewardlineError
from rewardline_trainer.failures import MachineFailure, disk_errors
from rewardline_trainer.generation.vllm.client import VllmServer
from rewardline_trainer.model.export import checkpoint_layout, in_checkpoint_format
from rewardline_trainer.model.policy import Policy, Weights


@dataclass
class ThroughFolder:
    policy: Policy
    server: VllmServer
    folder: Path
    """A folder that is made and removed for each update."""

    def __call__(self, weights: Weights) -> None:
        on_cpu = {name: weight.cpu() for name, weight in weights}
        try:
            with disk_errors(self.folder):
                self.policy.model.save_pretrained(self.folder, state_dict=on_cpu)
            request = {"method": "reload_weights", "kwargs": {"weights_path": str(self.folder)}}
            self.server.call("/collective_rpc", request)
        except OSError as error:
            raise RewardlineError(f"{self.folder} cannot be written: {error.strerror}") from None
        except MachineFailure as error:
            raise RewardlineError(str(error)) from None  # all ranks hear of it, so the run can save
        except RewardlineError as error:
            raise RewardlineError(
                f"{error}\nIt must see {self.folder} at that path (generator.folder)"
            ) from None
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)


class NativeTransfer:
    """vLLM's own transfer, by NCCL or CUDA IPC. This is the client that vLLM's sender calls."""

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
        return WeightTransferTrainerFactory.trainer_init(info, client=self, source=self._source())

    def _source(self) -> Any:
        from vllm.distributed.weight_transfer import ParamMeta, WeightSource

        layout = [
            ParamMeta(name, each.dtype, tuple(each.shape)) for name, each in checkpoint_layout(self._policy)
        ]

        def weights(_: Any) -> Weights:
            return in_checkpoint_format(self._policy, self._weights)

        members: dict[str, Any]
        if hasattr(WeightSource, "iter_full"):  # as in vLLM 0.35
            members = {"metadata": cached_property(lambda _: layout), "iter_full": weights}
        else:  # as in 0.32
            members = {"metadata": lambda _: layout, "__iter__": weights}
        return type("PolicyWeights", (WeightSource,), members)()

    def init_weight_transfer_engine(self, init_info: dict[str, Any]) -> None:
        self._server.call("/init_weight_transfer_engine", {"init_info": init_info})

    def start_weight_update(self) -> None:
        self._server.call("/start_weight_update")

    def update_weights(self, update_info: dict[str, Any]) -> None:
        body = dict(update_info)
        if handles := body.pop("ipc_handles", None):  # they are not JSON, so the route takes them pickled
            body["ipc_handles_pickled"] = base64.b64encode(pickle.dumps(handles)).decode()
        try:
            self._server.call("/update_weights", {"update_info": body})
        except RewardlineError:
            self._sender.shutdown()  # aborts a broadcast that now has no receiver
            raise

    def finish_weight_update(self, weight_version: str | None = None) -> None:
        self._server.call("/finish_weight_update", {"weight_version": weight_version})


def _own_address(host: str) -> tuple[str, int]:
    """This machine's address as `host` sees it, and a free port."""
    family, kind, _, _, where = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as route:
        route.connect(where)  # sends nothing
        address = route.getsockname()[0]
    with socket.create_server((address, 0), family=family) as probe:
        return address, probe.getsockname()[1]
