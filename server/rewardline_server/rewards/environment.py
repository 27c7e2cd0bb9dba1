import math

from rewardline import InvalidTask, Sample, Score, reward


@reward(deterministic=True)
def environment(sample: Sample, field: str = "total_reward") -> Score:
    """The environment's own reward, passed through from `info`. Skips a sample that has none."""
    value = sample.info.get(field)
    if value is None:
        return Score(None, f"the sample has no info.{field}")
    if not isinstance(value, int | float) or not -math.inf < value < math.inf:
        raise InvalidTask(f"info.{field} is not a finite number")
    return Score(value, f"from info.{field}")
