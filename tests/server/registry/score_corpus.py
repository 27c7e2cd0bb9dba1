"""A corpus for every built-in. `python -m tests.server.registry.score_corpus` pins the scores of new versions."""

import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from rewardline.reward_function import REWARDS
from rewardline_server.registry.fingerprint import CORE_VERSION
from rewardline_server.registry.plugins import BUILT_IN
from tests.harness import serve
from tests.server.rewards.judge.stand_in import StandIn

PINNED = Path(__file__).with_name("pinned_scores.json")


def stated(value):
    """Ways to give an answer, and ways to only mention it."""
    return [
        value,
        f"The answer is {value}.",
        rf"So it is \boxed{{{value}}}.",
        f"<think>Hm.</think><answer>{value}</answer>",
        f"Let me see.\n#### {value}",
        f"【答案】{value}",
        rf"<think>\boxed{{{value}}}",
        rf"It cannot be \boxed{{{value}}}.",
        f"The answer is {value}. No wait, that is wrong.",
        f"Maybe it is {value}.",
        {"completion": rf"Perhaps \boxed{{{value}}}, but let me", "finish_reason": "length"},
        [{"role": "assistant", "content": f"Answer: {value}"}, {"role": "assistant", "content": " "}],
        "",
    ]


def against(answer, *completions, **fields):
    samples = (each if isinstance(each, dict) else {"completion": each} for each in completions)
    return [{"answer": answer, **fields, **sample} for sample in samples]


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def boxed(*values):
    return [rf"\boxed{{{value}}}" for value in values]


TEXTS = [
    "",
    "Paris is the capital of France.",
    "<think>First, recall.\nThen, check.</think><answer>Paris</answer>",
    "<answer>Lyon</answer><think>late</think>",
    "1. Look it up.\n2. Say it.\n- Paris",
    "it is what it is " * 12,
    "好的好的好的好的好的好的",
]
CALLS = [
    call("tide", port="Cork"),
    call("tide", port="Cobh"),
    call("tide", port="Cork") * 2,
    call("tide", port="Cork", metric=True),
    '[TOOL_CALLS]tide[ARGS]{"port": "Cork"}',
    "<tool_call>{",
    "No call.",
]
QUESTION = "What is the capital of France?"
TABLE = "CREATE TABLE t (n, name); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (2, NULL);"

