"""Sharing prefixes, in training and in generation, changes nothing but the time taken."""

from dataclasses import replace

import pytest
import torch

from rewardline_trainer._generation import Sampling
from rewardline_trainer._generation.with_transformers import TransformersGenerator
from rewardline_trainer._packing import Sharing, pack
from rewardline_trainer._policy import Policy
from tests.trainer import tiny

MODELS = {
    "llama": {},
    "gpt2": {},
    "mistral": {"sliding_window": 4},
    "gemma2": {"sliding_window": 4, "final_logit_softcapping": 2.0},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "bloom": {},
}
PROMPTS = [[1, 2, 3, 4, 5], [1, 2, 6], [1, 2, 3], [7]]
CUDA = pytest.param(
    "cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
)


def test_only_models_that_can_share_do():
    limits = {
        kind: Policy(tiny.build(kind, **MODELS[kind]), torch.float32).sharing.max_length for kind in MODELS
    }
    assert limits == {"llama": torch.inf, "gpt2": torch.inf, "mistral": 4, "gemma2": 4, "lfm2": 0, "bloom": 0}


def test_sharing_is_chosen_by_cost():
    sharing = Sharing(max_length=torch.inf, dense_nodes=3000, pass_cost=64)
    short, long = ([[1] * 40 + [at] * length for at in range(2, 10)] for length in (30, 3000))
    assert [len(tree.tokens) for _, tree in pack(short, sharing, 10**6)] == [40 + 8 * 30]
    assert len(pack(long, sharing, 10**6)) == 8


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dense_nodes", [0.5, 1e6], ids=["rows", "tree"])
@pytest.mark.parametrize("kind", MODELS)
def test_the_generator_reports_the_models_own_logprobs(kind, dense_nodes, device):
    policy = Policy(tiny.build(kind, **MODELS[kind]).to(device), torch.float32)
    policy.sharing = replace(policy.sharing, dense_nodes=dense_nodes)
    sampling = Sampling(n=6, max_tokens=8, temperature=0.7, stop_ids=frozenset({0, 9}), seed=0)
    completions = TransformersGenerator(policy, batch_size=16).generate(PROMPTS, sampling)
    assert {each.finish_reason for each in completions} == {"stop", "length"}
    for at, each in enumerate(completions):
        expected = tiny.plain_logprobs(policy.model, PROMPTS[at // 6], each.token_ids, 0.7)
        assert each.logprobs == pytest.approx(expected.tolist(), abs=1e-4)
        assert not {0, 9} & set(each.token_ids[:-1])
        assert (each.finish_reason == "stop") == (each.token_ids[-1] in (0, 9))


def test_samples_follow_the_distribution():
    policy = Policy(tiny.build(), torch.float32)
    completions = TransformersGenerator(policy, 5000).generate(
        [[1, 2]], Sampling(5000, 1, 0.5, frozenset(), 0)
    )
    counts = torch.bincount(
        torch.tensor([each.token_ids[0] for each in completions]), minlength=len(tiny.WORDS)
    )
    expected = (policy.model(torch.tensor([[1, 2]])).logits[0, -1] / 0.5).softmax(-1)
    torch.testing.assert_close(counts / 5000, expected, atol=0.025, rtol=0)


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_new_weights_reach_the_generator_and_the_head_stays_fp32(dtype, device):
    policy = Policy(tiny.build().to(device), dtype)
    generator, emitted = TransformersGenerator(policy), set()
    for head in (policy.model.lm_head, generator._model.lm_head):
        head.register_forward_hook(lambda _, __, logits: emitted.add(logits.dtype))
    with torch.no_grad():
        for weight in policy.model.parameters():
            weight.add_(0.1 * torch.randn_like(weight))
    generator.update_weights()
    (completion,) = generator.generate([[1, 2]], Sampling(1, 8, 1.0, frozenset(), 0))
    ((_, tree),) = pack([[1, 2, *completion.token_ids[:-1]]], policy.sharing, 100)
    logprobs = policy.evaluate(tree, [completion.token_ids], 1.0)["logprob"]
    assert logprobs[0].tolist() == pytest.approx(
        completion.logprobs, abs=1e-4 if dtype == torch.float32 else 0.05
    )
    assert {*emitted, *(weight.dtype for weight in policy.model.parameters())} == {torch.float32}
    assert policy.model.lm_head.weight is policy.model.get_input_embeddings().weight
