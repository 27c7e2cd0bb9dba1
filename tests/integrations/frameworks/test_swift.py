import pickle
from types import SimpleNamespace

import pytest
from swift.rl_core.data import GRPOSample
from swift.rl_core.grpo_algorithm import compute_rewards_per_func
from swift.rlhf_trainers.utils import resolve_reward_funcs
from swift.template import TEMPLATE_MAPPING
from swift.utils import import_external_file
from transformers import TrainerState

from rewardline import RequestError, RewardlineError, ServiceUnavailable
from rewardline.integrations import NoScore
from rewardline.integrations.swift import register
from tests.integrations import policy

pytestmark = pytest.mark.integrations

QUESTION = {"role": "user", "content": "2+2?"}


def rollout(text, solution, **fields):
    messages = [QUESTION, {"role": "assistant", "content": text}]
    return GRPOSample(messages=messages, extra={"solution": solution}, **fields)


def score(names, *samples, trainer=None, **passed):
    """Calls the rewards as ms-swift's trainer does, with `trainer` on the stack."""
    functions, _ = resolve_reward_funcs(names, args=SimpleNamespace())
    state = TrainerState(global_step=5, max_steps=8)
    return compute_rewards_per_func(list(samples), functions, None, "cpu", state, passed).tolist()


def test_an_external_plugin_stands_beside_swifts_own_rewards(url, tmp_path):
    plugin = tmp_path / "swift_plugin.py"
    plugin.write_text(
        f"from rewardline.integrations.swift import register\nregister('checked', ['math'], url={url!r})"
    )
    import_external_file(str(plugin))
    samples = rollout("<think>a</think><answer>4</answer>", "4"), rollout("5", "4")
    assert score(["checked", "format"], *samples) == [[1, 1], [0, 0]]
    (function,), names = resolve_reward_funcs(["checked"])
    copy = pickle.loads(pickle.dumps(function))
    assert resolve_reward_funcs([copy])[1] == names == ["checked"]
    assert score([copy], *samples) == [[1], [0]]


@pytest.mark.parametrize("ids", [[1, 2, 3], [[1, 2], [3]]])
def test_what_the_service_is_sent(url, recorded, ids):
    register("record", "record", url=url)
    score(["record"], rollout("It is", "4", response_token_ids=ids, finish_reason="length"))
    (sample,) = recorded()
    assert sample.pop("info")["solution"] == "4"
    assert sample == {
        "prompt": [QUESTION],
        "completion": "It is",
        "answer": "4",
        "token_ids": [1, 2, 3],
        "finish_reason": "length",
        "context": {"step": 5, "max_steps": 8},
    }


def test_a_null_raises_or_gets_the_fallback(url):
    register("strict", "math", url=url)
    register("lenient", "math", url=url, fallback=-1)
    with pytest.raises(NoScore, match="no answer"):
        score(["strict"], rollout("4", None))
    assert score(["lenient"], rollout("4", None), rollout("4", "4")) == [[-1], [1]]


def test_an_episode_is_sent_whole(url, recorded):
    episode = [
        {"role": "assistant", "content": "5"},
        {"role": "user", "content": "Try again."},
        {"role": "assistant", "content": "4"},
    ]
    register("record", "record", url=url)
    score(["record"], GRPOSample(messages=[QUESTION, *episode], response_token_ids=[[1], [2]]))
    assert [(each["prompt"], each["completion"]) for each in recorded()] == [([QUESTION], episode)]


def test_an_outage_and_a_group_reward_raise(url, outage):
    register("down", "math", fallback=0, **outage)
    register("group", "share_of_group", url=url)
    with pytest.raises(ServiceUnavailable):
        score(["down"], rollout("4", "4"))
    with pytest.raises(RequestError, match="whole groups"):
        score(["group"], rollout("4", "4"))


def trainer_with(chat_template, backend):
    tokenizer = policy.build_tokenizer(chat_template)
    tokenizer.model_info = SimpleNamespace(
        config=SimpleNamespace(), task_type="causal_lm", max_model_len=4096
    )
    tokenizer.model_meta = SimpleNamespace(is_multimodal=False)
    meta = TEMPLATE_MAPPING["qwen"]
    return SimpleNamespace(template=meta.template_cls(tokenizer, meta, template_backend=backend))


def test_earlier_turns_are_decoded_from_their_token_ids(url, recorded):
    trainer = trainer_with(policy.PLAIN_TEMPLATE, "swift")
    ids = trainer.template.tokenizer.encode("5" + policy.END)
    rest = [{"role": "user", "content": "Try again."}, {"role": "assistant", "content": "4"}]
    sample = GRPOSample(
        messages=[QUESTION, {"role": "assistant", "content": ids}, *rest], response_token_ids=[ids, [2]]
    )
    register("record", "record", url=url)
    score(["record"], sample, trainer=trainer, trajectory_inputs={"a": [sample.to_reward_row()]})
    (sent,) = recorded()
    assert sent["completion"] == [{"role": "assistant", "content": "5"}, *rest]
    assert "trajectory_inputs" not in sent["info"]
    assert sample.messages[1]["content"] == ids  # ms-swift trains on them

    del trainer
    with pytest.raises(RewardlineError, match="token ids"):
        score(["record"], sample)


@pytest.mark.parametrize(
    ("chat_template", "backend", "reply", "expected"),
    [
        (policy.OPENING_TEMPLATE, "jinja", policy.CUT_OFF, 0),
        (policy.OPENING_TEMPLATE, "swift", "<think>\n" + policy.CUT_OFF, 0),
        (policy.PLAIN_TEMPLATE, "jinja", "It is \\boxed{42}. To check it, we", 1),
        (policy.PLAIN_TEMPLATE, "swift", "It is \\boxed{42}. To check it, we", 1),
    ],
    ids=["opened by jinja", "opened by swift", "plain jinja", "plain swift"],
)
def test_the_template_decides_whether_a_cut_off_turn_is_paid(url, chat_template, backend, reply, expected):
    register("checked", "math", url=url)
    trainer = trainer_with(chat_template, backend)
    assert score(["checked"], rollout(reply, "42", finish_reason="length"), trainer=trainer) == [[expected]]
