"""An Atropos environment, in its `process` mode and as a trainer's worker."""

import asyncio
import json
import subprocess
import sys

import pytest
from atroposlib.envs.base import APIServerConfig, BaseEnvConfig

from tests.integrations import policy
from tests.integrations.runs import atropos_environment

pytestmark = pytest.mark.integrations


@pytest.fixture
def tokenizer_folder(tmp_path, url, monkeypatch):
    monkeypatch.setenv("REWARD_URL", url)
    policy.build_tokenizer(policy.OPENING_TEMPLATE).save_pretrained(tmp_path / "tokenizer")
    return str(tmp_path / "tokenizer")


def test_process_writes_the_scored_groups_and_ends_at_a_null(tokenizer_folder, endpoint, tmp_path):
    arguments = f"""
        process --env.tokenizer_name {tokenizer_folder} --env.use_wandb false --env.total_steps 3
        --env.group_size 2 --env.data_path_to_save_groups groups.jsonl --openai.base_url {endpoint}
    """
    command = [sys.executable, atropos_environment.__file__, *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0 and "the sample has no answer" in done.stderr, done.stderr
    groups = map(json.loads, (tmp_path / "groups.jsonl").read_text().splitlines())
    assert [group["scores"] for group in groups] == [[2, 2], [0, 0]]


def test_a_worker_drops_a_group_with_a_null(tokenizer_folder, endpoint, caplog):
    async def work():
        config = BaseEnvConfig(tokenizer_name=tokenizer_folder, use_wandb=False, group_size=2)
        server = APIServerConfig(model_name="policy", api_key="none", base_url=endpoint, health_check=False)
        environment = atropos_environment.Arithmetic(config, [server], slurm=False)
        await environment.setup()
        environment.running_items["task"] = {"item": ("Finish.", None)}
        return await environment.handle_env("task")

    assert asyncio.run(work()) is None
    assert "the sample has no answer" in caplog.text
