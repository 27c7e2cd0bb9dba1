import json
from pathlib import Path

import pytest

from tests.harness import run
from tests.trainer import tiny
from tests.trainer.rollout.agent import real_agents

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]

TEMPLATE = Path(__file__).parents[2] / "examples/agent/template.jinja"


def test_unchanged_agents_train_on_the_tokens_that_vllm_sampled(config, tmp_path):
    sources = [
        {
            "name": name,
            "path": str(tmp_path / "rows.jsonl"),
            "environment": {"type": "agent", "run": f"{real_agents.__file__}:{name}"},
        }
        for name in ("streaming", "compacting")
    ]
    settings = [f"data.train={json.dumps(sources)}", f"chat_template={TEMPLATE}", "steps=2", "group_size=3"]
    done = run("train", config, *settings, "generator.engine_args.max_model_len=1024")
    assert done.returncode == 0, done.stderr
    for line in tiny.read_metrics(tmp_path / "run"):
        assert (line["source/streaming/sequences"], line["source/compacting/sequences"]) == (1, 3)
        assert (line["crashed_share"], line["null_share"]) == (0, 0)
        assert line["logprob_gap"] < 1e-3
