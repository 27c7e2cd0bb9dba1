"""The scorer that all adapters share. It pins one fingerprint for a run, and decides what a `null` becomes."""

import asyncio
import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat, Strict

from rewardline.client.clients import DEFAULT_URL, Client
from rewardline.client.protocol import PinnedRewards, RewardLike
from rewardline.client.schema import Component, Result, RewardSpec
from rewardline.data.records import Record
from rewardline.errors import RequestError, RewardlineError
from rewardline.integrations._samples import logger, plain
from rewardline.internal.config import Section
from rewardline.internal.validation import validate

Rewards = Sequence[RewardLike] | RewardLike | None

CALLS_IN_FLIGHT = 64


class NoScore(RewardlineError):
    """A sample's score is `null`, the framework cannot mask it, and no `fallback` was chosen."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


class ScoringAborted(BaseException):
    """A failure in a place where the framework would turn an `Exception` into a score of 0."""


@contextmanager
def abort_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ScoringAborted(f"{type(error).__name__}: {error}") from error


class AdapterOptions(Section):
    rewards: Annotated[list[RewardSpec], Field(min_length=1)] | None = None
    url: str = DEFAULT_URL
    fallback: Annotated[float, Strict()] | None = None
    fingerprint: str | None = None
    run: Annotated[str, Field(min_length=1)] | None = None
    """The name under which a service that records keeps these samples."""
    reasoning_opened: Annotated[bool, Strict()] | None = None
    """Whether the chat template opens the reasoning. It overrides what the adapter finds out."""
    api_key: str | None = Field(default=None, repr=False)
    timeout: PositiveFloat | None = 600
    retry_seconds: NonNegativeFloat = 120  # outlasts a restart of the service


class Scored(NamedTuple):
    score: float | None
    """The result's score, or else the fallback."""
    result: Result

    @property
    def metrics(self) -> dict[str, float]:
        """The unweighted score of each component that has one. A composite's part is `composite/part`."""
        return dict(_scores(self.result.components))


class _Connection(NamedTuple):
    """One process's resources, which neither a pickle nor a fork can carry."""

    client: Client
    threads: ThreadPoolExecutor
    lock: threading.Lock


class RunScorer:
    """Scores for one run. `can_mask` says that the framework takes `None` for "leave this sample out"."""

    def __init__(self, rewards: Rewards, options: Mapping[str, Any], can_mask: bool = False) -> None:
        self.options = validate(AdapterOptions, {**options, "rewards": _listed(rewards)}, "option")
        self._pinned = PinnedRewards(self.options.rewards, self.options.fingerprint or "")
        self.counts: Counter[str] = Counter()
        """This process's samples, by status."""
        self._can_mask = can_mask
        self._connections: dict[int, _Connection] = {}
        self._connect()  # checks the URL, and sends nothing

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connections": {}}

    @property
    def name(self) -> str:
        return "+".join(spec.name or spec.type for spec in self.options.rewards or ()) or "rewardline"

    def score(
        self, samples: list[Record], context: Record | None = None, one_group: bool = False
    ) -> list[Scored]:
        """Scores the samples. Group rewards are refused unless `one_group` says that they are a whole group."""
        if self.options.run:
            context = {**(context or {}), "run": self.options.run}
        shared: Record = {"group": 0} if one_group else {}
        if self.options.reasoning_opened is not None:
            shared["reasoning_opened"] = self.options.reasoning_opened
        response = self._connect().client.score(
            [sample | shared for sample in samples],
            self._pinned,
            context=context,
            partial_groups=not one_group,
        )
        if not self.counts:
            logger.info("scoring with %s, fingerprint %s", self.name, response.fingerprint)
        return [self._apply_fallback(result) for result in response.results]

    async def score_async(
        self, samples: list[Record], context: Record | None = None, one_group: bool = False
    ) -> list[Scored]:
        # In a thread, because an async client is tied to one event loop, and frameworks use many.
        call = partial(self.score, samples, context, one_group)
        return await asyncio.get_running_loop().run_in_executor(self._connect().threads, call)

    def needs_group(self) -> bool:
        try:
            self.score([])
        except RequestError as error:
            if error.code == "needs_group":
                return True
            raise
        return False

    def _apply_fallback(self, result: Result) -> Scored:
        with self._connect().lock:
            self.counts[result.status] += 1
            count, total = self.counts[result.status], self.counts.total()
        if result.score is not None:
            return Scored(result.score, result)
        scored = Scored(self.options.fallback, result)
        problem = f"a sample has no score ({result.status}; {result.reason})"
        if scored.score is None and not self._can_mask:
            raise NoScore(f"{problem}. Fix the cause, or give such samples a number with `fallback`", result)
        if count & (count - 1) == 0 or count % 1000 == 0:  # the 1st, 2nd, 4th... and each 1000th
            outcome = "is masked" if scored.score is None else f"gets the fallback {scored.score:g}"
            logger.warning("%s and %s; so far %d of %d are %s", problem, outcome, count, total, result.status)
        return scored

    def _connect(self) -> _Connection:
        # A child that shared its parent's sockets could read the parent's scores.
        if (pid := os.getpid()) not in self._connections:
            options = self.options
            client = Client(
                options.url,
                api_key=options.api_key,
                timeout=options.timeout,
                retry_seconds=options.retry_seconds,
            )
            threads = ThreadPoolExecutor(CALLS_IN_FLIGHT, "rewardline")
            self._connections.setdefault(pid, _Connection(client, threads, threading.Lock()))
        return self._connections[pid]


_SHARED: dict[str, RunScorer] = {}


def shared_scorer(rewards: Rewards, options: Mapping[str, Any]) -> RunScorer:
    """The process's one scorer with these options, for frameworks that pass them anew with each sample."""
    key = json.dumps([_listed(rewards), plain(options, "options")], sort_keys=True)
    return _SHARED.get(key) or _SHARED.setdefault(key, RunScorer(rewards, options))


def _listed(rewards: Rewards) -> Any:
    if rewards is None:
        return None
    listed = rewards if isinstance(rewards, Sequence) and not isinstance(rewards, str) else [rewards]
    return [
        each.model_dump(exclude_unset=True) if isinstance(each, RewardSpec) else plain(each, "rewards")
        for each in listed
    ]


def _scores(components: Mapping[str, Component], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, component in components.items():
        if component.score is not None:
            yield prefix + name, component.score
        yield from _scores(component.components or {}, f"{prefix}{name}/")
