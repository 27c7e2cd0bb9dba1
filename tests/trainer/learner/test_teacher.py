"""Distillation from a teacher in the trainer. tests/real_vllm has a teacher on a server."""

import itertools
import json
import socket
from dataclasses import replace

import pytest
import torch

from rewardline import ConfigError, RewardlineError
from rewardline_trainer.config import DataSource
from rewardline_trainer.generation.vllm.client import VllmServer, VllmUnavailable
from rewardline_trainer.launch import launch
from rewardline_trainer.learner.teacher import HostedTeacher
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout import service
from rewardline_trainer.rollout.prompts import Prompt
from tests.trainer import tiny
from tests.trainer.learning import gradient, make_groups, make_learner, masked_logprobs, plain_terms


@pytest.mark.parametrize("rewrites", [False, True])
@pytest.mark.parametrize("budget", [12, 4096])
def test_the_teachers_term_matches_a_plain_computation(rewrites, budget):
    """Two teachers and a source with none, on episodes with tool results. The second group's rewards are equal."""
    models = {"x": tiny.build(initializer_range=0.2), "y": tiny.build(initializer_range=0.1)}
    settings = [{"model": "x", "weight": 0.5}, {"model": "y", "weight": 2}, None, {"model": "x"}]
    sources = [DataSource(path="", teacher=each) for each in settings]
    groups = [
        [replace(rollout, prompt=Prompt(None, None, source, 0)) for rollout in group]
        for source, group in zip(sources, make_groups(turns=3, rewrites=rewrites), strict=True)
    ]
    plain, losses, kls = tiny.build(), [], []
    for rollout, advantage, logprob in plain_terms(plain, groups):
        if teacher := rollout.prompt.source.teacher:
            kls.append((logprob - masked_logprobs(models[teacher.model], rollout.episode)).detach())
        losses.append(-(advantage - (teacher.weight * kls[-1] if teacher else 0)) * logprob)
    expected = torch.autograd.grad(torch.cat(losses).mean(), list(plain.parameters()))

    config = make_learner(tiny.build())._config
    teachers = {
        each.teacher.key: HostedTeacher(Policy(models[each.teacher.model], torch.float32), config)
        for each in sources[:2]
    }
    learner = make_learner(tiny.build(), teachers=teachers, micro_batch_tokens=budget)
    torch.testing.assert_close(gradient(learner, groups), list(expected), atol=1e-5, rtol=1e-4)
    metrics = learner.update(learner.estimate_advantages(groups), 0)
    assert metrics["teacher_kl"] == pytest.approx(float(torch.cat(kls).mean()), abs=1e-5)


@pytest.mark.slow
def test_a_teacher_alone_teaches_and_starts_no_service(train, tiny_model, tmp_path, monkeypatch):
    train("steps=15", f"output={tmp_path / 'teacher'}", "data.eval=null")
    monkeypatch.setattr(service, "child_service", None)
    settings = {"teacher": {"model": str(tmp_path / "teacher/final")}, "algorithm": "dapo", "overlap": 2}
    config = tiny.write_run(tmp_path, tiny_model, **settings)
    launch(config, ["steps=10"], False, False)
    launch(config, ["steps=20"], True, False)
    steps = [line for line in tiny.read_metrics(tmp_path / "run") if "loss" in line]
    assert steps[-1]["teacher_kl"] < steps[0]["teacher_kl"] / 4
    assert {line["reward"] for line in steps} == {None}
    words = [
        " ".join(each.sample.text for each in tiny.read_rollouts(tmp_path / "run", at, "eval")).split()
        for at in (0, 20)
    ]
    assert words[0].count("a") / len(words[0]) < 0.2 < 0.6 < words[1].count("a") / len(words[1])


@pytest.mark.slow
def test_another_vocabulary_is_refused_and_other_end_tokens_are_named(train, tmp_path, capsys):
    swapped = tiny.save(tmp_path / "swapped", vocabulary=[*tiny.WORDS[:2], *reversed(tiny.WORDS[2:])])
    with pytest.raises(ConfigError, match=r"teacher.model: .*another vocabulary.*10 tokens"):
        train(f"teacher.model={swapped}")
    assert not (tmp_path / "run").exists()
    train(f"teacher.model={tiny.save(tmp_path / 'ends', tiny.build(eos_token_id=[0, 9]))}", "steps=0")
    assert "has </s> h, and the policy </s>" in capsys.readouterr().out


@pytest.mark.slow
def test_a_teachers_outage_is_waited_out_and_then_saves_and_stops(train, tiny_model, tmp_path, monkeypatch):
    calls = itertools.count()

    async def failing(self, path, body, method):
        if path == "/v1/models":
            return {"data": [{"id": str(tiny_model)}]}
        if next(calls) < 3 or (tmp_path / "run/rollouts/train-000002.jsonl").exists():
            raise VllmUnavailable("it is down")
        return {"choices": [{"prompt_logprobs": [{str(each): {"logprob": -1}} for each in body["prompt"]]}]}

    monkeypatch.setattr(VllmServer, "_send_once", failing)
    teacher = {"model": str(tiny_model), "url": "http://127.0.0.1:1", "retry_seconds": 0.5}
    with pytest.raises(
        RewardlineError, match=r"after step 1: the teacher is lost: it is down\nSaved .*000001"
    ):
        train(f"teacher={json.dumps(teacher)}", "data.eval=null")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("teacher.retry_seconds=0.1", r"teacher.url: vLLM at .* is not answering"),
        ("temperature=0.7", "must sample at 1"),
        ("generator.url=http://127.0.0.1:{port}", "a server of its own"),
    ],
)
def test_mistakes_with_a_server(train, tiny_model, override, message):
    with socket.socket() as reserved:  # bound and not listening, so connections are refused
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        teacher = json.dumps({"model": str(tiny_model), "url": f"http://127.0.0.1:{port}/v1"})
        with pytest.raises(ConfigError, match=message):
            train(f"teacher={teacher}", override.format(port=port))
