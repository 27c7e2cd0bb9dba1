"""The stream of groups: its bound on staleness, what a step takes, and resuming."""

import random
from collections import Counter

import pytest

from rewardline import Component, Result, RewardlineError, Sample
from rewardline.internal.config import load_config
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.rollout.collector import Job
from rewardline_trainer.rollout.episode import Episode
from rewardline_trainer.rollout.mixture import Cursor, Difficulty, Mixture
from rewardline_trainer.rollout.prompts import Prompt
from rewardline_trainer.rollout.rollouts import Rollout, has_spread
from rewardline_trainer.rollout.stream import GroupStream
from tests.trainer import tiny


class SimulatedCollector:
    """Each group takes `delay(number)` ticks, and a wait is at least one, so any order of arrival can be provoked."""

    def __init__(self, config, delay, spread=lambda: True):
        self.config, self.delay, self.spread, self.clock, self.due = config, delay, spread, 0, {}

    def start(self, prompts, n, step, label, temperature):
        jobs = [Job(prompt, label, step, started=0, generated=1) for prompt in prompts]
        for job in jobs:
            self.due[job] = self.clock + self.delay(len(self.due))
        return jobs

    def wait(self, needed, watched):
        self.clock = max([self.clock + 1, *map(self.due.get, needed)])
        for job in watched:
            if not job.group and self.due[job] <= self.clock:
                job.group = [self.rollout(job, score) for score in (0, self.spread())]

    def rollout(self, job, score):
        result = Result(score=score, status="ok", components={"r": Component(score=score, status="ok")})
        return Rollout(job.prompt, Episode(job.step), Sample(completion=""), result)


def simulate(delay, cursor=Cursor(), spread=lambda: True, **settings):  # noqa: B008
    config = TrainConfig(model="", output="", data={"train": "x"}, **settings)
    prompts = [Prompt(Sample(completion=""), None, config.train_sources[0], row) for row in range(500)]
    return GroupStream(
        Mixture([prompts], config, Difficulty()), SimulatedCollector(config, delay, spread), cursor
    )


def rows(groups):
    return [group[0].prompt.row for group in groups]


def test_a_slow_group_is_overtaken_and_then_trained_within_the_bound():
    stream = simulate(lambda number: 1000 if number == 0 else 1, overlap=4)
    order = [prompt.row for prompt in stream.mixture.take(Cursor(), 20)[0]]
    steps = [rows(stream.take(step).to_train) for step in range(5)]
    assert steps == [order[1:5], order[5:9], order[9:13], order[13:17], [order[0], *order[17:]]]


@pytest.mark.parametrize("dynamic_sampling", [0, 3])
@pytest.mark.parametrize("overlap", [0, 1, 2, 4, 8])
def test_in_any_order_of_arrival_the_bound_holds_and_a_resumed_run_takes_each_prompt_once(
    overlap, dynamic_sampling
):
    settings = {"overlap": overlap, "steps": 30, "algorithm": {"dynamic_sampling": dynamic_sampling}}
    for seed in range(5):
        draw, cursor, taken = random.Random(seed), Cursor(), []
        for step in range(30):
            if step in (0, 7, 8, 20):
                stream = simulate(
                    lambda _, d=draw: d.expovariate(0.2), cursor, lambda d=draw: d.random() < 0.6, **settings
                )
            rollouts = stream.take(step)
            ages = [step - group[0].episode.version for group in rollouts.to_train]
            assert rollouts.metrics["staleness"] == max(ages) <= overlap
            assert len(ages) == 4 or len(rollouts.groups) >= 4 * dynamic_sampling > 0
            if dynamic_sampling and overlap:
                assert rows(rollouts.to_train) == rows(filter(has_spread, rollouts.groups))
            cursor, taken = rollouts.cursor, taken + rows(rollouts.groups)
        left = [int(key[1:]) for key in cursor.returned]
        assert Counter(taken + left) == Counter(
            each.row for each in stream.mixture.take(Cursor(), cursor.seen)[0]
        )
        assert dynamic_sampling or not left


@pytest.mark.slow
def test_a_real_run_is_stale_within_its_bound_and_resumes_without_losing_a_prompt(
    train, tmp_path, monkeypatch
):
    (tmp_path / "data.jsonl").write_text("".join(f'{{"prompt": "b {"c " * at}"}}\n' for at in range(32)))
    settings, update = ["overlap=3", "steps=8", "data.eval=null"], Learner.update

    def failing(self, batch, step):
        if step == 5:
            raise RewardlineError("interrupted")
        return update(self, batch, step)

    with monkeypatch.context() as patch, pytest.raises(RewardlineError, match="after step 5"):
        patch.setattr(Learner, "update", failing)
        train(*settings)
    train(*settings, resume=True)
    lines = tiny.read_metrics(tmp_path / "run")
    assert [line["staleness"] for line in lines] == [0, 1, 2, 3, 3, 0, 1, 2]
    assert [line["logprob_gap"] > 1e-3 for line in lines] == [line["staleness"] > 0 for line in lines]
    assert list(tiny.trained_prompts(tmp_path / "run").values()) == [1] * 32
    assert load_config(TrainConfig, tmp_path / "run/config.yaml").algorithm.correction.type == "truncate"


GATED = """
import asyncio, pathlib

class Gated:
    episodes = 0

    def reset(self, **_):
        self.is_slow, Gated.episodes = Gated.episodes == 0, Gated.episodes + 1
        self.turns = 0

    async def step(self, text):
        while self.is_slow and not pathlib.Path({gate!r}).exists():
            await asyncio.sleep(0.01)
        self.turns += 1
        return "b", text.count("a") + 100 * self.is_slow, self.turns == 2
"""


@pytest.mark.slow
def test_steps_go_on_around_an_episode_that_then_spans_their_weights(play, tmp_path):
    """The first episode waits between its turns until the second step has its rollouts."""
    (tmp_path / "gated.py").write_text(GATED.format(gate=str(tmp_path / "run/rollouts/train-000002.jsonl")))
    play({"type": "text", "factory": f"{tmp_path / 'gated.py'}:Gated"}, "overlap=2", "steps=3")
    best = [
        max(each.result.score for each in tiny.read_rollouts(tmp_path / "run", step)) for step in (1, 2, 3)
    ]
    assert [score >= 200 for score in best] == [False, False, True]
