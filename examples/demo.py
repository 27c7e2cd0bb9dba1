"""Train SmolLM2 on arithmetic through a reward service, and print held-out accuracy before and after.

Usage: python examples/demo.py [key=value ...]
"""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

HELD_OUT = 96


def write_problems(folder: Path) -> tuple[Path, Path]:
    """Sums of two numbers. A held-out pair is not trained on in either order."""
    pairs = [(a, b) for a in range(1, 31) for b in range(a, 31)]
    shuffle = random.Random(0)
    shuffle.shuffle(pairs)
    folder.mkdir(parents=True, exist_ok=True)
    train, test = folder / "train.jsonl", folder / "test.jsonl"
    for path, part in ((train, pairs[HELD_OUT:]), (test, pairs[:HELD_OUT])):
        orders = (shuffle.sample(pair, 2) for pair in part)
        rows = ({"prompt": f"What is {a} + {b}?", "answer": str(a + b)} for a, b in orders)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return train, test


def main(overrides: list[str]) -> None:
    folder = Path("runs") / time.strftime("demo-%Y%m%d-%H%M%S")
    train, test = write_problems(folder / "data")
    config = Path(__file__).with_name("arithmetic.yaml")
    paths = [f"data.train={train}", f"data.eval={test}", f"output={folder / 'run'}"]
    started = time.monotonic()
    if code := subprocess.call(
        [sys.executable, "-m", "rewardline", "train", str(config), *overrides, *paths]
    ):
        sys.exit(code)

    lines = map(json.loads, (folder / "run" / "metrics.jsonl").read_text().splitlines())
    evaluations = [line for line in lines if "eval/reward" in line]
    before, after = evaluations[0], evaluations[-1]
    print(f"\nHeld-out accuracy on {HELD_OUT} problems, after {time.monotonic() - started:.0f} s:")
    for label, key in (("sampled", "eval/reward"), ("greedy", "eval/greedy_reward")):
        if key in before:
            print(f"  {label:8} before {before[key]:.2f}   after {after[key]:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
