"""Training against a real `vllm serve`, started by `rewardline vllm`."""

import json
import os
import signal
import threading
from contextlib import contextmanager

import httpx
import pytest
import transformers

from rewardline import ConfigError, RewardlineError
from rewardline_trainer.generation.vllm.on_server import VllmServerGenerator
from tests.harness import COMMAND, run, wait_until
from tests.real_vllm.servers import free_url, running, vllm_serve
from tests.trainer import tiny
from tests.trainer.ranks import torchrun

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]


@contextmanager
def rewardline_vllm(config, *overrides, **popen):
    url = free_url()
    command = [*COMMAND, "vllm", config, f"generator.url={url}", *overrides, "--max-model-len", "1024"]
    with running(command, url, **popen) as process:
        process.url = url
        yield process


@pytest.fixture(scope="module")
def server(short_model, tmp_path_factory):
    with rewardline_vllm(tiny.write_run(tmp_path_factory.mktemp("vllm"), short_model)) as process:
        yield process


def gaps(tmp_path):
    return [line["logprob_gap"] for line in tiny.read_metrics(tmp_path / "run")]


@pytest.mark.parametrize("settings", [[], ["lora.rank=4", "learning_rate=1e-4"]], ids=["full", "lora"])
def test_the_server_follows_the_weights(train, server, tmp_path, settings):
    train(f"generator.url={server.url}", *settings, "steps=4")
    assert len(gaps(tmp_path)) == 4
    assert max(gaps(tmp_path)) < 1e-3
    assert not list((tmp_path / "run").glob("weights-*"))


def test_episodes_follow_the_weights(train, server, episodes, tmp_path):
    train(f"generator.url={server.url}", *episodes)
    assert [line["turns"] for line in tiny.read_metrics(tmp_path / "run")] == [3, 3, 3]
    assert max(gaps(tmp_path)) < 1e-3


def test_a_stale_prefix_cache_would_show(train, server, monkeypatch):
    reset = VllmServerGenerator._reset_prefix_cache

    def only_once(self):
        reset(self)
        self._reset_prefix_cache = lambda: None

    monkeypatch.setattr(VllmServerGenerator, "_reset_prefix_cache", only_once)
    with pytest.raises(RewardlineError, match=r"after step 2: .*not on the latest weights"):
        train(f"generator.url={server.url}", "max_logprob_gap=1e-3")


@pytest.mark.long
def test_two_ranks_share_the_server(config, server, tmp_path):
    torchrun(
        "rewardline",
        "train",
        config,
        f"generator.url={server.url}",
        "steps=2",
        "lora={}",
        "learning_rate=1e-4",
    )
    assert len(gaps(tmp_path)) == 2
    assert max(gaps(tmp_path)) < 1e-3


def test_weights_change_under_running_requests(train, server, episodes, tmp_path, monkeypatch):
    reset, running = VllmServerGenerator._reset_prefix_cache, []

    def noting(self):
        running.append(len(self._calls))
        reset(self)

    monkeypatch.setattr(VllmServerGenerator, "_reset_prefix_cache", noting)
    train(f"generator.url={server.url}", *episodes, "overlap=4", "steps=6", "group_size=2", "lora={}")
    lines = tiny.read_metrics(tmp_path / "run")
    assert any(running)
    assert (max(line["staleness"] for line in lines), {line["turns"] for line in lines}) == (4, {3})
    assert lines[0]["logprob_gap"] < 1e-3


@pytest.fixture(scope="module")
def teacher(short_model, tmp_path_factory):
    """A model that is not the policy, on a plain `vllm serve`."""
    folder = tmp_path_factory.mktemp("teacher")
    transformers.AutoModelForCausalLM.from_pretrained(short_model, num_hidden_layers=1).save_pretrained(
        folder
    )
    transformers.AutoTokenizer.from_pretrained(short_model).save_pretrained(folder)
    with vllm_serve(folder) as url:
        yield {"model": str(folder), "url": url}


