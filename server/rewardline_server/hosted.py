"""A registered reward that runs in worker processes."""

import json
from collections.abc import Sequence
from typing import Any

from rewardline import Sample
from rewardline_server.calling import NO_GROUP, Signature, Verdict, by_group
from rewardline_server.workers.messages import Call, Failure
from rewardline_server.workers.pool import Pool

MAX_BATCH = 128


class Hosted:
    """Splits samples into calls, and turns each way that a call can fail into a verdict."""

    def __init__(self, signature: Signature, pool: Pool, params: dict[str, Any], timeout: float) -> None:
        self._signature, self._pool, self._timeout = signature, pool, timeout
        self._params = json.dumps(params, sort_keys=True)

    async def __call__(self, samples: Sequence[Sample], context: dict[str, Any]) -> list[Verdict]:
        verdicts = [NO_GROUP] * len(samples)
        parts = self._split(samples)
        while parts:
            calls = [
                Call(self._params, [samples[at] for at in part], context, self._timeout) for part in parts
            ]
            again: list[list[int]] = []
            for part, call, outcome in zip(parts, calls, await self._pool.run(calls), strict=True):
                if isinstance(outcome, Failure):
                    if pieces := self._narrow(part, outcome):
                        again += pieces
                        continue
                    outcome = [await self._explain(call, outcome)] * len(part)
                for at, verdict in zip(part, outcome, strict=True):
                    verdicts[at] = verdict
            parts = again
        return verdicts

    def _split(self, samples: Sequence[Sample]) -> list[list[int]]:
        if self._signature.definition.group:
            return by_group(samples)
        size = MAX_BATCH if self._signature.takes_many else 1
        return [list(range(at, min(at + size, len(samples)))) for at in range(0, len(samples), size)]

    def _narrow(self, part: list[int], failure: Failure) -> list[list[int]]:
        """Smaller batches that close in on the samples at fault."""
        if len(part) == 1 or self._signature.definition.group or failure.kind == "unavailable":
            return []
        if failure.kind in ("raised", "invalid"):
            return [part[: len(part) // 2], part[len(part) // 2 :]]
        return [[at] for at in part]  # halving would pay for a timeout or a new worker at each level

    async def _explain(self, call: Call, failure: Failure) -> Verdict:
        if failure.kind in ("time", "memory") and self._pool.assignment.is_verifier:
            (blank,) = await self._pool.run([call._replace(blank=True)])
            if not isinstance(blank, Failure):
                return Verdict("ok", blank[0].score, f"checking the completion {failure.reason}")
            if blank.kind in ("time", "memory"):
                return Verdict("invalid", None, f"reading the answer {blank.reason}")
            failure = blank
        return Verdict("invalid" if failure.kind == "invalid" else "error", None, failure.reason)
