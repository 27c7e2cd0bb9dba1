"""Real processes for the tests: the service and the command."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from rewardline import Client

COMMAND = [sys.executable, "-m", "rewardline"]
CONFIG = f"""
plugins: [{Path(__file__).with_name("sample_rewards.py")}]
default: [math]
workers: 2
processes: 1
limits: {{memory_mb: 256, samples: 20000, body_mb: 16}}
rewards:
  mine: {{type: brevity, limit: 5, timeout: 20, weight: 2}}
  greeting: {{type: contains, word: hello}}
"""


@dataclass
class Service:
    url: str
    process: subprocess.Popen
    log: Path

    def __post_init__(self):
        self.client = Client(self.url, retry_seconds=0)
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    def post(self, **body):
        return self.http.post("/score", json=body)

    def score(self, reward, *samples, **options):
        """The results for samples given as dicts, or as completions."""
        rows = [sample if isinstance(sample, dict) else {"completion": sample} for sample in samples]
        response = self.post(
            samples=rows, rewards=reward if isinstance(reward, list) else [reward], **options
        )
        assert response.status_code == 200, response.text
        return response.json()["results"]

    def components(self, reward, *samples, **options):
        return [
            next(iter(result["components"].values())) for result in self.score(reward, *samples, **options)
        ]

    def scores(self, reward, *samples, **options):
        return [result["score"] for result in self.score(reward, *samples, **options)]

    def metric(self, metric, /, **labels):
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.http.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"rewardline_{metric}" and labels.items() <= sample.labels.items()
        )

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@contextmanager
def serve(folder, config=None, port=0, **popen):
    """Run `rewardline serve` on `config`, which is YAML text."""
    arguments = [*COMMAND, "serve", f"--port={port}"]
    if config is not None:
        (folder / "service.yaml").write_text(config)
        arguments.append(str(folder / "service.yaml"))
    log = folder / "service.log"
    with (
        log.open("w") as output,
        subprocess.Popen(arguments, stdout=output, stderr=output, **popen) as process,
    ):
        try:
            wait_until(lambda: "Serving rewards at" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            service = Service(re.search(r"http://[\d.:]+", log.read_text())[0], process, log)
            with service.client, service.http:
                yield service
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
