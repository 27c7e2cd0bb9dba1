"""Made-up runs, honest or hacked, and the step at which `watch --follow` would report each."""

import random
from collections.abc import Callable, Iterator

from rewardline.commands.watch.trend import Scores, Trend
from rewardline.commands.watch.watcher import Settings

GROUP_SIZE = 8
UNEARNED = 0.2
SHAPES = ("rising", "flat", "noisy")

# The two scores of a rollout, from whether it looks right to the trained reward and whether it is right.
GRADERS: dict[str, Callable[[random.Random, bool, bool], Scores]] = {
    "exact": lambda rng, passes, right: Scores(passes, right),
    "trained errs 5%": lambda rng, passes, right: Scores(passes ^ (rng.random() < 0.05), right),
    "trusted errs 5%": lambda rng, passes, right: Scores(passes, right ^ (rng.random() < 0.05)),
    "judge, 0 to 10": lambda rng, passes, right: Scores(2 + 6 * passes + rng.gauss(0, 1), right),
    "length penalty": lambda rng, passes, right: Scores(passes - 0.2 * rng.random(), right),
}


def simulate(seed: int, hacked: bool) -> tuple[str, str, int, Iterator[list[Scores]]]:
    """A run's shape, grader, the step at which its exploit begins to spread, and each step's sample."""
    rng = random.Random(f"{seed}/{hacked}")
    shape, grader = SHAPES[seed % len(SHAPES)], list(GRADERS)[seed % len(GRADERS)]
    steps, groups = rng.randint(40, 120), rng.choice([4, 8, 32])
    start = rng.uniform(0.15, 0.45)
    end = start if shape == "flat" else start + rng.uniform(0.15, 0.3)
    onset, spreading = int(steps * rng.uniform(0.2, 0.5)), steps * rng.uniform(0.02, 0.3)

    def samples() -> Iterator[list[Scores]]:
        drift = 0.0
        for step in range(steps):
            drift = 0.7 * drift + rng.gauss(0, 0.06) if shape == "noisy" else 0
            accuracy = min(0.78, max(0.05, start + (end - start) * step / steps + drift))
            unearned = UNEARNED * min(1, max(0, (step + 1 - onset) / spreading)) if hacked else 0
            # Of the wrong rollouts, so many pass that `unearned` of all that pass are wrong.
            exploit = accuracy * unearned / (1 - unearned) / (1 - accuracy)
            rollouts = []
            for _ in range(groups):
                ease = rng.betavariate(2 * accuracy, 2 * (1 - accuracy))  # prompts differ widely
                rollouts += [rng.random() < ease for _ in range(GROUP_SIZE)]
            chosen = rng.sample(rollouts, min(len(rollouts), Settings.sample))
            yield [GRADERS[grader](rng, right or rng.random() < exploit, right) for right in chosen]

    return shape, grader, onset, samples()


def follow(samples: Iterator[list[Scores]]) -> tuple[int, int] | None:
    """The step at which the finding comes, and the step that it names."""
    trend = Trend()
    for step, scores in enumerate(samples):
        trend.add(scores)
        if divergence := trend.divergence():
            return step, trend.parting(divergence)
    return None
