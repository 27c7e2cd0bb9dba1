"""Hosted models give what transformers gives on each sample alone, whatever shares their batch."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from rewardline import ConfigError, RewardlineError, Sample
from rewardline_server.models.batcher import Encoded
from rewardline_server.models.classifier import Classifier
from rewardline_server.models.inputs import InputBuilder
from rewardline_server.models.packed import PackedEngine
from rewardline_server.models.padded import PaddedEngine
from rewardline_server.rewards.reward_model import RewardModel
from tests.episodes import ANSWER, RESULT
from tests.harness import COMMAND, serve, wait_until
from tests.server.agent_episodes import EPISODES, FIRST_TURNS, IMAGE
from tests.server.models.decoders import alone, conversations, run_all, save_decoder
from tests.trainer import tiny

pytestmark = pytest.mark.slow

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
PLUGIN = Path(__file__).with_name("model_plugin.py")
TEXTS = [
    "",
    "Blue.",
    "A dreadful film.",
    "A delightful film.",
    "What a lovely, lovely day it is! " * 25,
    "It is 12.",
]


@pytest.mark.parametrize(
    ("kind", "changes", "engine"),
    [
        ("llama", {}, PackedEngine),  # its padding token is EOS
        ("llama", {"padding_side": "left", "pad_token_id": 11}, PackedEngine),
        ("qwen3", {"pad_token_id": None}, PackedEngine),
        ("gpt2", {}, PackedEngine),
        ("mistral", {"sliding_window": 8, "padding_side": "left"}, PaddedEngine),
        ("gemma2", {"sliding_window": 8, "pad_token_id": None}, PaddedEngine),
    ],
)
def test_decoders_in_any_batch(tmp_path, kind, changes, engine):
    folder, samples = save_decoder(tmp_path, kind, **changes), conversations()
    classifier = Classifier(RewardModel(str(folder), device="cpu"))
    outputs = run_all(classifier, samples)
    assert [logits[0] for logits, _ in outputs] == pytest.approx(alone(folder, samples), abs=1e-4)
    assert outputs[1][0] != outputs[3][0]
    assert all(encoded.fields["input_ids"].count(1) == 1 for _, encoded in outputs)  # one start token
    assert type(classifier.run._engine) is engine


def test_truncation_is_a_policy_and_shows(tmp_path):
    folder, sample = str(save_decoder(tmp_path)), Sample(prompt="a b c d", completion="e f")

    def encode(truncation):
        return Classifier(RewardModel(folder, max_length=5, truncation=truncation)).inputs.from_sample(
            sample, "whole"
        )

    assert (encode("left").fields["input_ids"], encode("right").fields["input_ids"]) == (
        [1, 11, 6, 7],
        [1, 10, 2, 3, 4],
    )
    assert encode("left").details == {"tokens": 5, "truncated": 6}
    with pytest.raises(RewardlineError, match="11 tokens"):
        encode("error")


def test_a_model_without_a_trained_head_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="would be random"):
        Classifier(RewardModel(str(tiny.save(tmp_path))))


def test_the_longest_waiting_input_is_always_in_the_next_batch():
    waiting = [Encoded({"input_ids": [0] * size}) for size in (900, 10, 10, 11, 10, 500)]
    engine = PaddedEngine(None, torch.device("cpu"), budget=100)
    assert (engine.pick(waiting), engine.pick(waiting[1:])) == ([0], [0, 1, 3])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    config = f"""
plugins: [{PLUGIN}]
rewards:
  positive: {{type: reward_model, model: {SENTIMENT}, label: POSITIVE, dtype: float32}}
  relevant: {{type: reward_model, model: {RANKER}, dtype: float32}}
  helpful: {{type: reward_model, model: {save_decoder(folder / "decoder")}, dtype: float32}}
  similarity: {{dtype: float32}}
  mean_byte: {{}}
  replicated: {{type: mean_byte, device: [cpu, cpu]}}
