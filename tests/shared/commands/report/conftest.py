import pytest

from tests.browser import browser as browser
from tests.harness import serve
from tests.shared.commands.report.runs import write_lines

# The context's step counts the steps that are complete.
BREAKING_REWARD = """
from rewardline import Score, reward

@reward
def breaking(sample, context):
    share = sample.text.split().count("a") / 3
    return Score(share / 5, "the grader broke") if context.get("step", 0) >= 92 else Score(share, "fine")
"""


@pytest.fixture(scope="session")
def trained(service, tmp_path_factory):
    """A real run, with a KL term and an entropy bonus."""
    from rewardline_trainer.launch import launch
    from tests.trainer import tiny

    folder = tmp_path_factory.mktemp("trained")
    config = tiny.write_run(
        folder,
        tiny.save(folder / "model"),
        reward={"url": service.url, "rewards": ["share_of_a", {"type": "brevity", "weight": 0.1}]},
        algorithm={"type": "grpo", "kl": {"coefficient": 0.01}, "entropy": {"coefficient": 0.001}},
        solved={"reward": "share_of_a"},
        max_new_tokens=12,
    )
    launch(config, [], False, False)
    return folder / "run"


@pytest.fixture(scope="session")
def mixture(service, tmp_path_factory):
    """A real run on two sources: episodes with a tool, and patterns of which one can never be matched."""
    from rewardline_trainer.launch import launch
    from tests.trainer import agents, tiny

    folder = tmp_path_factory.mktemp("mixture")
    patterns = {"a a": "a", "a b": "zebra", "b b": "^"}
    write_lines(folder / "rows.jsonl", ({"prompt": key, "answer": value} for key, value in patterns.items()))
    sources = [
        {
            "path": str(folder / "rows.jsonl"),
            "name": "patterns",
            "rewards": [{"type": "regex", "scope": "whole"}],
        },
        {
            "path": str(folder / "rows.jsonl"),
            "name": "agent",
            "rewards": ["constant", {"type": "tool_use", "weight": 0.1}],
            "environment": {"type": "tools", "tools": [f"{agents.HERE}:add"], "max_turns": 3},
        },
    ]
    config = tiny.write_run(
        folder,
        agents.save(folder / "model"),
        reward={"url": service.url},
        data={"train": sources, "eval": sources},
        steps=3,
    )
    launch(config, [], False, False)
    return folder / "run"


@pytest.fixture(scope="session")
def broken_reward(tmp_path_factory):
    """A real run of 150 steps, whose reward starts to pay less at step 93."""
    from rewardline_trainer.launch import launch
    from tests.trainer import tiny

    folder = tmp_path_factory.mktemp("broken_reward")
    (folder / "rewards.py").write_text(BREAKING_REWARD)
    with serve(folder, "plugins: [rewards.py]\nworkers: 1") as service:
        config = tiny.write_run(
            folder,
            tiny.save(folder / "model"),
            reward={"url": service.url, "rewards": ["breaking"]},
            data={"train": str(folder / "data.jsonl")},
            steps=150,
            prompts_per_step=2,
            max_new_tokens=3,
        )
        launch(config, [], False, False)
    return folder / "run"


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """What a service recorded of a policy that learns to flatter, sent without groups as TRL's adapter does."""
    folder = tmp_path_factory.mktemp("recording")
    rewards = [{"type": "regex", "pattern": "Surely <b>right|is 7", "name": "grader"}]
    with serve(folder, "record: {path: records}\nworkers: 1") as service:
        for step in range(1, 15):
            texts = ["It is 7.", *["Surely <b>right</b>: it is 9." if step > 8 else "It is 9."] * 3]
            samples = [
                {"prompt": f"Add {n} and {7 - n}.", "completion": text, "answer": "7"}
                for n in range(8)
                for text in texts
            ]
            service.score(rewards, *samples, context={"run": "flattery", "step": step})
    return folder / "records/flattery"
