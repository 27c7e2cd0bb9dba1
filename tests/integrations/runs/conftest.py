import os
import socket

import pytest

from tests.integrations import policy

os.environ.update(
    WANDB_MODE="disabled",
    HF_HUB_OFFLINE="1",
    TOKENIZERS_PARALLELISM="false",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_raylet_start_wait_time_s="180",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, Ray then takes 127.0.0.1 and looks for no other address
)


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    """Ray listens on every interface, and several of these frameworks upload by default."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these by way of runs/run.sh"


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    """Frameworks keep caches and tokens there."""
    os.environ["HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def endpoint():
    with policy.serve_replies() as url:
        yield f"{url}/v1"
