"""examples/sql, played by a tiny model whose words are whole calls and answers."""

import json
from pathlib import Path

import pytest

from rewardline_trainer.launch import launch
from tests.trainer import agents, tiny

pytestmark = pytest.mark.slow

RESULTS = {
    "select count(*) as n from orders": "n\n6",
    "delete from orders": "Error: DatabaseError: not authorized",
    "attach ':memory:' as other": "Error: DatabaseError: not authorized",
}


def test_the_policy_can_read_the_database_but_not_change_it_and_learns(service, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    (tmp_path / "rows.jsonl").write_text(Path("examples/sql/questions.jsonl").read_text().splitlines()[0])
    calls = [
        f"<tool_call>{json.dumps({'name': 'query', 'arguments': {'sql': sql}})}</tool_call>"
        for sql in RESULTS
    ]
    answers = [
        f"\n```sql\nselect count(*) from orders where status = '{code}'\n```\n" for code in ("SHP", "shipped")
    ]
    words = ["</s>", "<s>", "h", *calls, *answers]
    model = tiny.save(tmp_path / "model", tiny.build(vocab_size=len(words)), words, agents.TEMPLATE)
    places = [f"model={model}", f"data.train={tmp_path / 'rows.jsonl'}", f"output={tmp_path / 'run'}"]
    sizes = ["steps=3", "prompts_per_step=1", "group_size=96", "max_new_tokens=4", "learning_rate=1e-2"]
    launch(Path("examples/sql/run.yaml"), [*places, *sizes, f"reward.url={service.url}"], False, False)

    rollouts = [each for step in range(1, 4) for each in tiny.read_rollouts(tmp_path / "run", step)]
    made = [call for each in rollouts for turn in each.sample.turns for call in turn.calls if call.result]
    assert {(call.arguments["sql"], call.result) for call in made} == RESULTS.items()
    rewards = [line["reward"] for line in tiny.read_metrics(tmp_path / "run")]
    assert rewards[-1] > rewards[0] + 0.3