@pytest.mark.long
def test_two_ranks_learn_from_a_teacher_on_a_server_as_from_a_hosted_one(
    train, config, server, teacher, tmp_path
):
    settings = [f"generator.url={server.url}", "temperature=1", "reward={}", "overlap=2", "lora={}"]
    train(
        *settings,
        f"teacher.model={teacher['model']}",
        "steps=1",
        "overlap=0",
        f"output={tmp_path / 'hosted'}",
    )
    train(
        *settings, f"teacher={json.dumps(teacher)}", "steps=1", "overlap=0", f"output={tmp_path / 'served'}"
    )
    (hosted,), (served,) = (tiny.read_metrics(tmp_path / name) for name in ("hosted", "served"))
    assert served["teacher_kl"] == pytest.approx(hosted["teacher_kl"], rel=1e-3)
    assert hosted["teacher_kl"] > 0.1

    torchrun("rewardline", "train", config, *settings, f"teacher={json.dumps(teacher)}")
    lines = tiny.read_metrics(tmp_path / "run")
    assert [line["staleness"] for line in lines] == [0, 1, 2]
    assert all(line["teacher_kl"] > 0.1 and line["grad_norm"] > 0 for line in lines)


@pytest.mark.long
def test_a_teachers_server_is_checked(train, teacher, short_model):
    settings = ["generator=transformers", "temperature=1", f"teacher={json.dumps(teacher)}"]
    with pytest.raises(ConfigError, match=f"serves {teacher['model']}, not {short_model}"):
        train(*settings, f"teacher.model={short_model}")
    with pytest.raises(ConfigError, match="needs --max-model-len"):
        train(*settings, "max_new_tokens=600")


@pytest.mark.long
def test_every_wrong_flag_is_named(train, server, short_model, tmp_path):
    model = tiny.save(tmp_path / "tiny")
    wrong = ["dtype=bfloat16", "generator.weights=nccl", "max_new_tokens=900"]
    with pytest.raises(ConfigError) as error:
        train(f"generator.url={server.url}", *wrong)
    assert all(
        flag in str(error.value) for flag in ("--dtype=bfloat16", "--max-model-len=11", '"backend": "nccl"')
    )
    with pytest.raises(ConfigError, match=rf"the model {model} \(it has {short_model}"):
        train(f"generator.url={server.url}", f"model={model}")
    with pytest.raises(ConfigError, match="is not answering"):
        train(f"generator.url={free_url()}", "generator.startup_seconds=1")
    assert not (tmp_path / "run").exists()


def test_the_server_has_the_routes_of_native_transfer(server):
    routes = httpx.get(f"{server.url}/openapi.json", trust_env=False).json()["paths"]
    wanted = [
        "/init_weight_transfer_engine",
        "/start_weight_update",
        "/update_weights",
        "/finish_weight_update",
    ]
    assert all("post" in routes[path] for path in wanted)
    assert httpx.get(f"{server.url}/get_world_size", trust_env=False).json()["world_size"] == 1


@pytest.mark.parametrize(
    ("transport", "gpu"),
    [
        pytest.param("nccl", "1", marks=pytest.mark.gpu(count=2)),
        pytest.param("ipc", "0", marks=pytest.mark.gpu),
    ],
)
def test_native_transfer_on_gpus(tiny_config, tmp_path, transport, gpu):
    settings = [f"generator.weights={transport}"]
    with rewardline_vllm(tiny_config, *settings, env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu}) as server:
        done = run("train", tiny_config, f"generator.url={server.url}", *settings)
    assert done.returncode == 0, done.stderr
    assert max(gaps(tmp_path)) < 0.1


@pytest.mark.parametrize(
    ("sent", "cause"),
    [(signal.SIGSTOP, "gave no answer"), (signal.SIGKILL, "is not answering")],
    ids=["frozen", "killed"],
)
def test_losing_the_server_saves_and_stops(train, server, tmp_path, sent, cause):
    """Last, because it ends the server. With overlap, so that a batch is on its way."""
    metrics = tmp_path / "run/metrics.jsonl"

    def strike():
        wait_until(lambda: metrics.exists() and metrics.read_text(), 400)
        os.killpg(server.pid, sent)

    threading.Thread(target=strike, daemon=True).start()
    settings = ["overlap=true", "steps=99", "lora={}", "prompts_per_step=1", "max_new_tokens=4"]
    try:
        with pytest.raises(
            RewardlineError, match=rf"vLLM at {server.url} {cause}(?s:.*)continue with --resume"
        ):
            train(f"generator.url={server.url}", "generator.timeout=20", *settings)
    finally:
        os.killpg(server.pid, signal.SIGCONT)
    (state,) = (tmp_path / "run/checkpoints").glob("*/state.json")
    assert json.loads(state.read_text())["step"] == tiny.read_metrics(tmp_path / "run")[-1]["step"]
