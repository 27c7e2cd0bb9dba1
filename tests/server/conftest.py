import os
from pathlib import Path

import pytest

from tests.harness import serve

STRICT = f"""
plugins: [{Path(__file__).parents[1] / "sample_rewards.py"}]
workers: 2
processes: 1
cache: false
log: {{format: json, per_second: 5}}
limits: {{body_mb: 1, queue_mb: 4, queue: 40, depth: 8, samples: 100, components: 200}}
"""


@pytest.fixture(scope="session")
def strict(tmp_path_factory):
    """A service with small limits, no cache, a JSON log and a key."""
    environment = os.environ | {"REWARDLINE_API_KEY": "sesame"}
    with serve(tmp_path_factory.mktemp("strict"), STRICT, env=environment) as running:
        running.http.auth = ("me", "sesame")
        yield running


class Calls:
    """Makes samples for the rewards that log their calls, and can hold those calls up."""

    def __init__(self, folder):
        self._log, self._gate = folder / "calls", folder / "gate"
        self._log.touch()

    def sample(self, completion, **fields):
        return {"completion": completion, "info": {"calls": str(self._log)}, **fields}

    def held(self, completion):
        return {"completion": completion, "info": {"calls": str(self._log), "gate": str(self._gate)}}

    def release(self):
        self._gate.touch()

    @property
    def made(self):
        return sorted(self._log.read_text().split())


@pytest.fixture
def calls(tmp_path):
    yield (made := Calls(tmp_path))
    made.release()
