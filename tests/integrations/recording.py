"""A plug-in that shows the tests what an adapter sent."""

import json
from pathlib import Path

from rewardline import reward


@reward
def record(sample, context, file: str):
    with Path(file).open("a") as lines:
        print(json.dumps(sample.model_dump(exclude_none=True) | {"context": context}), file=lines)
    return len(sample.text)
