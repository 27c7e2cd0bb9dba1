"""Faults that were reported against other tools, each with its link in reported_faults.jsonl, or met on published data.

The inputs are rewritten, and the expected values are model-labelled.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from tests.harness import serve, wait_until

LINES = Path(__file__).with_name("reported_faults.jsonl").read_text(encoding="utf-8").splitlines()
CASES = {case["id"]: case for case in map(json.loads, LINES)}
SCORED = [name for name, case in CASES.items() if case["reward"] not in ("reward_model", "trainer")]
WITH_A_TEST_OF_THEIR_OWN = [f"report-{number}" for number in range(28, 34)]


def sample_of(case):
    sample = {
        key: case[key] for key in ("prompt", "completion", "answer", "finish_reason", "info") if key in case
    }
    if "tests" in case:
        sample["answer"] = {key: case[key] for key in ("tests", "entry_point") if key in case}
    return sample


def test_no_case_is_left_out():
    assert sorted(SCORED + WITH_A_TEST_OF_THEIR_OWN) == sorted(CASES)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCORED)
def test_the_score(service, name):
    case = CASES[name]
    [result] = service.score(case["reward"], sample_of(case))
    status = "invalid" if case["expected"] is None else "ok"
    assert (result["score"], result["status"]) == (case["expected"], status), (case["kind"], result)


def test_more_power_towers_than_workers_hold_up_nothing(service):
    towers = [sample_of(CASES["report-10"]) | {"prompt": f"Task {number}"} for number in range(8)]
    components = service.components("math", *towers, {"completion": r"\boxed{3}", "answer": "3"})
    assert [each["reason"] for each in components] == ["different"] * 8 + ["equal"]  # none met a time limit


@pytest.mark.slow
def test_scoring_code_leaks_no_process_or_descriptor(tmp_path):
    sample = sample_of(CASES["report-21"])
    with serve(tmp_path, "{workers: 1, cache: false}") as service:

        def usage_after(count):
            for batch in range(count // 50):
                programs = [f"{sample['completion']}# {batch}, {number}" for number in range(50)]
                assert (
                    service.scores("code", *(sample | {"completion": each} for each in programs)) == [1] * 50
                )
            return usage()

        def usage():
            processes = [psutil.Process(service.process.pid), *service.descendants()]
            try:
                return len(processes), sum(process.num_fds() for process in processes)
            except psutil.Error:  # one has just ended
                return usage()

        processes, descriptors = usage_after(50)
        usage_after(200)
        # A spare sandbox may be on its way. A leak would be 200.
        wait_until(lambda: usage()[0] <= processes + 4 and usage()[1] <= descriptors + 50, seconds=30)


@pytest.fixture(scope="module")
def reward_models(tmp_path_factory):
    """A service with two models, which pad with EOS on either side, and whose template writes BOS and EOS."""
    from tests.server.models.decoders import save_decoder

    folder = tmp_path_factory.mktemp("reward_models")
    rewards = {
        side: {
            "type": "reward_model",
            "model": str(save_decoder(folder / side, "mistral", padding_side=side, sliding_window=8)),
            "dtype": "float32",
        }
        for side in ("left", "right")
    }
    with serve(folder, json.dumps({"rewards": rewards, "cache": False, "workers": 1})) as service:
        yield service


@pytest.mark.slow
@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_changes_no_models_score(reward_models, side):
    sample = sample_of(CASES["report-28"])
    [by_itself] = reward_models.scores(side, sample)
    padded, _ = reward_models.scores(side, sample, {"prompt": "a", "completion": "b c " * 250})
    assert padded == pytest.approx(by_itself, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_models_score_is_read_at_the_last_real_token(reward_models, side):
    from tests.server.models.decoders import alone

    case = CASES["report-29"]
    samples = [{"prompt": case["prompt"], "completion": each} for each in case["completion"]]
    chosen, rejected = reward_models.scores(side, *samples)
    assert [chosen, rejected] == pytest.approx(alone(reward_models.log.with_name(side), samples), abs=1e-4)
    assert chosen != pytest.approx(rejected, abs=1e-4)


@pytest.mark.slow
def test_a_model_is_given_one_start_token(reward_models):
    from transformers import AutoTokenizer

    case = CASES["report-30"]
    tokenizer = AutoTokenizer.from_pretrained(reward_models.log.with_name("right"))
    chat = [{"role": "user", "content": case["prompt"]}, {"role": "assistant", "content": case["completion"]}]
    ids = tokenizer.apply_chat_template(chat)["input_ids"]
    assert ids.count(tokenizer.bos_token_id) == 1
    assert reward_models.components("right", sample_of(case))[0]["details"]["tokens"] == len(ids)


class JudgeThatSaysTen(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"message": {"content": CASES["report-31"]["completion"]}, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_a_judges_ten_is_not_read_as_one(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), JudgeThatSaysTen) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        judge = {"url": f"http://127.0.0.1:{server.server_port}/v1", "model": "any"}
        with serve(tmp_path, json.dumps({"rewards": {"judge": judge}})) as service:
            [component] = service.components("judge", "An answer.")
        server.shutdown()
    assert component["score"] == CASES["report-31"]["expected"]


def scores_with_nan_for_null(service, case):
    import torch

    samples = [{"completion": "", "info": {"total_reward": reward}} for reward in case["group_rewards"]]
    scores = service.scores("environment", *samples)
    assert scores == case["group_rewards"]
    return torch.tensor([torch.nan if score is None else score for score in scores])


@pytest.mark.slow
def test_a_null_score_is_excluded_from_its_groups_baseline(service):
    from rewardline_trainer.advantages import create_advantage

    case = CASES["report-32"]
    scores = scores_with_nan_for_null(service, case)
    advantages = create_advantage("dr_grpo")(scores=scores, groups=scores.new_zeros(len(scores)))
    assert (scores - advantages)[:2].tolist() == [case["expected"]["baseline"]] * 2
    assert advantages[2] == case["expected"]["unscorable_advantage"]


@pytest.mark.slow
def test_a_null_score_leaves_advantages_finite_when_each_reward_is_normalised(service):
    from rewardline_trainer.advantages import create_advantage

    scores = scores_with_nan_for_null(service, CASES["report-33"])
    advantages = create_advantage("gdpo")(
        components=scores[:, None], weights=scores.new_ones(1), groups=scores.new_zeros(len(scores))
    )
    assert advantages.isfinite().all()
    assert advantages.sign().tolist() == [1, -1, 0, 1]
