"""Play and score groups. Episodes advance independently, and a group is scored as soon as it ends."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import anyio
from anyio.from_thread import BlockingPortal

from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import Ranks
from rewardline_trainer.generation.interface import Completion, Generator, Request, Sampling
from rewardline_trainer.rollout.environments.choice import EnvironmentFactory
from rewardline_trainer.rollout.episode import Episode
from rewardline_trainer.rollout.play import Player
from rewardline_trainer.rollout.prompts import Prompt
from rewardline_trainer.rollout.rollouts import Group, Metrics, sampled_tokens
from rewardline_trainer.rollout.service import RewardService
from rewardline_trainer.rollout.template import ChatTemplate

POLL_SECONDS = 0.02


@dataclass(eq=False)
class Job:
    """One prompt's group on its way. One rank plays and scores it, and every rank receives the result."""

    prompt: Prompt
    name: str
    step: int
    """The step of the weights when it started. No token is older."""
    started: float = field(default_factory=time.time)
    generated: float = 0.0
    scored: float = 0.0
    group: Group = field(default_factory=list)
    """The rollouts, once they are scored."""


@dataclass
class Collector:
    config: TrainConfig
    generator: Generator
    template: ChatTemplate
    service: RewardService
    environments: dict[str, EnvironmentFactory]
    """Each environment's factory, by its config as JSON."""
    ranks: Ranks
    portal: BlockingPortal
    """An event loop in the background, on which the episodes run."""
    _tasks: dict[Job, asyncio.Task[tuple[Group, float, float]]] = field(default_factory=dict)
    _episode_slots: dict[str, asyncio.Semaphore] = field(default_factory=dict)
    _unsent: list[Request] = field(default_factory=list)

    def start(
        self, prompts: Sequence[Prompt], n: int, step: int, label: str, temperature: float
    ) -> list[Job]:
        """Start a group of `n` for each prompt. `label` names the groups, and seeds their sampling."""
        seed = random.Random(f"{self.config.seed}/{label}").getrandbits(48)
        max_tokens, stop_ids = self.config.max_new_tokens, self.template.stop_ids
        sampling = Sampling(len(prompts) * n, max_tokens, temperature, stop_ids, seed)
        jobs = [Job(prompt, f"{label}/{index}", step) for index, prompt in enumerate(prompts)]

        def create_tasks() -> None:
            for index in range(self.ranks.rank, len(jobs), self.ranks.size):
                self._tasks[jobs[index]] = asyncio.create_task(self._run(jobs[index], index, n, sampling))

        self.portal.call(create_tasks)
        return jobs

    def wait(self, needed: Sequence[Job], watched: Sequence[Job]) -> None:
        """Generate until `needed` are scored, and fill in each of `watched` that is. Every rank calls this."""

        def own_results() -> dict[int, tuple[Group, float, float]]:
            self.generator.work_until(self.portal.start_task_soon(self._until_done, needed))
            done = [at for at, job in enumerate(watched) if job in self._tasks and self._tasks[job].done()]
            return {at: self._tasks.pop(watched[at]).result() for at in done}

        for results in self.ranks.gather(own_results):
            for at, result in results.items():
                watched[at].group, watched[at].generated, watched[at].scored = result

    async def cancel(self) -> None:
        """End the groups that are under way, and wait until their environments are closed."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _until_done(self, needed: Sequence[Job]) -> None:
        if tasks := [self._tasks[job] for job in needed if job in self._tasks]:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        else:
            await asyncio.sleep(POLL_SECONDS)

    async def _run(self, job: Job, index: int, n: int, sampling: Sampling) -> tuple[Group, float, float]:
        """The scored group, and the times at which its generation and its scoring ended."""
        shared = self.template, self._generate, self.generator.max_length
        players = [
            Player(job.prompt, index * n + at, sampling, Episode(job.step), *shared) for at in range(n)
        ]
        try:
            async with anyio.create_task_group() as episodes:
                for player in players:
                    episodes.start_soon(self._play, player, (sampling.seed + index) % 2**31)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        generated = time.time()
        return await self.service.score(players, job.name, job.step), generated, time.time()

    async def _play(self, player: Player, seed: int) -> None:
        if (settings := player.prompt.source.environment) is None:
            return await player.play_one_turn()
        key = settings.model_dump_json()
        async with self._episode_slots.setdefault(key, asyncio.Semaphore(settings.concurrency)):
            return await player.play(self.environments[key](), settings, seed)

    async def _generate(self, request: Request) -> Completion:
        """Requests made in one pass of the event loop go together, so their batches are the same in every run."""
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._submit)
        self._unsent.append(request)
        return await asyncio.wrap_future(request.result)

    def _submit(self) -> None:
        requests, self._unsent = self._unsent, []
        self.generator.submit(requests)


def timing_metrics(jobs: Sequence[Job]) -> Metrics:
    generated = max(job.generated for job in jobs)
    seconds = generated - min(job.started for job in jobs)
    return {
        "seconds/generate": seconds,
        "seconds/score": max(job.scored for job in jobs) - generated,
        "tokens_per_second/generate": sampled_tokens(job.group for job in jobs) / seconds,
    }
