"""The plug-in that the tests' service loads: one reward of each shape, and some that misbehave on cue."""

from __future__ import annotations

import asyncio
import ctypes
import os
import resource
import signal
import sys
import time
from pathlib import Path

from rewardline import InvalidTask, Sample, Score, reward


@reward
def brevity(sample: Sample, limit: int = 100) -> float | Score | None:
    """Short is good."""
    return Score(float(len(sample.text) <= limit), reason=f"{len(sample.text)} characters")


@reward
def contains(sample: Sample, word: str) -> bool:
    return word in sample.text


@reward
class LengthPenaltyReward:
    def __init__(self, per_character: float = 0.1):
        self.per_character = per_character

    def __call__(self, sample):
        return -self.per_character * len(sample.text)


@reward(name="step")
def reads_context(sample, context):
    return context.get("step")


def obey(sample):
    """Do what the completion says; any other completion is its own score."""
    if log := sample.info.get("log"):
        with Path(log).open("a") as file:
            file.write(f"{os.getpid()}\n")
    match sample.text:
        case "loop":
            while True:
                pass
        case "sleep":
            time.sleep(1000)
        case "hoard":
            hoard = []
            while True:
                hoard.append(bytes(1 << 24))  # never touched, so it takes no time
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "segfault":
            ctypes.string_at(0)
        case "exit":
            sys.exit(0)
        case "raise":
            raise RuntimeError("on cue")
        case "invalid":
            raise InvalidTask("on cue")
        case "none":
            return None
        case "text":
            return "1.0"
        case "odd details":
            return Score(1, "\ud800", {"nan": float("nan"), "text": "\ud800", "set": {1}})
        case "opaque details":
            return Score(1, details={"object": object()})
    return float(sample.text)


@reward
def obedient(sample):
    return obey(sample)


@reward(batch=True)
def obedient_batch(samples):
    return [obey(sample) for sample in samples]


@reward
async def obedient_async(sample):
    await asyncio.sleep(1000 if sample.text == "wait" else 0.01)
    return obey(sample)


@reward
class Rendezvous:
    """Returns only once `size` calls are in progress together."""

    def __init__(self, size: int):
        self.barrier = asyncio.Barrier(size)

    async def __call__(self, sample):
        await self.barrier.wait()
        return 1


@reward(group=True)
def share_of_group(samples):
    values = [obey(sample) for sample in samples]
    return [value / sum(values) for value in values]


@reward
def columns(completions, trainer_state, **kwargs):
    return [
        Score(
            1,
            details={"completion": completion, "step": trainer_state.global_step}
            | {k: v[at] for k, v in kwargs.items()},
        )
        for at, completion in enumerate(completions)
    ]


@reward
def level_reward(prompts, completions, level, scale=1.0):
    return [None if each is None else each * scale for each in level]


@reward
def constant(completions, **_):
    return 0.25


@reward
def short_list(completions, **_):
    return [1.0] * (len(completions) - 1)


@reward
def share_of_a(sample):
    return sample.text.split().count("a") / max(sample.num_tokens, 1)


def obey_when_let(sample):
    """Logs the call, waits until the file that `info.gate` names exists, and then obeys."""
    with Path(sample.info["calls"]).open("a") as file:
        file.write(f"{sample.text}\n")
    while "gate" in sample.info and not Path(sample.info["gate"]).exists():
        time.sleep(0.01)
    return obey(sample)


@reward(deterministic=True)
def steady(sample, context, scale: float = 1.0):
    return obey_when_let(sample) * scale + context.get("bonus", 0)


@reward(deterministic=True, batch=True)
def steady_batch(samples):
    return [obey_when_let(sample) for sample in samples]


@reward(deterministic=True, group=True)
def steady_group(samples):
    values = [obey_when_let(sample) for sample in samples]
    return [value / sum(values) for value in values]


@reward
def unsteady(sample):
    return obey_when_let(sample)


@reward(deterministic=True)
def each_turn(sample):
    turns = [float(turn.text) for turn in sample.turns]
    return Score(sum(turns), turns=turns)


@reward
def given_turns(sample):
    return Score(1, turns=sample.info["turns"])


@reward(batch=True)
def drops_empty(samples):
    return [float(sample.text) for sample in samples if sample.text]


@reward
def echo(sample):
    """Explains itself with what it was given."""
    details = {"answer": sample.answer, "token_ids": sample.token_ids}
    return Score(float(isinstance(sample.answer, int) and sample.answer % 1000), details=details)


_leaked = []


@reward
def leaky(sample):
    """Leaves 20 files open each time, and has room for about 100."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    for _ in range(20):
        _leaked.append(os.open(os.devnull, os.O_RDONLY))
    return 1


@reward
def naps(sample):
    time.sleep(float(sample.text))
    return 1
