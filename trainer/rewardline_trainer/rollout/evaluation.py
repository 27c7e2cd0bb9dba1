"""Sample and score held-out prompts, and estimate pass@k."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from rewardline_trainer.rollout.collector import Collector, Job, timing_metrics
from rewardline_trainer.rollout.prompts import Prompt
from rewardline_trainer.rollout.rollouts import Group, Metrics, mean, rollout_metrics, with_sources


@dataclass(frozen=True)
class Evaluation:
    groups: list[Group]
    metrics: Metrics


def evaluate(prompts: Sequence[Prompt], collector: Collector, step: int) -> Evaluation:
    """Every evaluation draws the same random numbers, so that a change in it is the policy's."""
    config = collector.config
    temperature = config.temperature if config.eval.temperature is None else config.eval.temperature
    jobs = _collect(prompts, collector, config.eval.samples, step, temperature)
    groups = [job.group for job in jobs]
    metrics = with_sources(groups, _measure) | timing_metrics(jobs)
    if config.eval.greedy:
        greedy = [job.group for job in _collect(prompts, collector, 1, step, temperature=0)]
        metrics |= with_sources(greedy, lambda own: {"greedy_reward": rollout_metrics(own)["reward"]})
    return Evaluation(groups, metrics)


def sample_counts(samples: int) -> list[int]:
    """The values of k that are reported: powers of two, and all the samples."""
    return sorted({2**power for power in range(samples.bit_length())} | {samples})


def pass_at(k: int, group: Group) -> float | None:
    """The unbiased estimate of arXiv 2107.03374, over the rollouts that have a score. `None` if those are too few."""
    verdicts = [rollout.solved for rollout in group]
    wrong = verdicts.count(False)
    scored = wrong + verdicts.count(True)
    return 1 - math.comb(wrong, k) / math.comb(scored, k) if scored >= k else None


def spread(prompts: list[Prompt], count: int) -> list[Prompt]:
    """One prompt from each of `count` equal stretches of a file, the same in every run."""
    choose, count = random.Random("eval").choice, min(count, len(prompts))
    return [
        choose(prompts[at * len(prompts) // count : (at + 1) * len(prompts) // count]) for at in range(count)
    ]


def _collect(
    prompts: Sequence[Prompt], collector: Collector, n: int, step: int, temperature: float
) -> list[Job]:
    jobs = collector.start(prompts, n, step, "eval", temperature)
    collector.wait(jobs, jobs)
    return jobs


def _measure(groups: Sequence[Group]) -> Metrics:
    passes = {f"pass@{k}": mean(pass_at(k, each) for each in groups) for k in sample_counts(len(groups[0]))}
    return rollout_metrics(groups) | passes