"""
    with serve(folder, config) as service:
        yield service


@torch.no_grad()
def test_encoders_over_http(models):
    def logits(name, *columns):
        tokenizer, model = (
            AutoTokenizer.from_pretrained(name),
            AutoModelForSequenceClassification.from_pretrained(name),
        )
        rows = zip(*columns, strict=True)
        return torch.cat(
            [
                model(**tokenizer(*([each] for each in row), truncation=True, return_tensors="pt")).logits
                for row in rows
            ]
        )

    sentiment, prompts = logits(SENTIMENT, TEXTS), ["How was the film?"] * len(TEXTS)
    samples = [{"prompt": prompts[0], "completion": text} for text in TEXTS]
    assert models.scores("positive", *samples) == pytest.approx(sentiment[:, 1].tolist(), abs=1e-4)
    negative = {"type": "positive", "label": "NEGATIVE", "activation": "softmax"}
    assert models.scores(negative, *samples) == pytest.approx(sentiment.softmax(1)[:, 0].tolist(), abs=1e-4)
    assert models.scores("relevant", *samples) == pytest.approx(
        logits(RANKER, prompts, TEXTS)[:, 0].tolist(), abs=1e-4
    )
    assert models.score("relevant", "no prompt")[0]["status"] == "invalid"


@pytest.mark.parametrize("form", ["chat", "text", "pair", "completion"])
@pytest.mark.parametrize(("prompt_words", "words"), [(3, 500), (300, 500), (300, 3), (300, 0)])
def test_by_default_every_word_of_a_completion_is_in_some_window(form, prompt_words, words):
    tokenizer = AutoTokenizer.from_pretrained(RANKER)
    tokenizer.chat_template = "[CLS] {% for m in messages %}{{ m.role }} {{ m.content }} [SEP] {% endfor %}"
    numbers = [str(number) for number in range(min(words, 300))] + ["owl"] * (words - 300)
    sample = Sample(prompt="why " * prompt_words, completion=" ".join(numbers))
    first = InputBuilder(tokenizer, form, 64, "auto").from_sample(sample, "whole")
    windows = [
        tokenizer.convert_ids_to_tokens(each.fields["input_ids"]) for each in (first, *first.later_windows)
    ]
    assert set(numbers) <= set().union(*windows)
    for window in windows:
        assert (window[0], window[-1], "why" in window) == ("[CLS]", "[SEP]", form != "completion")
        assert len(window) <= 64


def test_nothing_can_hide_in_a_long_completion(models):
    nice, nasty = "What a lovely, lovely day it is! " * 60, "A dreadful, hateful, boring mess. " * 70
    texts = (nice * 3, nasty + nice * 2, nice + nasty + nice, nice * 2 + nasty)
    positive = {"type": "positive", "activation": "softmax"}
    assert [score > 0.9 for score in models.scores(positive, *texts)] == [True, False, False, False]
    penalty = positive | {"label": "NEGATIVE", "weight": -1}
    assert models.score(penalty, texts[2])[0]["score"] < -0.1
    same, padded = models.scores(
        "similarity", *({"completion": each, "answer": nice} for each in (nice, nice + nasty))
    )
    assert (same, padded < 0.9) == (pytest.approx(1), True)


def test_a_decoder_over_http(models):
    expected = alone(models.log.with_name("decoder"), conversations())
    assert models.scores("helpful", *conversations()) == pytest.approx(expected, abs=1e-4)


@torch.no_grad()
def test_similarity(models):
    tokenizer, model = AutoTokenizer.from_pretrained(EMBEDDER), AutoModel.from_pretrained(EMBEDDER)
    inputs = (tokenizer(text, truncation=True, max_length=256, return_tensors="pt") for text in TEXTS)
    vectors = torch.cat([model(**each).last_hidden_state.mean(1) for each in inputs])
    scores = models.scores("similarity", *({"completion": text, "answer": TEXTS[3]} for text in TEXTS))
    assert scores == pytest.approx(torch.cosine_similarity(vectors, vectors[3:4]).tolist(), abs=1e-4)


def test_single_samples_of_many_callers_share_a_batch(models):
    with ThreadPoolExecutor(16) as threads:
        sizes = list(threads.map(lambda _: models.scores("mean_byte", "#")[0], range(32)))
    assert max(sizes) > 2


def test_running_out_of_memory_or_dying_costs_only_the_sample_at_fault(models):
    components = models.components("mean_byte", *["a" * 40] * 9, "a" * 101, "skip", "!", "b")
    assert [each["score"] for each in components] == [97] * 9 + [None, None, None, 98]
    assert "do not fit in memory" in components[9]["reason"]
    assert [each["status"] for each in components[9:12]] == ["error", "skipped", "error"]


def test_each_device_gets_a_replica(models):
    assert len(set(models.scores("replicated", *["@"] * 8))) == 2


@pytest.mark.parametrize(
    "reward",
    [
        {"type": "reward_model", "model": RANKER},
        {"type": "positive", "device": "cpu"},
        {"type": "positive", "trust_remote_code": True},
    ],
)
def test_a_request_cannot_load_a_model(models, reward):
    assert models.post(samples=[], rewards=[reward]).status_code == 422


def test_local_weights_are_in_the_fingerprint(tmp_path):
    first, second = (save_decoder(tmp_path / name) for name in "ab")
    assert RewardModel(str(first)).versions == RewardModel(str(second)).versions
    assert (
        RewardModel(str(save_decoder(tmp_path / "c", initializer_range=1.0))).versions
        != RewardModel(str(first)).versions
    )


def test_ready_waits_for_loading(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "slow.yaml").write_text(
        f"plugins: [{PLUGIN}]\nrewards: {{mean_byte: {{gate: {tmp_path / 'go'}}}}}"
    )

    def status(path):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False).status_code

    with subprocess.Popen([*COMMAND, "serve", tmp_path / "slow.yaml", f"--port={port}"]) as process:
        try:
            wait_until(lambda: status("/health") == 200)
            assert status("/ready") == 503
            (tmp_path / "go").touch()
            wait_until(lambda: status("/ready") == 200)
        finally:
            process.terminate()


@pytest.mark.parametrize("form", ["chat", "text", "pair", "completion"])
@pytest.mark.parametrize(
    "template",
    [
        None,
        "{% for m in messages %}{{ m.content }} {{ m.tool_calls }}{% endfor %}",
        "{% for m in messages %}{{ raise_exception('no') if m.tool_calls else m.content }}{% endfor %}",
    ],
)
def test_an_episode_is_the_same_input_in_each_format_and_keeps_its_calls(form, template):
    # SmolLM2's own template drops calls.
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = template or tokenizer.chat_template
    inputs = InputBuilder(tokenizer, form, 512, "left")

    def text(sample):
        return tokenizer.decode(inputs.from_sample(Sample(**sample), "whole").fields["input_ids"])

    (whole,) = set(map(text, EPISODES))
    assert (ANSWER in whole, RESULT in whole) == (True, form == "chat")
    (first_turn,) = set(map(text, FIRST_TURNS))
    assert first_turn.count("Cork") == 1


@pytest.mark.parametrize("reward", ["helpful", "relevant", "positive", "similarity"])
def test_an_episode_gets_the_same_result_in_each_format(models, reward):
    first, *others = (models.components(reward, each | {"answer": "72"})[0] for each in EPISODES)
    assert (first["status"], others) == ("ok", [first] * 3)


def test_an_image_in_the_prompt_is_invalid_for_a_model_that_reads_it(models):
    sample = {"prompt": [{"role": "user", "content": [IMAGE]}], "completion": "a"}
    assert [models.score(reward, sample)[0]["status"] for reward in ("helpful", "positive")] == [
        "invalid",
        "ok",
    ]
