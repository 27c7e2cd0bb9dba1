import signal
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rewardline.commands.main import app
from tests.harness import serve
from tests.shared.commands.sample_data import write


@pytest.fixture(scope="session")
def weak_service(tmp_path_factory):
    tools = Path(__file__).parent / "commands"
    config = f"plugins: [{tools / 'weak_rewards.py'}, {tools / 'measured_rewards.py'}]\nworkers: 2"
    with serve(tmp_path_factory.mktemp("weak"), config) as running:
        yield running


@pytest.fixture
def command(weak_service, tmp_path, monkeypatch):
    """Runs a command in this process, to spare its start-up, against a real service."""
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)

    def run(name, data, *options, rewards=("math",)):
        if isinstance(data, list):
            data = write(Path("in.jsonl"), data)
        chosen = [part for reward in rewards for part in ("--reward", reward)]
        arguments = [name, data, "--url", weak_service.url, *chosen, *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    yield run
    signal.signal(signal.SIGTERM, handler)