CORPUS = {
    "math": [
        *against("72", *stated("72"), *boxed("72.0", "-72", "70 + 2", "70 + 2 = 72", r"72\pi", "x > 72")),
        *against(r"\frac{1}{3}", *boxed("1/3", "2/6", "0.33", "0.333333333", r"33\%", "3^{-1}")),
        *against("(x + 1)^2", *boxed("x^2 + 2x + 1", "x^2 + 1", "y = (1 + x)^2")),
        *against("[1, 2)", *boxed("[1,2)", "(1,2)", r"1 \le x < 2")),
        *against("5", *boxed(r"5\text{ m}", r"5\text{ km}"), prompt="How many metres is it?"),
        *against("1000000", *boxed("1,000,000", "10^6", "1000001")),
        *against("", "72"),
    ],
    "multiple_choice": against(
        "B", *stated("B"), "A or B", "Jupiter", "The answer is B. Mars", info={"options": ["Mars", "Jupiter"]}
    ),
    "exact_match": [
        *against("Paris", *stated("Paris"), "paris"),
        *against({"target": ["The Hague"]}, "hague.", "Hague or Paris"),
    ],
    "f1": against("Eiffel Tower", *stated("the Eiffel Tower"), "the old tower", "tower tower tower"),
    "regex": against(r"Paris\W*$", *TEXTS),
    "json_schema": against(
        {"required": ["n"], "properties": {"n": {"type": "integer"}}},
        '{"n": 1}',
        '```json\n{"n": 1}\n```',
        '{"n": "1"}',
        '{"n": 1, "n": 2}',
        'Here it is: {"n": 1}',
        "0",
    ),
    "sql": against(
        {"query": "SELECT n, name FROM t ORDER BY n", "setup": TABLE},
        "SELECT name, n FROM t ORDER BY n, name",
        "```sql\nSELECT n * 1.0, name FROM t\n```",
        "SELECT n, name FROM t ORDER BY n DESC",
        "SELECT n, coalesce(name, 0) FROM t",
        "VALUES (1, 'a'), (2, 'b'), (2, NULL)",
        "DROP TABLE t",
    ),
    "code": [
        *against(
            ["assert f(2) == 6", "assert f(-1) == -3"],
            "def f(n): return 3 * n",
            "```python\ndef f(n): return 3 * n\n```\nFor example:\n```python\nprint(f(2))\n```",
            "def f(n): return 6",
            "raise SystemExit",
            "<think>```python\ndef f(n): return 3 * n\n```",
        ),
        *against(
            [{"input": "2", "output": "0.5"}], "print(1 / int(input()))", "print(0.500001)", "print(0.51)"
        ),
    ],
    "reasoning_gym": against(
        "42", *stated("42"), "142", prompt="40 + 2 =", info={"metadata": {"source_dataset": "chain_sum"}}
    ),
    "ifeval": [
        *against({"instruction_id_list": ["punctuation:no_comma"]}, "Yes sir", "Yes, sir", ""),
        *against(
            {"instruction_id_list": ["keywords:existence"], "kwargs": [{"keywords": ["cat"]}]},
            "Two cats",
            "Education",
        ),
    ],
    "tool_call": against({"name": "tide", "arguments": {"port": "Cork"}}, *CALLS),
    "tool_use": against(None, *CALLS),
    "format": against(None, *TEXTS),
    "repetition": against(None, *TEXTS),
    "reasoning_steps": against(None, *TEXTS),
    "length": [{"completion": "a", "num_tokens": count} for count in (1, 16_384, 18_000, 30_000, None)],
    "cosine_length": [
        *against("72", *boxed(72, 71), num_tokens=100),
        *against("72", *boxed(72, 71), num_tokens=3000),
    ],
    "environment": [{"completion": "a", "info": info} for info in ({"total_reward": 0.5}, {})],
    "judge": against("Paris", *TEXTS, prompt=QUESTION),
    "reward_model": against(None, *TEXTS, "Paris " * 700, prompt=QUESTION),
    "similarity": against("The capital is Paris.", *TEXTS, "Paris " * 700),
}


def built_ins():
    BUILT_IN.load()
    modules = {name: getattr(each.target, "__module__", "") for name, each in REWARDS.items()}
    return {
        name: sys.modules[each] for name, each in modules.items() if each.startswith("rewardline_server.")
    }


def versions(name):
    return [CORE_VERSION, built_ins()[name].VERSION]


@contextmanager
def corpus_service(folder):
    with StandIn() as judge:
        judge.reply = lambda request: f"Score: {len(request.prompt) % 10}"  # so that a new wording shows
        rewards = {
            "judge": {"url": f"{judge.url}/v1", "model": "any"},
            "reward_model": {"model": "cross-encoder/ms-marco-MiniLM-L6-v2", "dtype": "float32"},
            "similarity": {"model": "sentence-transformers/all-MiniLM-L6-v2", "dtype": "float32"},
        }
        with serve(folder, json.dumps({"rewards": rewards, "workers": 1, "processes": 1})) as service:
            yield service


def pin_new_versions():
    pinned = json.loads(PINNED.read_text())
    with tempfile.TemporaryDirectory() as folder, corpus_service(Path(folder)) as service:
        for name, samples in CORPUS.items():
            if pinned.get(name, {}).get("versions") != versions(name):
                scores = [score and round(score, 4) for score in service.scores(name, *samples)]
                pinned[name] = {"versions": versions(name), "scores": scores}
    lines = (f"  {json.dumps(name)}: {json.dumps(pinned[name])}" for name in CORPUS)
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    pin_new_versions()
