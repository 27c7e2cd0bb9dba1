"""Seconds per training step: TRL's GRPOTrainer, then Rewardline, on the same work.

Usage: .venv-peers/bin/python benchmarks/train_step.py [--steps 30] [--dtype float32]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from demo import write_problems

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS, GROUP, LEARNING_RATE = 4, 8, 1e-5


def run_trl(options: argparse.Namespace) -> None:
    """TRL with its defaults, except what the comparison fixes. Its reward comes from the same service."""
    import torch
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    from rewardline import Client
    from rewardline._child_service import child_service

    folder, ends, rewards = options.folder, [], []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.perf_counter())

    def math(
        completions: list[Any], answer: list[str], completion_ids: list[list[int]], **_: Any
    ) -> list[Any]:
        reasons = [
            "stop" if ids[-1] == trainer.processing_class.eos_token_id else "length" for ids in completion_ids
        ]
        keys = ("completion", "answer", "finish_reason")
        samples = [
            dict(zip(keys, row, strict=True)) for row in zip(completions, answer, reasons, strict=True)
        ]
        rewards.append(client.score(samples, ["math"]).scores)
        return rewards[-1]

    rows = map(json.loads, (folder / "train.jsonl").read_text().splitlines())
    data = Dataset.from_list([row | {"prompt": [{"role": "user", "content": row["prompt"]}]} for row in rows])
    config = GRPOConfig(
        output_dir=str(folder / "trl"),
        max_steps=options.steps,
        per_device_train_batch_size=PROMPTS * GROUP,
        num_generations=GROUP,
        max_completion_length=options.tokens,
        learning_rate=LEARNING_RATE,
        lr_scheduler_type="constant",
        bf16=options.dtype == "bfloat16",
        model_init_kwargs={"dtype": torch.float32},
        gradient_checkpointing=options.trl_checkpointing,
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        report_to="none",
        seed=0,
    )
    with child_service() as url, Client(url) as client:
        trainer = GRPOTrainer(MODEL, math, config, data, callbacks=[Clock()])
        ends.append(time.perf_counter())
        trainer.train()
    lines = (
        {"seconds": end - start, "reward": statistics.fmean(scores)}
        for start, end, scores in zip(ends, ends[1:], rewards, strict=False)
    )
    (folder / "trl/metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def measure(name: str, command: list[str], folder: Path) -> float:
    process = subprocess.Popen(command, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    lines = [json.loads(line) for line in (folder / name / "metrics.jsonl").read_text().splitlines()]
    seconds = statistics.fmean(line["seconds"] for line in lines[1:])  # the first step warms up
    reward = statistics.fmean(line["reward"] for line in lines[-5:])
    print(
        f"{name}: {seconds:.2f} s a step, {usage.ru_maxrss / 2**20:.1f} GB at peak, last rewards {reward:.2f}"
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument(
        "--trl-checkpointing", action="store_true", help="TRL's default; slower, and off here"
    )
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.folder:
        return run_trl(options)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = {
            "model": MODEL,
            "data": {"train": str(write_problems(folder)[0])},
            "reward": {"rewards": ["math"]},
            "generator": "transformers",
            "steps": options.steps,
            "prompts_per_step": PROMPTS,
            "group_size": GROUP,
            "max_new_tokens": options.tokens,
            "learning_rate": LEARNING_RATE,
            "dtype": options.dtype,
            "checkpoint": {"every": 0},
            "output": str(folder / "rewardline"),
        }
        (folder / "run.yaml").write_text(json.dumps(config))
        theirs = measure("trl", [sys.executable, *sys.argv, f"--folder={folder}"], folder)
        ours = measure(
            "rewardline", [sys.executable, "-m", "rewardline", "train", f"{folder}/run.yaml"], folder
        )
    return print(f"Rewardline's step is {theirs / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
