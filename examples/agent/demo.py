"""Teach SmolLM2 to use a calculator, and print held-out success before and after.

Usage, from the repository's root: python examples/agent/demo.py [--openai] [key=value ...]
With --openai the episodes are played by `openai_agent.py`.
"""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

HELD_OUT = 48
EXAMPLES = [
    ("What is {a} times {b}?", 412, 37),
    ("A crate holds {a} pens. How many pens are in {b} crates?", 859, 64),
]
QUESTIONS = [
    "Compute {a} x {b}.",
    "Find the product of {a} and {b}.",
    "A farm has {a} rows of {b} trees. How many trees is that?",
    "A car goes {a} miles a day. How far does it go in {b} days?",
    "There are {b} shelves with {a} books each. How many books are there?",
    "Sam earns {a} dollars a week. How much does he earn in {b} weeks?",
]


def worked_example(question: str, a: int, b: int) -> list[dict]:
    call = {"name": "calculator", "arguments": {"expression": f"{a} * {b}"}}
    return [
        {"role": "user", "content": question.format(a=a, b=b)},
        {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": call}]},
        {"role": "tool", "name": "calculator", "content": str(a * b)},
        {"role": "assistant", "content": f"The answer is {a * b}."},
    ]


def write_problems(folder: Path) -> tuple[Path, Path]:
    """Products that the model cannot work out itself. With fewer than two examples it never calls the tool."""
    draw = random.Random(0)
    examples = [message for example in EXAMPLES for message in worked_example(*example)]
    pairs = draw.sample([(a, b) for a in range(123, 988) for b in range(23, 99) if a % 10 and b % 10], 1000)
    folder.mkdir(parents=True, exist_ok=True)
    train, test = folder / "train.jsonl", folder / "test.jsonl"
    for path, part in ((train, pairs[HELD_OUT:]), (test, pairs[:HELD_OUT])):
        with path.open("w") as file:
            for a, b in part:
                question = {"role": "user", "content": draw.choice(QUESTIONS).format(a=a, b=b)}
                print(json.dumps({"prompt": [*examples, question], "answer": str(a * b)}), file=file)
    return train, test


def main(arguments: list[str]) -> None:
    overrides = [each for each in arguments if each != "--openai"]
    folder = Path("runs") / time.strftime("demo-agent-%Y%m%d-%H%M%S")
    train, test = write_problems(folder / "data")
    config = Path(__file__).with_name("openai_agent.yaml" if "--openai" in arguments else "calculator.yaml")
    paths = [f"data.train={train}", f"data.eval={test}", f"output={folder / 'run'}"]
    started = time.monotonic()
    if code := subprocess.call([sys.executable, "-m", "rewardline", "train", config, *overrides, *paths]):
        sys.exit(code)

    lines = map(json.loads, (folder / "run" / "metrics.jsonl").read_text().splitlines())
    before, *_, after = (line["eval/reward"] for line in lines if "eval/reward" in line)
    print(f"\nHeld-out success on {HELD_OUT} problems, after {time.monotonic() - started:.0f} s:")
    print(f"  before {before:.2f}   after {after:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
