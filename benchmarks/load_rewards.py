"""The plug-ins that soak.py and overload.py serve."""

import asyncio
import time
import zlib

from rewardline import InvalidTask, Sample, Score, reward


@reward
def checksum(sample: Sample) -> Score | None:
    """Depends on every character, so a mixed-up result shows. Some samples get each of the other statuses."""
    value = zlib.crc32(sample.text.encode())
    if value % 100 == 0:
        raise RuntimeError("on cue")
    if value % 100 == 1:
        raise InvalidTask("on cue")
    return None if value % 100 == 2 else Score(value / 2**32, details={"id": sample.id})


@reward
async def awaited(sample: Sample) -> float:
    await asyncio.sleep(0.001)
    return len(sample.text)


@reward(batch=True)
def batched(samples: list[Sample]) -> list[float]:
    return [len(sample.text) for sample in samples]


@reward(group=True)
def share(samples: list[Sample]) -> list[float]:
    total = sum(len(sample.text) for sample in samples)
    return [len(sample.text) / total for sample in samples]


@reward
def slow(sample: Sample) -> float:
    time.sleep(0.01)
    return 1.0
