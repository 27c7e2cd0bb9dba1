"""verl's default trainer on Ray: its `fit`, agent loop, reward workers, transfer queue and replay buffer.

A script stands in for vLLM, and the steps that need a GPU are left out.
"""

import itertools
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import ray
import transfer_queue as tq
import verl
from omegaconf import OmegaConf
from verl.experimental.reward_loop import RewardLoopManager
from verl.trainer.ppo.v1 import AgentLoopManagerTQ
from verl.trainer.ppo.v1.trainer_base import PPOTrainer

from tests.harness import serve, wait_until
from tests.integrations import policy
from tests.integrations.runs.verl_engine import ScriptedEngine

pytestmark = pytest.mark.integrations

GROUP = 2
SERVICE = "rewards: {mine: {type: sum, rewards: [math, {type: format, weight: %s}]}}"
PORT = 8400  # the network is this test's own


class Trainer(PPOTrainer):
    """Keeps the rewards of each batch that it would train on."""

    def _setup(self):
        self._init_tokenizer()
        self._init_dataloader()
        self._init_dump_executor()
        self.global_steps, self.batches = 0, []
        self.replay_buffer.poll_interval = 0.1
        self.reward_loop_manager = SimpleNamespace(reward_loop_worker_handles=[])

    def _step_once(self, metrics, timing_raw, sample_batch_size):
        batch, _ = self.replay_buffer.sample(
            global_steps=self.global_steps, partition_id="train", batch_size=sample_batch_size
        )
        scores = tq.kv_batch_get(keys=batch.keys, partition_id="train", select_fields=["rm_scores"])
        self.batches.append(sorted(each.sum().item() for each in scores["rm_scores"]))
        return batch

    def _skip(self, *_, **__):
        pass

    on_step_end = on_sample_end = _start_profiling = _stop_profiling = _compute_metrics = _skip


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    model = policy.save_model(tmp_path_factory.mktemp("model"), policy.OPENING_TEMPLATE)
    settings = {
        "actor_rollout_ref.model.path": str(model),
        "actor_rollout_ref.rollout.name": "vllm",
        "actor_rollout_ref.rollout.n": GROUP,
        "actor_rollout_ref.rollout.agent.num_workers": 1,
        "data.max_response_length": len(policy.CUT_OFF),
        "data.train_batch_size": 2,
        "data.dataloader_num_workers": 0,
        "data.shuffle": False,
        "trainer.logger": ["console"],
        "trainer.total_epochs": 1,
        "transfer_queue.enable": True,
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
        "reward.num_workers": 1,
        # All that the manual asks for.
        "reward.custom_reward_function.path": "pkg://rewardline.integrations.verl",
        "reward.custom_reward_function.reward_kwargs": {"rewards": ["mine"], "retry_seconds": 0},
    }
    config = OmegaConf.load(Path(verl.__file__).parent / "trainer/config/_generated_ppo_trainer.yaml")
    for key, value in settings.items():
        OmegaConf.update(config, key, value)
    return config


@pytest.fixture(scope="module")
def agent_loop(config):
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        ray.init(num_cpus=4, include_dashboard=False, object_store_memory=200_000_000, _temp_dir=folder)
        tq.init(config.transfer_queue)
        rewards = RewardLoopManager(config)
        yield AgentLoopManagerTQ.create(
            config=config,
            llm_client=ScriptedEngine(),
            reward_loop_worker_handles=rewards.reward_loop_worker_handles,
        )
        tq.close()
        ray.shutdown()


@pytest.fixture(scope="module")
def restart_service(tmp_path_factory):
    """Stops the service, and starts it again with this weight for `format`, unless that is `None`."""
    with ExitStack() as running:

        def restart(weight):
            running.close()
            if weight is not None:
                running.enter_context(serve(tmp_path_factory.mktemp("service"), SERVICE % weight, PORT))

        restart(0.5)
        yield restart


@pytest.fixture
def make_trainer(config, agent_loop, restart_service, tmp_path):
    def make(answers, validate=False):
        rows = [
            {
                "data_source": "arithmetic",
                "prompt": [{"role": "user", "content": question}],
                "reward_model": {"ground_truth": answer},
                "extra_info": {"index": index},
            }
            for index, (question, answer) in enumerate(zip(itertools.cycle(policy.REPLIES), answers))
        ]
        pd.DataFrame(rows).to_parquet(tmp_path / "rows.parquet")
        config.data.train_files = config.data.val_files = str(tmp_path / "rows.parquet")
        config.data.cache_dir = str(tmp_path)
        config.trainer.val_before_train = validate
        trainer = Trainer(config)
        trainer.init()
        return trainer

    yield make

    def statuses():
        return {tag["status"] for tags in tq.kv_list().values() for tag in tags.values()}

    wait_until(lambda: not statuses() & {"pending", "running"})
    for partition, tags in tq.kv_list().items():
        if tags:
            tq.kv_clear(keys=list(tags), partition_id=partition)


def test_a_finished_turn_is_paid_and_a_cut_off_one_is_not(make_trainer, agent_loop):
    trainer = make_trainer(["42"] * 4, validate=True)
    trainer.fit(agent_loop)
    assert trainer.batches == [[0, 0, 1.5, 1.5]] * 2


def test_a_null_stops_the_run_before_its_step(make_trainer, agent_loop):
    trainer = make_trainer(["42", "42", "42", None])
    with pytest.raises(ValueError, match=r"Rewardline stopped the run.*no answer"):
        trainer.fit(agent_loop)
    assert trainer.batches == [[0, 0, 1.5, 1.5]]


def test_a_null_stops_validation(make_trainer, agent_loop):
    trainer = make_trainer(["42", "42", "42", None], validate=True)
    with pytest.raises(ValueError, match=r"Rewardline stopped the run.*no answer"):
        trainer.fit(agent_loop)
    assert trainer.batches == []


@pytest.mark.parametrize(("weight", "cause"), [(2, "FingerprintMismatch"), (None, "ServiceUnavailable")])
def test_other_rewards_or_an_outage_stop_the_run(make_trainer, agent_loop, restart_service, weight, cause):
    restart_service(0.5)
    make_trainer(["42"] * 2).fit(agent_loop)
    restart_service(weight)
    trainer = make_trainer(["42"] * 2)
    with pytest.raises(ValueError, match=f"Rewardline stopped the run. {cause}"):
        trainer.fit(agent_loop)
    assert trainer.batches == []
