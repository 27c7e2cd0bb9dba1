"""Reward models and judges on vLLM. Their servers also show what the trainer says of wrong flags."""

import json
import os

import pytest

from rewardline import ConfigError
from tests.harness import serve
from tests.real_vllm.servers import MODEL, vllm_serve
from tests.server.agent_episodes import EPISODES
from tests.server.models.decoders import alone, conversations, save_decoder

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]


@pytest.mark.long
def test_a_reward_model_on_vllm(tmp_path, train):
    model = save_decoder(tmp_path / "model")
    with vllm_serve(model, "--runner=pooling") as url:
        with pytest.raises(ConfigError, match="VLLM_SERVER_DEV_MODE=1"):
            train(f"generator.url={url}")
        config = f"rewards: {{helpful: {{type: reward_model, model: {model}, backend: vllm, url: '{url}'}}}}"
        with serve(tmp_path, config) as service:
            scores = service.scores("helpful", *conversations())
    assert scores == pytest.approx(alone(model, conversations()), abs=1e-4)


@pytest.mark.long
def test_a_judge_on_vllm(tmp_path, train):
    samples = [
        {"prompt": "What is 7+5?", "completion": text, "group": 0} for text in ("It is 12.", "Bananas.")
    ]
    episode = samples[0] | {"completion": EPISODES[0]["completion"]}
    with vllm_serve(MODEL, "--max-model-len=1024", env=os.environ | {"VLLM_SERVER_DEV_MODE": "1"}) as url:
        with pytest.raises(
            ConfigError, match=r"--logprobs-mode=processed_logprobs.*\n.*--generation-config=vllm"
        ):
            train(f"generator.url={url}")
        config = f"rewards: {{judge: {{url: '{url}/v1', model: {MODEL}, structured: true, max_tokens: 60}}}}"
        with serve(tmp_path, config) as service:
            rated = service.components("judge", *samples)
            compared = service.scores({"type": "judge", "pairwise": True}, *samples)
            ranked = service.components(
                {"type": "judge", "rank": True, "scope": "episode"}, *samples, episode
            )
            (long,) = service.components("judge", {"prompt": "Count.", "completion": "one two " * 2000})
            (cut_off,) = service.components(
                {"type": "judge", "structured": False, "max_tokens": 2}, samples[0]
            )
    assert [each["status"] for each in rated] == ["ok", "ok"], rated
    assert all(0 <= each["score"] <= 10 and each["details"]["tokens"]["prompt"] > 50 for each in rated)
    assert sum(compared) == 1
    assert [each["status"] for each in ranked] == ["ok"] * 3, ranked
    given = json.loads(ranked[0]["details"]["reply"])["Scores"]
    assert [each["score"] for each in ranked] == [given[str(each["details"]["position"])] for each in ranked]
    assert (long["status"], long["details"]["cut"]["parts_shortened"]) == ("ok", 1), long
    assert (cut_off["status"], "cut off" in cut_off["reason"]) == ("error", True)
