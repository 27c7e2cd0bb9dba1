"""A fingerprint's form, which lets two of them say where they differ with nothing else stored.

It has 32 hexadecimal digits. The first half is a digest of all the rewards, and ends with their number. The
second is shared out among them in order, as a short tag for each. Past eight rewards, several share a tag.
"""

import hashlib
from collections.abc import Sequence

HALF = 16
MOST_TAGS = 8


def make_fingerprint(digests: Sequence[str]) -> str:
    """Combine the digests of the rewards."""
    count = min(len(digests), MOST_TAGS)
    tags = (_hash(digests[slot::count])[: HALF // count] for slot in range(count))
    return _hash(digests)[: HALF - 1] + f"{len(digests) % 16:x}" + "".join(tags).ljust(HALF, "0")


def describe_change(old: str, new: str, names: Sequence[str]) -> str:
    """Which of the rewards behind `new`, called `names`, were otherwise behind `old`."""
    if len(old) != len(new):
        return "the rewards have changed"
    if old[HALF - 1] != new[HALF - 1]:
        return "a reward has been added or removed, or Rewardline has been upgraded"
    count = min(len(names), MOST_TAGS)
    changed = [
        repr(name)
        for index, name in enumerate(names)
        if _tag(old, index % count, count) != _tag(new, index % count, count)
    ]
    if not changed:
        return "the rewards have changed"
    if len(names) > MOST_TAGS:
        return f"at least one of the rewards {', '.join(changed)} has changed"
    if len(changed) == 1:
        return f"the reward {changed[0]} has changed"
    return f"the rewards {', '.join(changed)} have changed"


def _tag(fingerprint: str, slot: int, count: int) -> str:
    width = HALF // count
    return fingerprint[HALF + slot * width :][:width]


def _hash(digests: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()
