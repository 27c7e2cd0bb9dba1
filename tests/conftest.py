import os
from pathlib import Path

import pytest

from tests.harness import serve

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1", VLLM_NO_USAGE_STATS="1")
os.environ.pop("REWARDLINE_API_KEY", None)

CONFIG = f"""
plugins: [{Path(__file__).with_name("sample_rewards.py")}]
default: [math]
workers: 2
limits: {{memory_mb: 256, samples: 20000, body_mb: 16}}
rewards:
  mine: {{type: brevity, limit: 5, timeout: 20, weight: 2}}
  greeting: {{type: contains, word: hello}}
"""


def pytest_runtest_setup(item):
    if marker := item.get_closest_marker("gpu"):
        import torch

        if torch.cuda.device_count() < (needed := marker.kwargs.get("count", 1)):
            pytest.skip(f"needs {needed} GPU" + "s" * (needed > 1))


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("service"), CONFIG) as running:
        yield running
