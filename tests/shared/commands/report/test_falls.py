import numpy as np
import pytest

from rewardline.commands.report.falls import Outage, find_falls, find_outages
from rewardline.commands.report.series import Series


def series(values, noise=0.0, seed=0):
    values = np.array(values, float) + np.random.default_rng(seed).normal(0, noise, len(values))
    return Series(np.arange(1.0, len(values) + 1), values)


def lasting(reward):
    return sorted((each for each in find_falls(reward) if not each.is_blip), key=lambda each: each.step)


def levels(*spans):
    return [value for value, count in spans for _ in range(count)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (levels((0.85, 302), (0.15, 198)), [(303, None)]),
        (levels((0.85, 302), (0.15, 6), (0.85, 192)), [(303, 309)]),
        (levels((0.85, 302), (0.15, 4), (0.85, 194)), [(303, 307)]),
        (levels((0.85, 302), (0.15, 60), (0.85, 138)), [(303, 363)]),
        (levels((0.85, 496), (0.15, 4)), [(497, None)]),
        (levels((0.85, 490), (0.15, 6), (0.85, 4)), [(491, 497)]),
        (levels((0.85, 8), (0.15, 492)), [(9, None)]),
        (levels((0.85, 99), (0.15, 6), (0.85, 95), (0.15, 300)), [(100, 106), (201, None)]),
        (levels((0.9, 100), (0.5, 100), (0.1, 100)), [(101, None), (201, None)]),
        (levels((-2, 12), (-9, 8)), [(13, None)]),
        ([*np.linspace(0.1, 0.85, 302), *[0.15] * 6, *[0.85] * 192], [(303, 309)]),
        (levels((0.85, 12_344), (0.15, 6), (0.85, 7650)), [(12_345, 12_351)]),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_sudden_fall_is_found_at_its_step(values, expected, noise):
    for seed in range(5):
        falls = lasting(series(values, noise, seed))
        assert [(each.step, each.recovered) for each in falls] == expected
        assert all(each.bottom == each.step for each in falls)
        assert falls[0].after == pytest.approx(values[falls[0].step - 1], abs=0.1)


@pytest.mark.parametrize("length", [10, 30, 200])
def test_a_gradual_fall_has_a_start_and_an_end(length):
    (fall,) = lasting(series([*[0.85] * 200, *np.linspace(0.85, 0.15, length), *[0.15] * 100], 0.03))
    assert (fall.step, fall.bottom) == pytest.approx((201, 200 + length), abs=0.2 * length)
    assert (fall.before, fall.after) == pytest.approx((0.85, 0.15), abs=0.07)


def test_one_bad_step_is_only_a_blip():
    (fall,) = find_falls(series(levels((0.85, 302), (0.15, 1), (0.85, 197)), 0.03))
    assert (fall.step, fall.is_blip) == (303, True)


def test_healthy_runs_have_no_fall():
    random = np.random.default_rng(0)
    runs = [series(levels((0.2, 50), (0.9, 3), (0.2, 50)), 0.02), series(levels((0.2, 50), (0.9, 50)))]
    for _ in range(40):
        runs.append(series(random.binomial(8, np.linspace(0.1, 0.97, 500)) / 8))
        runs.append(series(0.5 + np.convolve(random.normal(0, 0.03, 500), 0.5 ** np.arange(20), "valid")))
        runs.append(series(random.binomial(4, 0.95, 500) / 4))
        runs.append(series(random.binomial(16, 0.01, 500) / 16))
    assert sum(bool(lasting(each)) for each in runs) <= 1


def test_outages_are_spans_of_mostly_null_scores():
    null_share = series(levels((1, 1), (0.1, 9), (0.75, 5), (0, 5)))
    assert find_outages(null_share) == [Outage(11, 15, 0.75), Outage(1, 1, 1)]
