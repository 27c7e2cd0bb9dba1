"""The reward service as a run uses it: each source's rewards, pinned to their fingerprint."""

import asyncio
import hashlib
import json
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from anyio.from_thread import BlockingPortal

from rewardline import AsyncClient, Component, ConfigError, RequestError, Result, RewardSpec, Sample
from rewardline.client.protocol import PinnedRewards
from rewardline.internal.child_service import child_service
from rewardline.runs.solved import SolvedRule
from rewardline_trainer.config import DataSource, TrainConfig
from rewardline_trainer.distributed import Ranks
from rewardline_trainer.rollout.play import Player
from rewardline_trainer.rollout.rollouts import Group, Rollout

GROUPS_IN_FLIGHT = 64


class RewardService:
    def __init__(self, config: TrainConfig, ranks: Ranks, portal: BlockingPortal, stack: ExitStack) -> None:
        """A run that needs no service starts none, and `url` is then empty."""
        self._config, self._slots, self.url = config, asyncio.Semaphore(GROUPS_IN_FLIGHT), ""
        self._pinned: dict[str, tuple[PinnedRewards, SolvedRule]] = {}
        """What the run knows of each list of rewards, by that list as JSON."""
        if config.scored_sources or config.runs_code:
            settings, self.url = config.reward, config.reward.url or _start_service(config, ranks, stack)
            self._client = AsyncClient(
                self.url, timeout=settings.timeout, retry_seconds=settings.retry_seconds
            )
            stack.callback(portal.call, self._client.aclose)
        for source in config.scored_sources:
            if (key := json.dumps(source.rewards)) not in self._pinned:
                self._pinned[key] = ranks.first(partial(portal.call, self._pin, source))
        self.fingerprints = sorted({pinned.fingerprint for pinned, _ in self._pinned.values()})

    @property
    def fingerprint(self) -> str:
        """One fingerprint for all the run's rewards."""
        joined = " ".join(self.fingerprints)
        return joined if len(self.fingerprints) < 2 else hashlib.sha256(joined.encode()).hexdigest()[:32]

    def solved_rule(self, source: DataSource) -> SolvedRule:
        return self._pinned[json.dumps(source.rewards)][1] if self._config.is_scored(source) else SolvedRule()

    async def score(self, players: Sequence[Player], group: str, step: int) -> Group:
        source, context = (
            players[0].prompt.source,
            self._config.reward_context(step, group.startswith("eval/")),
        )
        samples = [player.sample(group) for player in players]
        valid = [sample for sample, player in zip(samples, players, strict=True) if player.failure is None]
        scored, rule = iter(await self._results(valid, source, context)), self.solved_rule(source)
        results = [_failed(player) if player.failure else next(scored) for player in players]
        return [
            Rollout(
                player.prompt, player.episode, sample, result, context, player.activity, rule.verdict(result)
            )
            for player, sample, result in zip(players, samples, results, strict=True)
        ]

    async def _results(
        self, samples: list[Sample], source: DataSource, context: dict[str, Any]
    ) -> list[Result]:
        if not samples or not self._config.is_scored(source):
            return [Result(id=sample.id, score=0, status="ok", components={}) for sample in samples]
        pinned, _ = self._pinned[json.dumps(source.rewards)]
        async with self._slots:
            return (await self._client.score(samples, pinned, context=context)).results

    async def _pin(self, source: DataSource) -> tuple[PinnedRewards, SolvedRule]:
        try:
            pinned = await self._client.pin(source.rewards)
        except RequestError as error:
            is_inherited = source.rewards == self._config.reward.rewards
            section = "reward" if is_inherited else f"data: {source.name or source}"
            raise ConfigError(error.message, f"{section}.{error.field or 'url'}") from None
        types = {each.name: each.type for each in await self._client.rewards()}
        specs = map(RewardSpec.model_validate, source.rewards or ())
        types |= {spec.name: types.get(spec.type, spec.type) for spec in specs if spec.name}
        return pinned, SolvedRule(self._config.solved.score, self._config.solved.reward, types)


def _failed(player: Player) -> Result:
    components = {"environment": Component(score=None, status="error", reason=player.failure or "")}
    return Result(id=player.prompt.sample.id, score=None, status="error", components=components)


def _start_service(config: TrainConfig, ranks: Ranks, stack: ExitStack) -> str:
    """Each machine's first rank starts a service for that machine."""
    path = config.reward.config
    if path is None and config.runs_code:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "service.yaml"
        path.write_text("run_code: true\n")
    urls = ranks.gather(lambda: "" if ranks.local_rank else stack.enter_context(child_service(path)))
    return urls[ranks.rank - ranks.local_rank]
