"""Several ranks do what one does. Run as a module under torchrun, this file is also the ranks' program."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh

from rewardline_trainer.distributed import ALONE, Ranks, join_ranks
from tests.harness import CONFIG, wait_until
from tests.trainer import tiny
from tests.trainer.learning import SCORES, gradient, make_groups, make_learner, on
from tests.trainer.ranks import LOOPBACK, TORCHRUN, torchrun

pytestmark = pytest.mark.slow

CASES = {
    "token mean": (SCORES, {}),
    "unequal passes": (SCORES, {"micro_batch_tokens": 9, "activation_checkpointing": True}),
    "sequence mean": (
        SCORES,
        {"algorithm": {"aggregation": "sequence_mean", "kl": "k2", "correction": "truncate"}},
    ),
    "critic": (SCORES, {"algorithm": "ppo"}),
    "episodes": (SCORES, {"micro_batch_tokens": 40}),
    "episodes, with a critic of large returns": ([[0, 30, 10]] * 2, {"algorithm": "ppo"}),
    "episodes, rewritten": (SCORES, {"micro_batch_tokens": 12, "algorithm": "gspo"}),
    "batch baseline": (SCORES, {"algorithm": "reinforce_pp"}),
    "lora": (SCORES, {"algorithm": {"kl": "k3"}, "lora": {"rank": 2}}),
    "one rank has nothing": ([[1, None]], {"algorithm": "pg"}),
    "nothing, with a critic": ([[1]], {"algorithm": {"advantage": "gae"}, "group_size": 1}),
}


def outcome(case, ranks, dtype=torch.float32):
    """A step's metrics, and the gradient after it."""
    scores, settings = CASES[case]
    learner = make_learner(tiny.build(), ranks=ranks, compute=dtype, **settings)
    groups = make_groups(
        scores, turns=3 if case.startswith("episodes") else 1, rewrites=case.endswith("rewritten")
    )
    if learner.policy.adapter:
        # Before its first update, half of the adapter has no gradient.
        learner.update(learner.estimate_advantages(groups), 0)
    return learner.update(learner.estimate_advantages(groups), 0), gradient(learner, groups)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu(count=2))])
def of_two_ranks(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun("tests.trainer.test_distributed", request.param, folder)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_give_the_gradient_and_the_metrics_of_one(of_two_ranks, case):
    metrics, expected = outcome(case, ALONE)
    assert any(each.abs().max() > 1e-2 for each in expected)
    for rank in of_two_ranks:
        torch.testing.assert_close(rank[case][0], metrics, atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(rank[case][1], expected, atol=1e-5, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["unequal passes", "critic", "lora"])
def test_sharding_in_bf16_over_nccl(case, tmp_path):
    """With a single rank, so that one GPU is enough."""
    _, expected = outcome(case, on("cuda"))
    distributed.init_process_group("nccl", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        _, found = outcome(
            case, Ranks(torch.device("cuda"), mesh=init_device_mesh("cuda", (1,))), torch.bfloat16
        )
    finally:
        distributed.destroy_process_group()
    found, expected = (torch.cat([each.flatten() for each in tensors]) for tensors in (found, expected))
    assert (found - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("settings", [["algorithm=ppo"], ["lora.rank=2"]], ids=["full", "lora"])
@pytest.mark.long
def test_a_run_moves_from_one_rank_to_two_and_back(train, tmp_path, settings):
    # Three prompts do not split evenly, and the one of the evaluation leaves a rank with none.
    settings = [*settings, "prompts_per_step=3", "eval.limit=1"]
    train(*settings, f"output={tmp_path / 'whole'}")
    train(*settings, "steps=2")
    torchrun("rewardline", "train", tmp_path / "train.yaml", *settings, "steps=4", "--resume")
    assert len(list((tmp_path / "run/checkpoints/step-000004/learner").glob("*.distcp"))) == 2
    train(*settings, resume=True)

    torch.testing.assert_close(
        tiny.weights(tmp_path / "run"), tiny.weights(tmp_path / "whole"), atol=1e-4, rtol=0
    )
    moved, unbroken = (
        [(line["step"], line["reward"]) for line in tiny.read_metrics(tmp_path / name) if "reward" in line]
        for name in ("run", "whole")
    )
    assert moved == unbroken


def test_two_ranks_share_a_stale_stream_and_a_teacher(train, tiny_model, tmp_path):
    settings = ["overlap=4", "algorithm=dapo", "prompts_per_step=3", f"teacher.model={tiny_model}", "steps=8"]
    torchrun("rewardline", "train", tmp_path / "train.yaml", *settings, "eval.every=3")
    steps = [line for line in tiny.read_metrics(tmp_path / "run") if "loss" in line]
    assert [line["staleness"] for line in steps] == [0, 1, 2, 3, 4, 4, 4, 4]
    assert abs(steps[0]["teacher_kl"]) < 1e-5 < abs(steps[-1]["teacher_kl"])
    assert tiny.trained_prompts(tmp_path / "run").total() == 8 * 3


@pytest.mark.long
def test_what_stops_one_rank_saves_and_stops_all(tiny_model, tmp_path):
    (tmp_path / "service.yaml").write_text(CONFIG)
    reward = {"config": str(tmp_path / "service.yaml"), "rewards": ["share_of_a"]}
    config = tiny.write_run(
        tmp_path, tiny_model, reward=reward, steps=100_000, overlap=True, max_logprob_gap=None
    )
    metrics = tmp_path / "run/metrics.jsonl"
    command = [*TORCHRUN, "-m", "rewardline", "train", config]
    with subprocess.Popen(command, env=os.environ | LOOPBACK, stderr=subprocess.PIPE, text=True) as agent:
        try:
            wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") > 2)
            (second,) = (
                each for each in psutil.Process(agent.pid).children() if each.environ()["RANK"] == "1"
            )
            second.send_signal(signal.SIGTERM)
            assert "received SIGTERM" in agent.communicate(timeout=100)[1]
        finally:
            agent.terminate()
    (state,) = (tmp_path / "run/checkpoints").glob("*/state.json")
    assert json.loads(state.read_text())["step"] == tiny.read_metrics(tmp_path / "run")[-1]["step"]


if __name__ == "__main__":
    with join_ranks(sys.argv[1]) as joined:
        torch.save({case: outcome(case, joined) for case in CASES}, Path(sys.argv[2], f"{joined.rank}.pt"))
