"""Rollouts, learners and plain references, for the tests of the update."""

import copy
import random
import statistics

import pytest
import torch

from rewardline import Component, Result, Sample
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import ALONE, Ranks, full_tensor
from rewardline_trainer.generation.interface import Completion
from rewardline_trainer.learner.recipe import build_recipe
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.model.lora import Adapter
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout.episode import Episode, TokenSequence
from rewardline_trainer.rollout.rollouts import Rollout
from tests.trainer import tiny

MODELS = {
    "llama": {"num_attention_heads": 4, "num_key_value_heads": 2},
    "gpt2": {},
    "mistral": {"sliding_window": 4},
    "gemma2": {"sliding_window": 4, "final_logit_softcapping": 2.0},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "bloom": {},
    "cohere": {"logit_scale": 0.5},
}
PROMPTS = [[1, 2, 3, 4, 5], [1, 2, 6], [1, 2, 3], [7]]
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def on(device):
    return Ranks(torch.device(device))


SCORES = [[1, 0, None, 0.5, 1], [1, 1, 1, 1, 1], [0, 0.5, 1, 0, 0], [0, 1, None, None, 1]]


def make_groups(scores=SCORES, turns=1, rewrites=False):
    """With `turns`, each rollout has up to that many, and tokens between them that it did not sample.

    With `rewrites`, each turn is a sequence of its own, as if an agent had rewritten its history.
    """
    draw = random.Random(0)

    def rollout(prompt, score):
        episode = Episode(version=0)
        for turn in range(draw.randint(1, turns) if turns > 1 else 1):
            # 0 is both padding and the stop token.
            ids = [draw.choice([0, 4, 5]) for _ in range(draw.randint(1, 7))]
            context = draw.choices([6, 7, 8], k=draw.randint(1, 4)) if turn else prompt
            if rewrites and turn:
                episode.sequences.append(TokenSequence())
            episode.sequences[-1].add_turn(context, Completion(ids, [-2.5] * len(ids), "stop"))
        verdict = {"score": score, "status": "error" if score is None else "ok"}
        sample = Sample(completion="", finish_reason="length" if len(ids) > 5 else "stop")
        return Rollout(None, episode, sample, Result(**verdict, components={"r": Component(**verdict)}))

    return [
        [rollout(prompt, score) for score in group] for prompt, group in zip(PROMPTS, scores, strict=False)
    ]


def make_learner(model, algorithm="grpo", ranks=ALONE, compute=torch.float32, teachers=None, **settings):
    config = TrainConfig(
        model="", data={"train": ""}, output="", algorithm=algorithm, temperature=0.7, **settings
    )
    recipe, reference = build_recipe(config), copy.deepcopy(model).requires_grad_(False)
    reference.lm_head.weight.data *= 2
    adapter = config.lora and Adapter(model, config.lora)
    options = {"critic": recipe.needs_critic, "activation_checkpointing": config.activation_checkpointing}
    policy = Policy(model, compute, ranks, adapter=adapter, **options)
    return Learner(policy, None if adapter else Policy(reference, compute, ranks), recipe, config, teachers)


def gradient(learner, groups):
    batch = learner.estimate_advantages(groups)
    learner.backward(batch, batch.counted)
    return [full_tensor(weight.grad).cpu() for weight in learner.weights.values()]


def plain_terms(model, groups):
    """Each scored rollout, its GRPO advantage, and its log-probabilities from a pass of its own."""
    for group in groups:
        scored = [rollout for rollout in group if rollout.result.score is not None]
        scores = [rollout.result.score for rollout in scored]
        for rollout in scored:
            advantage = (rollout.result.score - statistics.mean(scores)) / (statistics.stdev(scores) + 1e-6)
            yield rollout, advantage, masked_logprobs(model, rollout.episode)


def masked_logprobs(model, episode, temperature=0.7):
    parts = []
    for sequence in episode.sequences:
        first, *rest = sequence.token_ids
        parts.append(tiny.plain_logprobs(model, [first], rest, temperature)[torch.tensor(sequence.mask[1:])])
    return torch.cat(parts)


def plain_gradient(model, groups):
    loss = torch.cat([-advantage * logprob for _, advantage, logprob in plain_terms(model, groups)]).mean()
    return list(torch.autograd.grad(loss, [weight for weight in model.parameters() if weight.requires_grad]))
