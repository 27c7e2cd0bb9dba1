"""`vf-eval` of verifiers 0.3."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.integrations


def test_an_evaluation_pays_the_finished_turn_only(url, endpoint, tmp_path):
    arguments = f"""
        verifiers_environment --model policy --api-base-url {endpoint} --api-key-var POLICY_KEY
        --rollouts-per-example 2 --save-results --output-dir results --disable-tui --disable-env-server
    """
    command = [sys.executable, "-m", "verifiers.legacy.scripts.eval", *arguments.split()]
    path = os.pathsep.join([str(Path(__file__).parent), os.environ["PYTHONPATH"]])
    subprocess.run(
        [*command, "--env-args", json.dumps({"url": url})],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "POLICY_KEY": "none"},
        check=True,
    )
    (results,) = tmp_path.rglob("results.jsonl")
    outputs = map(json.loads, results.read_text().splitlines())
    rewards = sorted((each["prompt"][-1]["content"], each["reward"]) for each in outputs)
    assert rewards == [("Finish.", 1)] * 2 + [("Ramble.", 0)] * 2
