"""Rewards whose faults `measure` should show."""

from rewardline import reward


@reward
def characters(sample):
    return len(sample.text)


@reward
def peek(sample):
    return float(bool(sample.answer or any(sample.info.values())))


@reward(group=True)
def longest(samples):
    most = max(len(sample.text) for sample in samples)
    return [float(len(sample.text) == most) for sample in samples]


@reward(group=True)
def first(samples):
    return [1.0] + [0.0] * (len(samples) - 1)
