"""The CPU time of reading completions: by turns, on long rollouts, and on hostile text.

With `--single-turn` it prints only the times of single turns, which also runs on earlier releases.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from typing import Any

import rewardline_server.rewards.all  # noqa: F401
from rewardline import Sample
from rewardline.reward_function import REWARDS

CALL = {"name": "tide", "arguments": {"port": "Cork", "days": 2}}
TOOLS = [{"name": "tide", "parameters": {"type": "object", "properties": {"days": {"type": "integer"}}}}]
HOSTILE = [
    *(
        "<",
        "[",
        " ",
        "\n",
        "a",
        "a.",
        "[a",
        "\u200b",
        "<pad>",
        "<think>",
        "</think>",
        "a</think>",
        "<think>a</think>",
    ),
    *("<think></think>[THINK][/THINK]", "<tool_call>", "<tool_call></tool_call>", "<tool_call>{</tool_call>"),
    *(
        "<tool_call>f(a=1)</tool_call><think></think>",
        "[TOOL_CALLS]",
        "<function=",
        "<parameter=a>",
        "<arg_key>",
    ),
    *("<tool_response>", "a<tool_response></tool_response>", "<tool_call><tool_response></tool_response>"),
    *(
        "<|message|>",
        "<|message|>a<|end|>",
        "assistantfinal",
        "assistantcommentary to=a",
        "{a",
        ", ",
        "{} ",
        "call:",
    ),
]
FRAMES = [
    "%s",
    "<tool_call>%s</tool_call>",
    "<|tool_call>call:f{%s}<tool_call|>",
    "<function=f>%s</function>",
]


def built_in(name: str, **params: Any) -> Callable[[Sample], Any]:
    target = REWARDS[name].target
    return target(**params) if isinstance(target, type) else lambda sample: target(sample, **params)


def seconds(reward: Callable[[Sample], Any], repeats: int, **fields: Any) -> float:
    """The best of three rounds, each on new samples, since a sample remembers its turns."""
    rounds = []
    for _ in range(3 if repeats > 1 else 1):
        samples = [Sample(**fields) for _ in range(repeats)]
        started = time.process_time()
        for sample in samples:
            reward(sample)
        rounds.append((time.process_time() - started) / repeats)
    return min(rounds)


def rollout(tokens: int) -> str:
    """Four characters to a token, as in English."""
    draw = random.Random(0)
    vocabulary = [f"{draw.getrandbits(draw.randint(2, 28)):x}" for _ in range(3000)]
    vocabulary += "the we so is a an analysis to x < [0, 1] = ≤ \\frac{1}{2}".split() * 100
    reasoning = " ".join(draw.choices(vocabulary, k=tokens * 2))[: tokens * 4]
    return f"<think>{reasoning}</think><answer>\\boxed{{42}}</answer>"


def single_turns() -> None:
    rewards = {name: built_in(name) for name in ("math", "exact_match", "format", "length", "repetition")}
    for tokens in (50, 16_000, 32_000, 320_000):
        fields = {"completion": rollout(tokens), "answer": "42", "num_tokens": tokens}
        times = [
            f"{name} {seconds(reward, max(2, 50_000 // tokens), **fields) * 1e6:,.1f}"
            for name, reward in ({"final_text": lambda sample: sample.final_text} | rewards).items()
        ]
        print(f"{tokens:,} tokens, in microseconds: {', '.join(times)}")


def episodes() -> None:
    rewards = {
        "turns": lambda sample: sample.turns,
        "tool_use": built_in("tool_use", count="invalid"),
        "tool_call": built_in("tool_call", scope="episode"),
    }
    for name, reward in rewards.items():
        times = []
        for turns in (200, 2000):
            calls = [CALL | {"arguments": {"days": day}} for day in range(turns)]
            completion = []
            for call in calls:
                completion.append(
                    {"role": "assistant", "content": f"<tool_call>{json.dumps(call)}</tool_call>"}
                )
                completion.append({"role": "tool", "content": "6:10"})
            times.append(seconds(reward, 2, completion=completion, answer=calls[::-1], info={"tools": TOOLS}))
        print(
            f"{name}: 2,000 turns take {times[1] * 1e3:.0f} ms, {times[1] / times[0]:.1f} times as long as 200"
        )


def hostile_text() -> None:
    reward, timings = built_in("tool_call"), []
    for frame in FRAMES:
        for unit in HOSTILE:
            texts = (frame % (unit * (size // len(unit))) for size in (40_000, 400_000))
            short, long = (seconds(reward, 1, completion=text, answer=[]) for text in texts)
            timings.append((long, long / max(short, 0.002), frame % unit))
    slowest, steepest = max(timings), max(timings, key=lambda timing: timing[1])
    print(f"400 kB of hostile text: at most {slowest[0]:.2f} s ({slowest[2]!r})")
    print(f"and at most {steepest[1]:.0f} times as long as 40 kB ({steepest[2]!r})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--single-turn", action="store_true")
    only_single_turns = parser.parse_args().single_turn
    single_turns()
    if not only_single_turns:
        episodes()
        hostile_text()
