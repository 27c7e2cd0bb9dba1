"""Advantages from a group's scores."""

import statistics
from collections.abc import Sequence


def grpo(scores: Sequence[float | None], epsilon: float = 1e-6) -> list[float]:
    """Scores standardised within their group (arXiv 2402.03300). A `None` stays out of the baseline."""
    known = [score for score in scores if score is not None]
    if len(set(known)) < 2:
        return [0.0] * len(scores)
    mean, spread = statistics.mean(known), statistics.stdev(known)
    return [0.0 if score is None else (score - mean) / (spread + epsilon) for score in scores]
