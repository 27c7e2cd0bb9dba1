"""TRL's own trainers take a step on what `rewardline export` writes."""

from pathlib import Path

import pytest

from rewardline.commands.export.command import command as export
from tests.shared.commands.test_export import TOOL, rollout, said, write_run
from tests.trainer import tiny

pytestmark = pytest.mark.integrations


@pytest.mark.parametrize("pairs", [False, True], ids=["sft", "dpo"])
def test_trl_trains_on_an_export(tokenizer, tmp_path, monkeypatch, pairs):
    import datasets
    import trl

    def episode(name, arguments, answer):
        call = {"id": "x", "function": {"name": name, "arguments": arguments}}
        result = said("tool", "2") | {"tool_call_id": "x"}
        return [said("assistant", "") | {"tool_calls": [call]}, result, said("assistant", answer)]

    search = {"name": "search", "parameters": {"type": "object", "properties": {"query": {"type": "string"}}}}
    tasks = [(TOOL, {"a": 1}), (search, {"query": "two"})]
    rollouts = [rollout("Plain?", answer, right) for answer, right in (("Yes.", 1), ("No.", 0))] + [
        rollout("1 + 1?", episode(tool["name"], arguments, answer), right, info={"tools": [tool]})
        for tool, arguments in tasks
        for answer, right in (("2", 1), ("3", 0))
    ]
    export(write_run(tmp_path / "run", rollouts), tmp_path / "out.jsonl", pairs=pairs)
    data = datasets.Dataset.from_json(str(tmp_path / "out.jsonl"), cache_dir=str(tmp_path))

    template = Path(__file__).parents[3] / "examples/agent/template.jinja"
    monkeypatch.setattr(tokenizer, "chat_template", template.read_text())
    tiny.build(vocab_size=len(tokenizer)).save_pretrained(tmp_path / "model")
    trainer_type, config_type = (trl.DPOTrainer, trl.DPOConfig) if pairs else (trl.SFTTrainer, trl.SFTConfig)
    config = config_type(
        str(tmp_path / "trl"), max_steps=1, use_cpu=True, bf16=False, report_to="none", save_strategy="no"
    )
    trainer = trainer_type(
        str(tmp_path / "model"), args=config, train_dataset=data, processing_class=tokenizer
    )
    before = trainer.model.lm_head.weight.detach().clone()
    assert trainer.train().training_loss > 0
    assert not trainer.model.lm_head.weight.equal(before)

    last = trainer.train_dataset[2]
    text = tokenizer.decode(last["prompt_ids"] + last["chosen_ids"] if pairs else last["input_ids"])
    assert ('{"query": "two"}' in text, text.count("search"), "null" in text) == (True, 2, False)
