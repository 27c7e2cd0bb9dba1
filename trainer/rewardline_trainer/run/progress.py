"""Live progress in the terminal."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from rewardline_trainer.rollout.rollouts import Metrics

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

_SHOWN = {
    "reward": ".3f",
    "loss": "+.4f",
    "kl": ".1e",
    "teacher_kl": ".3f",
    "explained_variance": ".2f",
    "completion_tokens": ".1f",
    "turns": ".1f",
    "failed_tool_calls": ".2f",
    "prompts_set_aside": ".0f",
    "logprob_gap": ".1e",
    "seconds": ".1f",
    "eval/reward": ".3f",
    "eval/greedy_reward": ".3f",
}
_SOURCE_REWARD = re.compile("(eval/)?source/[^/]+/reward")


@contextmanager
def show_progress(start: int, steps: int) -> Iterator[Callable[[int, Metrics], None]]:
    """A bar, and a function that prints one line of metrics above it."""
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as progress:
        task = progress.add_task("Training", completed=start, total=steps)

        def report(step: int, metrics: Metrics) -> None:
            styles = _SHOWN | {name: ".3f" for name in metrics if _SOURCE_REWARD.fullmatch(name)}
            shown = (
                f"{name} {metrics[name]:{style}}"
                for name, style in styles.items()
                if metrics.get(name) is not None
            )
            console.print(f"step {step:>{len(str(steps))}}", *shown, sep="  ")
            progress.update(task, completed=step)

        yield report
