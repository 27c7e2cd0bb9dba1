"""Seconds of a training step of `make demo-agent`: with the trainer's own tool loop, then with an `openai` agent."""

import argparse
import runpy
from pathlib import Path

from training import MODEL, bench

EXAMPLE = Path(__file__).parents[1] / "examples/agent"
ENVIRONMENTS = {
    "tools": {"type": "tools", "tools": [f"{EXAMPLE}/tools.py:calculator"], "max_turns": 2},
    "agent": {"type": "agent", "run": f"{EXAMPLE}/openai_agent.py:solve"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--prompts", type=int, default=4)
    parser.add_argument("--group", type=int, default=8)
    options = parser.parse_args()

    seconds, every = {}, slice(None)
    with bench() as place:
        train, _ = runpy.run_path(str(EXAMPLE / "demo.py"))["write_problems"](place.folder / "data")
        for name, environment in ENVIRONMENTS.items():
            run = place.train(
                name,
                model=MODEL,
                data={"train": str(train)},
                chat_template=str(EXAMPLE / "template.jinja"),
                environment=environment,
                rewards=["math"],
                steps=options.steps,
                prompts_per_step=options.prompts,
                group_size=options.group,
                max_new_tokens=40,
            )
            seconds[name] = run.mean("seconds", every)
            print(
                f"{name}: {seconds[name]:.1f} s a step, {run.mean('seconds/generate', every):.1f} s of it generating, "
                f"{run.mean('completion_tokens', every):.1f} tokens an episode, reward {run.mean('reward', every):.2f}"
            )
    print(f"The agent's step takes {seconds['agent'] / seconds['tools']:.2f} times as long")


if __name__ == "__main__":
    main()
