"""Start two ranks with torchrun."""

import os
import subprocess
import sys
from pathlib import Path

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def torchrun(*arguments):
    command = [*TORCHRUN, "-m", *map(str, arguments)]
    root = Path(__file__).parents[2]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | LOOPBACK, cwd=root, **pipes) as agent:
        try:
            _, errors = agent.communicate(timeout=600)
        finally:
            agent.terminate()  # torchrun passes this on to its workers, which a SIGKILL would leave running
    assert agent.returncode == 0, errors
