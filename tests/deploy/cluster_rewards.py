"""Rewards that tell the tests where they ran."""

import asyncio
import os
import sys
from pathlib import Path

import psutil

from rewardline import Sample, Score, reward


@reward
async def located(sample: Sample, seconds: float = 0) -> Score:
    replica = psutil.Process().parent().ppid()  # by way of the fork server
    if folder := sample.info.get("started"):
        Path(folder, str(replica)).touch()  # noqa: ASYNC240
    await asyncio.sleep(seconds)
    details = {
        "replica": replica,
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "ray": "ray" in sys.modules,
    }
    return Score(len(sample.text), details=details)
