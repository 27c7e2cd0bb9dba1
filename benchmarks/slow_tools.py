"""Collecting a step when environments wait a random time, against the longer of its generation and its slowest episode.

It is also the environment. The model is four layers of SmolLM2 with random weights, so every turn runs to its limit.
"""

import os
import random
import time
from typing import Any

from training import MODEL, bench

from rewardline.runs.format import RunFolder

TURNS = 4


class Waiting:
    """Each step waits up to $LONGEST_WAIT seconds, and mostly far less. An episode's reward is its total wait."""

    def reset(self, **_: Any) -> None:
        self.turns = 0

    def step(self, text: str) -> tuple[str, float, bool]:
        seconds = float(os.environ["LONGEST_WAIT"]) * random.Random(text).random() ** 3
        time.sleep(seconds)
        self.turns += 1
        return "Go on.", seconds, self.turns == TURNS


def main() -> None:
    with bench() as place:
        settings = {
            "model": place.untrained(MODEL, num_hidden_layers=4),
            "environment": {"type": "text", "factory": f"{__file__}:Waiting", "max_turns": TURNS},
            "rewards": [{"type": "environment", "weight": 0}],  # so that there is nothing to train on
            "algorithm": "pg",
            "steps": 1,
            "max_new_tokens": 12,
        }

        def collect(name: str, longest_wait: float, **changes: Any) -> float:
            os.environ["LONGEST_WAIT"] = str(longest_wait)
            return place.train(name, **settings, **changes).lines[-1]["seconds/generate"]

        generation, alone = collect("instant", 0), collect("alone", 0, prompts_per_step=1, group_size=1)
        print(f"Without waits, 32 episodes take {generation:.1f} s, and one alone {alone:.1f} s")
        for factor in (0.1, 0.4, 1.5):
            collecting = collect(f"wait-{factor}", factor * generation)
            rollouts = RunFolder(place.folder / f"wait-{factor}").rollout_file("train", 1).read()
            slowest = alone + max(rollout.result.components["environment"].score for rollout in rollouts)
            ratio = collecting / max(generation, slowest)
            print(
                f"Slowest episode {slowest:.1f} s, collecting {collecting:.1f} s: {ratio:.2f} times the longer"
            )


if __name__ == "__main__":
    main()
