"""Step times when one episode in 32 takes ten times as long as a step: `overlap: 4` against `overlap: true`.

It is also the environment. The model is one layer of SmolLM2 with random weights.
"""

import asyncio
import itertools
import os
import random
from typing import Any

from training import MODEL, bench

EPISODES = itertools.count()
STEPS = 15
STEADY = slice(-10, None)
"""Ten steps are a whole number of cycles at both bounds. The first steps start several batches at once."""


class SometimesSlow:
    def reset(self, **_: Any) -> None:
        self.is_slow = next(EPISODES) % 32 == 0

    async def step(self, text: str) -> tuple[str, float, bool]:
        await asyncio.sleep(float(os.environ["SLOW_SECONDS"]) * self.is_slow)
        return "", random.random(), True


def main() -> None:
    with bench() as place:
        settings = {
            "model": place.untrained(MODEL, num_hidden_layers=1, hidden_size=72, head_dim=8),
            "environment": {"type": "text", "factory": f"{__file__}:SometimesSlow", "timeout": 600},
            "rewards": ["environment"],
            "steps": STEPS,
            "max_new_tokens": 2,
        }

        def step_seconds(overlap: int, slow_seconds: float) -> float:
            os.environ["SLOW_SECONDS"] = str(slow_seconds)
            return place.train(f"overlap-{overlap}", overlap=overlap, **settings).mean("seconds", STEADY)

        plain = step_seconds(0, 0)
        one, four = step_seconds(1, 10 * plain), step_seconds(4, 10 * plain)
        print(f"A step takes {plain:.2f} s with no slow episode")
        print(f"With them it takes {one:.2f} s at overlap: true, and {four:.2f} s at overlap: 4")
        print(f"overlap: 4 is {one / four:.2f} times as fast")


if __name__ == "__main__":
    main()
