"""A built-in reward that only waits on another server, and so runs on the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rewardline import InvalidTask, Sample, Score
from rewardline_server.calling import Verdict, clean_reason, read_verdicts
from rewardline_server.plugins import describe


@dataclass(frozen=True)
class Remote:
    call: Callable[[Sample], Awaitable[Score]]

    async def __call__(self, samples: Sequence[Sample], context: dict[str, Any]) -> list[Verdict]:
        return await asyncio.gather(*map(self._score, samples))

    async def _score(self, sample: Sample) -> Verdict:
        try:
            return read_verdicts(await self.call(sample), 1, takes_many=False)[0]
        except InvalidTask as error:
            return Verdict("invalid", None, clean_reason(error))
        except Exception as error:
            return Verdict("error", None, clean_reason(describe(error)))
