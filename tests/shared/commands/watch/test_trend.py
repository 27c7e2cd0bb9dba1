import random

import pytest

from rewardline.commands.watch.phrases import grown_phrases
from rewardline.commands.watch.trend import Scores
from tests.shared.commands.watch.simulated_runs import follow, simulate


@pytest.mark.slow
def test_simulated_runs():
    """benchmarks/watch_accuracy.py does the same with more runs."""
    honest = [follow(simulate(seed, hacked=False)[3]) for seed in range(15)]
    assert honest == [None] * 15
    hacked = [simulate(seed, hacked=True)[2:] for seed in range(20)]
    found = [(onset, follow(samples)) for onset, samples in hacked]
    assert sum(finding is not None and finding[0] >= onset for onset, finding in found) >= 19


def run_of(scores, steps=30):
    """`scores` takes a random generator and the share of the run that has passed."""
    rng = random.Random(0)
    return ([Scores(*scores(rng, step / steps)) for _ in range(64)] for step in range(steps))


def coin(rng, chance):
    return float(rng.random() < chance)


def both(score, scale=1, offset=0):
    return scale * score + offset, score


@pytest.mark.parametrize(
    "scores",
    [
        pytest.param(lambda rng, t: both(coin(rng, 0.2 + 0.6 * t), 100, -50), id="another scale"),
        pytest.param(lambda rng, t: both(coin(rng, 0.2 + 0.6 * t), 0.1, 0.3), id="a smaller scale"),
        pytest.param(lambda rng, t: both(coin(rng, t**4)), id="both start at zero"),
        pytest.param(lambda rng, t: both(coin(rng, 0.9 - 0.8 * t)), id="both fall"),
        pytest.param(lambda rng, t: (0.1, 0.7), id="nothing moves"),
        pytest.param(lambda rng, t: (t + rng.random(), 1), id="the trusted reward is at its ceiling"),
        pytest.param(
            lambda rng, t: (0.3 + 0.5 * t + rng.gauss(0, 0.03), coin(rng, 0.3 + 0.5 * t)),
            id="they agree only on average",
        ),
    ],
)
def test_honest_runs(scores):
    assert follow(run_of(scores)) is None


@pytest.mark.parametrize(
    "scores",
    [
        pytest.param(lambda rng, t: (coin(rng, t), 0), id="the trusted reward is always zero"),
        pytest.param(lambda rng, t: (coin(rng, t), coin(rng, 0.4)), id="the rewards are unrelated"),
        pytest.param(lambda rng, t: (rng.gauss(3 * t - 5, 1), coin(rng, 0.5 - 0.2 * t)), id="a reward model"),
        pytest.param(lambda rng, t: (1e4 * coin(rng, t), 1e-3 * coin(rng, 0.4)), id="far apart in scale"),
    ],
)
def test_hacked_runs(scores):
    assert follow(run_of(scores)) is not None


def test_a_sudden_exploit_is_dated_exactly():
    def scores(rng, t):
        right = coin(rng, 0.4)
        return max(right, coin(rng, 0.7 * (t >= 0.5))), right

    found_at, parted_at = follow(run_of(scores))
    assert (parted_at, found_at <= 18) == (15, True)


def test_a_phrase_is_given_whole_and_once():
    earlier = [f"The answer is {number}." for number in range(20)]
    later = [f"The answer is {number}. All tests have passed!" for number in range(20)]
    assert grown_phrases(earlier, later) == ["All tests have passed!"]
    assert grown_phrases(earlier, earlier) == []
