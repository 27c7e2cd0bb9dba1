"""NeMo Gym's own launcher starts the server that `examples/nemo_gym` ships, and collects rollouts."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import serve, wait_until

EXAMPLE = Path(__file__).parents[3] / "examples/nemo_gym"
# install.sh puts Gym's own Python beside the folder that is last on PYTHONPATH.
GYM = Path(os.environ.get("PYTHONPATH", "").split(os.pathsep)[-1]).parent / "nemo-gym"
pytestmark = [
    pytest.mark.integrations,
    pytest.mark.skipif(
        not GYM.exists(), reason="NeMo Gym needs Python 3.13, which install.sh gets with micromamba"
    ),
]
SERVERS = (
    "resources_servers/rewardline_service",
    "responses_api_agents/simple_agent",
    "responses_api_models/vllm_model",
    "environment_servers/legacy_agent",
)
PORT, KEY = 8400, "a-key-for-gym"  # the network is this test's own


def environment():
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return inherited | {"NEMO_GYM_EXTRA_ROOTS": str(EXAMPLE), "REWARDLINE_API_KEY": KEY}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, endpoint):
    """The folder in which `gym env start` is running."""
    folder = tmp_path_factory.mktemp("gym")
    for server in SERVERS:  # Gym would build an environment for each server
        programs = folder / "venvs" / server / ".venv/bin"
        programs.mkdir(parents=True)
        (programs / "python").symlink_to(GYM / "bin/python")
        (programs / "activate").touch()
    settings = {
        "policy_base_url": endpoint,
        "policy_api_key": "none",
        "policy_model_name": "policy",
        "uv_venv_dir": str(folder / "venvs"),
        "skip_venv_if_present": True,
        "rewardline_service": {"resources_servers": {"rewardline_service": {"retry_seconds": 0}}},
    }
    (folder / "env.yaml").write_text(json.dumps(settings))
    start = "env start --resources-server rewardline_service --model-type vllm_model"
    log = folder / "gym.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [GYM / "bin/gym", *start.split()], cwd=folder, env=environment(), stdout=output, stderr=output
        ) as launcher,
    ):
        try:
            wait_until(lambda: "servers ready!" in log.read_text() or launcher.poll() is not None, 600)
            assert launcher.poll() is None, log.read_text()
            yield folder
        finally:
            launcher.terminate()


def collect(folder, name, tasks):
    rows = [
        {
            "responses_create_params": {"input": [{"role": "user", "content": question}]},
            "expected_answer": gold,
        }
        for question, gold in tasks
    ]
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = f"eval run --no-serve --agent rewardline_agent --input tasks.jsonl --output {name}.jsonl"
    done = subprocess.run([GYM / "bin/gym", *run.split()], cwd=folder, env=environment(), capture_output=True)
    print(done.stdout.decode(), done.stderr.decode())
    rollouts = map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines())
    return done.returncode, sorted(rollouts, key=lambda rollout: rollout["_ng_task_index"])


def test_gym_collects_rollouts_and_scores_none_once_the_service_changes(folder):
    keyed = {"port": PORT, "env": os.environ | {"REWARDLINE_API_KEY": KEY}}
    with serve(folder, "default: [math]", **keyed):
        tasks = [("Finish.", "42"), ("Finish.", "41"), ("Ramble.", "42"), ("Finish.", None)]
        status, rollouts = collect(folder, "first", tasks)
    assert status == 0
    verdicts = [(rollout["reward"], rollout["mask_sample"]) for rollout in rollouts]
    assert verdicts == [(1, False), (0, False), (0, False), (0, True)]
    (aggregate,) = json.loads((folder / "first_aggregate_metrics.json").read_text())
    for name in ("mean/reward", "mean/reward_math"):
        assert aggregate["agent_metrics"][name] == pytest.approx(1 / 3)

    for config, cause in ((None, "it is not answering"), ("default: [format]", "fingerprint_mismatch")):
        with ExitStack() as running:
            if config:
                running.enter_context(serve(folder, config, **keyed))
            status, rollouts = collect(folder, cause[:2], [("Finish.", "42")])
        assert (status != 0, rollouts) == (True, [])
        assert cause in (folder / "gym.log").read_text()
