"""`vf-eval` of verifiers 0.4."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.integrations


def test_an_evaluation_pays_the_finished_turn_and_fails_the_null(url, endpoint, tmp_path):
    arguments = f"""
        verifiers_v1_tasks --env.agent.harness.id verifiers_v1_tasks --env.agent.runtime.type subprocess
        --model policy --client.base-url {endpoint} --client.api-key-var POLICY_KEY --no-push --no-rich
    """
    path = os.pathsep.join([str(Path(__file__).parent), os.environ["PYTHONPATH"]])
    subprocess.run(
        [sys.executable, "-c", "from verifiers.v1.cli.eval.main import main; main()", *arguments.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "POLICY_KEY": "none", "REWARD_URL": url},
        check=True,
    )
    (file,) = tmp_path.rglob("traces.jsonl")
    traces = [trace for line in file.read_text().splitlines() for trace in json.loads(line)["traces"]]
    finished, cut_off, unscored = sorted(traces, key=lambda trace: trace["task"]["data"]["idx"])
    assert [trace["rewards"]["checked"]["score"] for trace in (finished, cut_off)] == [1, 0]
    assert unscored["rewards"].get("checked") is None
    assert "the sample has no answer" in json.dumps(unscored["errors"])
