"""Ray and the image listen on every interface, so their tests run where there is only loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]


def run_isolated(file):
    # With a PID namespace too, no process outlives the test.
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid():
        unshare.append("--map-root-user")
    tests = [sys.executable, "-m", "pytest", "-v", str(Path(__file__).with_name(file))]
    return subprocess.call([*unshare, "sh", "-c", 'ip link set lo up && "$@"; exit', "sh", *tests])


def test_on_a_ray_cluster():
    assert run_isolated("on_a_cluster.py") == 0


@pytest.mark.skipif("REWARDLINE_TEST_IMAGE" not in os.environ, reason="needs an image built with buildah")
def test_in_the_image():
    assert run_isolated("in_the_image.py") == 0
