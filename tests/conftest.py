import gc
import os
import platform
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.harness import CONFIG, serve

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1", VLLM_NO_USAGE_STATS="1")
os.environ.pop("REWARDLINE_API_KEY", None)
gc.set_threshold(100_000)  # with torch imported, a full collection takes most of a second


def pytest_addoption(parser):
    parser.addoption("--describe-machine", action="store_true", help="end with what a bug report needs")


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("--describe-machine"):
        return
    import torch

    terminalreporter.section("this machine")
    packages = ("rewardline", "torch", "transformers", "peft", "vllm")
    installed = [f"{name} {version(name) if find_spec(name) else 'missing'}" for name in packages]
    gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    driver = Path("/proc/driver/nvidia/version")
    for line in (
        f"{platform.platform()}, Python {platform.python_version()}",
        ", ".join(installed),
        f"CUDA {torch.version.cuda}; {driver.read_text().splitlines()[0] if driver.exists() else 'no NVIDIA driver'}",
        ", ".join(f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GB)" for gpu in gpus) or "no GPU",
    ):
        terminalreporter.write_line(line)


def pytest_runtest_setup(item):
    if marker := item.get_closest_marker("gpu"):
        import torch

        if torch.cuda.device_count() < (needed := marker.kwargs.get("count", 1)):
            pytest.skip(f"needs {needed} GPU" + "s" * (needed > 1))
        if item.get_closest_marker("vllm") and not find_spec("vllm"):
            pytest.skip("needs vLLM")


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("service"), CONFIG) as running:
        yield running
