"""Every config in examples/ loads, and `rewardline eval` runs on it with a tiny model."""

import json
from pathlib import Path

import pytest

from rewardline import RewardSpec
from rewardline.internal.config import load_config, parse_yaml
from rewardline_trainer import evaluate
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.learner.recipe import build_recipe
from tests.harness import serve
from tests.trainer import tiny

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
CONFIGS = [
    path for path in sorted(ROOT.glob("examples/**/*.yaml")) if "output" in parse_yaml(path.read_text())
]
ANSWERS = {
    "code": {"answer": "assert two() == 2"},
    "reasoning_gym": {"answer": "2", "metadata": {"source_dataset": "chain_sum"}},
    "sql": {"answer": {"query": "SELECT n FROM t", "setup": "CREATE TABLE t(n); INSERT INTO t VALUES (2);"}},
}
"""The columns that a reward needs, for the configs whose data is not shipped."""


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    """One service for all, with the hacking example's plug-in. A cheap reward stands in for the sentiment model."""
    plugin = ROOT / "examples/reward_hacking/shows_work.py"
    config = {"plugins": [str(plugin)], "run_code": True, "default": ["format"], "workers": 1}
    with serve(tmp_path_factory.mktemp("service"), json.dumps(config)) as service:
        yield service


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: str(path.relative_to(ROOT)))
def test_eval_runs_on_a_shipped_config(path, shared_service, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    config = load_config(TrainConfig, path)
    assert 0 < config.learning_rate < 1e-4
    build_recipe(config)

    template = (ROOT / "examples/agent/template.jinja").read_text()
    model = tiny.save(tmp_path / "model", template=template)
    overrides = [f"model={model}", "generator=transformers", "device=cpu", "max_new_tokens=2", "eval.limit=1"]
    overrides += ["reward.config=null", f"reward.url={shared_service.url}"]
    if not (config.eval_sources and config.eval_sources[0].path.exists()):
        row = {"prompt": [{"role": "user", "content": "What is 1 + 1?"}], "answer": "2"}
        for reward in config.reward.rewards or ():
            row |= ANSWERS.get(RewardSpec.model_validate(reward).type, {})
        (tmp_path / "test.jsonl").write_text(json.dumps(row))
        overrides.append(f"data.eval.path={tmp_path / 'test.jsonl'}")
    evaluate.run(path, overrides, True, tmp_path / "rates.jsonl", None, None)

    sources = json.loads(capsys.readouterr().out)["sources"]
    assert len(sources) == max(len(config.eval_sources), 1)
    assert all(each["metrics"]["null_share"] == 0 <= each["pass_at"]["1"] for each in sources.values())
