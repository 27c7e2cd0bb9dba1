"""Sharing prefixes, in training and in generation, changes nothing but the time taken."""

from concurrent.futures import Future
from dataclasses import replace

import pytest
import torch

from rewardline_trainer.generation.interface import Request, Sampling
from rewardline_trainer.generation.transformers.generator import TransformersGenerator
from rewardline_trainer.model.packing import Sharing, pack
from rewardline_trainer.model.policy import Policy, Targets
from tests.trainer import tiny
from tests.trainer.learning import CUDA, MODELS, PROMPTS, on


def generate(generator, prompts, n, max_tokens, temperature, stop_ids=()):
    generator.update_weights()
    sampling = Sampling(len(prompts) * n, max_tokens, temperature, frozenset(stop_ids), seed=0)
    requests = [Request(prompts[at // n], max_tokens, sampling, at) for at in range(sampling.episodes)]
    generator.submit(requests)
    finished, left = Future(), {request.result for request in requests}
    for request in requests:
        request.result.add_done_callback(lambda done: left.remove(done) or left or finished.set_result(None))
    generator.work_until(finished)
    return [request.result.result() for request in requests]


def test_only_models_that_can_share_do():
    limits = {
        kind: Policy(tiny.build(kind, **MODELS[kind]), torch.float32).sharing.max_length for kind in MODELS
    }
    assert limits == {
        "llama": torch.inf,
        "gpt2": torch.inf,
        "mistral": 4,
        "gemma2": 4,
        "lfm2": 0,
        "bloom": 0,
        "cohere": torch.inf,
    }


@pytest.mark.parametrize(
    ("prompt", "completion", "full_pass", "budget", "sizes"),
    [
        (40, 30, 512, 4096, [40 + 8 * 30]),
        (40, 1000, 512, 4096, [1040] * 8),  # a CPU gains nothing from a larger pass
        (1000, 30, 512, 4096, [1000 + 8 * 30]),  # but for a long prompt
        (40, 1000, torch.inf, 4096, [4040] * 2),
        (40, 1000, torch.inf, 100, [1040] * 8),
        (1000, 1, torch.inf, 1024, [1004] * 2),  # each sequence has its own copy of the keys
    ],
)
def test_passes_follow_the_budget(prompt, completion, full_pass, budget, sizes):
    sequences = [[[1] * prompt + [at] * completion] for at in range(2, 10)]
    assert [
        len(tree.tokens) for _, (tree,) in pack(sequences, Sharing(torch.inf, full_pass, 0), budget)
    ] == sizes


@pytest.mark.parametrize("ranks", [1, 2, 3, 30])
def test_ranks_split_the_tokens_evenly(ranks):
    sequences = [[at % 4] * (1 + at * 7 % 13) for at in range(20)]
    shares = [
        [
            index
            for members, _ in pack(
                [[each] for each in sequences], Sharing(torch.inf, 512, 0), 16, rank, ranks
            )
            for index in members
        ]
        for rank in range(ranks)
    ]
    assert sorted(index for share in shares for index in share) == list(range(20))
    assert (
        max(sum(len(sequences[at]) for at in share) for share in shares)
        <= sum(map(len, sequences)) / ranks + 13
    )


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dense_nodes", [0.5, 1e6], ids=["rows", "tree"])
@pytest.mark.parametrize("kind", MODELS)
def test_the_generator_reports_the_models_own_logprobs(kind, dense_nodes, device):
    policy = Policy(tiny.build(kind, **MODELS[kind]), torch.float32, on(device))
    policy.sharing = replace(policy.sharing, dense_nodes=dense_nodes)
    completions = generate(TransformersGenerator(policy, 512, batch_size=16), PROMPTS, 6, 8, 0.7, {0, 9})
    assert {each.finish_reason for each in completions} == {"stop", "length"}
    for at, each in enumerate(completions):
        expected = tiny.plain_logprobs(policy.model, PROMPTS[at // 6], each.token_ids, 0.7)
        assert each.logprobs == pytest.approx(expected.tolist(), abs=1e-4)
        assert not {0, 9} & set(each.token_ids[:-1])
        assert (each.finish_reason == "stop") == (each.token_ids[-1] in (0, 9))


def test_samples_follow_the_distribution():
    policy = Policy(tiny.build(), torch.float32)
    completions = generate(TransformersGenerator(policy, 512, 5000), [[1, 2]], 5000, 1, 0.5)
    counts = torch.bincount(
        torch.tensor([each.token_ids[0] for each in completions]), minlength=len(tiny.WORDS)
    )
    expected = (policy.model(torch.tensor([[1, 2]])).logits[0, -1] / 0.5).softmax(-1)
    torch.testing.assert_close(counts / 5000, expected, atol=0.025, rtol=0)


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_new_weights_reach_the_generator_and_the_head_stays_fp32(dtype, device):
    policy = Policy(tiny.build(), dtype, on(device))
    generator, emitted = TransformersGenerator(policy, 512), set()
    for head in (policy.model.lm_head, generator._model.lm_head):
        head.register_forward_hook(lambda _, __, logits: emitted.add(logits.dtype))
    generator.update_weights()
    with torch.no_grad():
        for weight in policy.model.parameters():
            weight.add_(0.1 * torch.randn_like(weight))
    generator.sleep()
    (completion,) = generate(generator, [[1, 2]], 1, 8, 1.0)
    ((_, (tree,)),) = pack([[[1, 2, *completion.token_ids[:-1]]]], policy.sharing, 100)
    logprobs = policy(tree, [Targets(list(range(2, 10)), completion.token_ids)], 1.0).logprob
    assert logprobs[0].tolist() == pytest.approx(
        completion.logprobs, abs=1e-4 if dtype == torch.float32 else 0.05
    )
    assert {*emitted, *(weight.dtype for weight in policy.model.parameters())} == {torch.float32}
    assert policy.model.lm_head.weight is policy.model.get_input_embeddings().weight


@pytest.mark.parametrize("dense_nodes", [0.5, 60, 1e6], ids=["rows", "outgrown", "tree"])
@pytest.mark.parametrize("kind", MODELS)
def test_later_turns_rejoin_the_batch_and_their_history_is_not_computed_again(kind, dense_nodes):
    policy = Policy(tiny.build(kind, **MODELS[kind]), torch.float32)
    policy.sharing = replace(policy.sharing, dense_nodes=dense_nodes)
    generator, computed = TransformersGenerator(policy, 512), []
    generator._model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: computed.append(ids[0].numel())
    )
    generator.update_weights()
    sampling, finished, turns = Sampling(8, 5, 0.7, frozenset({0, 9}), seed=0), Future(), []

    def start(prompt, episode, turn, cache=None):
        request = Request(prompt, 5, sampling, episode, turn, may_continue=True, cache=cache)
        request.result.add_done_callback(lambda done: go_on(request, done.result()))
        generator.submit([request])

    def go_on(request, completion):
        turns.append((request, completion))
        if request.turn < 3:
            observation = [6, 7, 8][: 1 + request.episode % 3]
            start(
                request.prompt + completion.token_ids + observation,
                request.episode,
                request.turn + 1,
                completion.cache,
            )
        elif len(turns) == 32:
            finished.set_result(None)

    for episode in range(8):
        start(PROMPTS[episode // 2], episode, 0)
    generator.work_until(finished)
    for request, completion in turns:
        expected = tiny.plain_logprobs(policy.model, request.prompt, completion.token_ids, 0.7)
        assert completion.logprobs == pytest.approx(expected.tolist(), abs=1e-4)
    total = sum(len(request.prompt + each.token_ids) for request, each in turns if request.turn == 3)
    assert (sum(computed) <= total) == (kind != "lfm2")  # a recurrent layer's state is not kept
