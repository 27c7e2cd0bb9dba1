import json
import socket
from pathlib import Path

import pytest

from tests.harness import serve

# They import other frameworks, and are collected only when a make target names them.
collect_ignore = ["frameworks", "runs"]

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def record_file(tmp_path_factory):
    return tmp_path_factory.mktemp("record") / "samples.jsonl"


@pytest.fixture(scope="session")
def url(tmp_path_factory, record_file):
    config = f"""
    plugins: [{HERE.parent / "sample_rewards.py"}, {HERE / "recording.py"}]
    default: [math]
    workers: 1
    rewards:
      record: {{type: record, file: {record_file}}}
      both: {{type: sum, rewards: [math, {{type: brevity, weight: 0.5}}]}}
      hidden_group: {{type: gate, rewards: [math, share_of_group]}}
    """
    with serve(tmp_path_factory.mktemp("service"), config) as service:
        yield service.url


@pytest.fixture
def recorded(record_file):
    """Reads the samples that the `record` reward has seen in this test, each with its context."""
    record_file.write_text("")
    return lambda: list(map(json.loads, record_file.read_text().splitlines()))


@pytest.fixture
def outage():
    """Options for a service that is down: a port that is ours, with nobody listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {"url": f"http://127.0.0.1:{held.getsockname()[1]}", "retry_seconds": 0}
