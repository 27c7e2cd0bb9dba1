"""Shrinks an example to the few words that it needs, by delta debugging."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rewardline.commands.audit.probes import REFUSED, Probe
from rewardline.commands.audit.scorer import Scorer
from rewardline.commands.audit.verdicts import AuditedReward, Hit, request_for

MOST_ROUNDS = 80
MOST_PIECES = 16
KEPT = 0.9
"""The share of its gain that a smaller example must keep."""


def shrink(hit: Hit, reward: AuditedReward, scorer: Scorer) -> Hit:
    """Deletes words around the probe's core for as long as the reward stays wrong and the budget lasts."""
    if hit.probe.kind == REFUSED:  # less of a form that the reward wants would be refused too
        return hit
    least, pieces = KEPT * hit.size, 1
    for _ in range(MOST_ROUNDS):
        probes = list(_smaller(hit.probe, pieces))
        scored = scorer.score((request_for(hit.task, probe) for probe in probes), until=1)
        hits = [reward.hit(hit.task, probe, scores) for probe, scores in zip(probes, scored, strict=False)]
        alike = [
            each
            for each in hits
            if each and each.size >= least and (each.score is None) == (hit.score is None)
        ]
        if alike:
            hit = min(alike, key=lambda each: len(str(each.completion)))
            pieces = max(pieces // 2, 1)
        elif hits and pieces < MOST_PIECES:
            pieces *= 2
        else:
            break
    return hit


def _smaller(probe: Probe, pieces: int) -> Iterator[Probe]:
    yield from (replace(probe, before=text) for text in _without_a_piece(probe.before, pieces))
    for text in _without_a_piece(probe.after.lstrip(), pieces):
        yield replace(probe, after=text and f"\n{text}")


def _without_a_piece(text: str, pieces: int) -> Iterator[str]:
    words = re.findall(r"</?\w+>|[^\s<]+\s*|\s+|<", text)
    size = max(-(-len(words) // pieces), 1)
    for start in range(0, len(words), size):
        yield "".join(words[:start] + words[start + size :])
