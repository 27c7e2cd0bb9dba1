"""Every config in examples/ loads, and `rewardline eval` runs on it with a tiny model."""

import json
from pathlib import Path

import pytest

from rewardline import RewardSpec
from rewardline.internal.config import load_config
from rewardline_trainer import evaluate
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.learner.recipe import build_recipe
from tests.harness import serve
from tests.trainer import tiny

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
CONFIGS = sorted(
    str(path.relative_to(ROOT)) for path in ROOT.glob("examples/**/*.yaml") if "service" not in path.name
)


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    """One service for all, with the hacking example's plug-in. A cheap reward stands in for the sentiment model."""
    plugin = ROOT / "examples/reward_hacking/shows_work.py"
    config = {"plugins": [str(plugin)], "run_code": True, "default": ["format"], "workers": 1}
    with serve(tmp_path_factory.mktemp("service"), json.dumps(config)) as service:
        yield service


@pytest.mark.parametrize("name", CONFIGS)
def test_eval_runs_on_a_shipped_config(name, shared_service, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    config = load_config(TrainConfig, Path(name))
    assert 0 < config.learning_rate < 1e-4
    build_recipe(config)

    template = (ROOT / "examples/agent/template.jinja").read_text()
    model = tiny.save(tmp_path / "model", template=template)
    overrides = [f"model={model}", "generator=transformers", "device=cpu", "max_new_tokens=2", "eval.limit=1"]
    overrides += ["reward.config=null", f"reward.url={shared_service.url}"]
    if not (config.eval_sources and config.eval_sources[0].path.exists()):
        is_code = "code" in [RewardSpec.model_validate(each).type for each in config.reward.rewards or ()]
        row = {"prompt": "What is 1 + 1?", "answer": "assert two() == 2" if is_code else "2"}
        (tmp_path / "test.jsonl").write_text(json.dumps(row))
        overrides.append(f"data.eval.path={tmp_path / 'test.jsonl'}")
    evaluate.run(Path(name), overrides, True, tmp_path / "rates.jsonl", None, None)

    sources = json.loads(capsys.readouterr().out)["sources"]
    assert len(sources) == max(len(config.eval_sources), 1)
    assert all(each["metrics"]["null_share"] == 0 <= each["pass_at"]["1"] for each in sources.values())
