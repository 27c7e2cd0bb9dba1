"""Write reasoning-gym's generated tasks as data files for run.yaml."""

import json
from pathlib import Path

from reasoning_gym import create_dataset

TASKS = {"chain_sum": {"max_terms": 2, "max_digits": 1}, "leg_counting": {"min_animals": 1, "max_animals": 2}}

folder = Path("runs/reasoning_gym_data")
folder.mkdir(parents=True, exist_ok=True)
# An entry's seed is the data set's seed plus its index, so the two sets' seeds are far apart.
for name, size, seed in (("train", 200, 0), ("test", 16, 1_000_000)):
    with (folder / f"{name}.jsonl").open("w") as file:
        for task, settings in TASKS.items():
            for entry in create_dataset(task, size=size, seed=seed, **settings):
                print(json.dumps(entry), file=file)
