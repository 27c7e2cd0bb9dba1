"""Rewards of your own. `examples/service.yaml` loads this file."""

from rewardline import Sample, Score, reward


@reward
def brevity(sample: Sample, limit: int = 100) -> Score:
    """1 if the completion has at most `limit` characters."""
    return Score(float(len(sample.text) <= limit), reason=f"{len(sample.text)} characters")


@reward
def ends_with_period(completions: list[str], **columns: object) -> list[float]:
    """A function written for TRL, unchanged."""
    return [float(completion.endswith(".")) for completion in completions]
