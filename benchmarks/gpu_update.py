"""Tokens per second and peak memory of a policy update on one GPU, against padded passes through transformers.

The model has the shape of Qwen2.5-1.5B, with random weights. Completions are random tokens, of lengths spread
evenly from half of the longest. Nothing is generated or scored.
"""

import gc
import random
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from rewardline import Result, Sample
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import Ranks
from rewardline_trainer.generation.interface import Completion
from rewardline_trainer.learner.recipe import build_recipe
from rewardline_trainer.learner.update import Learner
from rewardline_trainer.model.lora import Adapter
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout.episode import Episode
from rewardline_trainer.rollout.rollouts import Rollout

Groups = list[list[Rollout]]
SHAPE = {
    "vocab_size": 151_936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}


def make_groups(count: int, prompt: int, longest: int) -> Groups:
    draw = random.Random(0)

    def ids(length: int) -> list[int]:
        return draw.choices(range(SHAPE["vocab_size"]), k=length)

    def rollout(prompt: list[int], length: int) -> Rollout:
        result = Result(score=draw.random(), status="ok", components={})
        episode = Episode(version=0)
        episode.add_turn(prompt, Completion(ids(length), [0.0] * length, "stop"))
        return Rollout(None, episode, Sample(completion=""), result)

    prompts = [ids(prompt) for _ in range(count)]
    return [[rollout(each, draw.randint(longest // 2, longest)) for _ in range(8)] for each in prompts]


def ours(model: Any, **settings: Any) -> Callable[[Groups], object]:
    config = TrainConfig(model="", data={"train": ""}, output="", **settings)
    policy = Policy(
        model,
        torch.bfloat16,
        Ranks(torch.device("cuda")),
        adapter=config.lora and Adapter(model, config.lora),
        share_prefixes=config.share_prefixes,
        activation_checkpointing=config.activation_checkpointing,
    )
    learner = Learner(policy, None, build_recipe(config), config)
    return lambda groups: learner.update(learner.estimate_advantages(groups), 0)


def padded(model: Any, micro_batch_tokens: int) -> Callable[[Groups], object]:
    """As many padded rows as fit the same budget, with logits for the completions only."""
    optimizer = torch.optim.AdamW(model.parameters(), 1e-6, fused=True)

    def update(groups: Groups) -> None:
        rows = [torch.tensor(each.episode.sequences[0].token_ids) for group in groups for each in group]
        size, prompt = (
            max(1, micro_batch_tokens // max(map(len, rows))),
            groups[0][0].episode.sequences[0].mask.index(True),
        )
        for start in range(0, len(rows), size):
            tokens = pad_sequence(rows[start : start + size], batch_first=True, padding_value=-100).cuda()
            keep = tokens.shape[1] - prompt
            with torch.autocast("cuda", torch.bfloat16):
                logits = model(tokens[:, :-1].clamp(min=0), logits_to_keep=keep, use_cache=False).logits
            torch.nn.functional.cross_entropy(
                logits.float().flatten(0, 1), tokens[:, prompt:].flatten()
            ).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return update


def measure(
    way: Callable[..., Callable[[Groups], object]], work: tuple[int, int, int], **settings: Any
) -> None:
    with torch.device("cuda"):
        update = way(transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**SHAPE)), **settings)
    groups = make_groups(*work)
    update(groups)
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    update(groups)
    torch.cuda.synchronize()
    speed = sum(len(each.episode.logprobs) for group in groups for each in group) / (
        time.perf_counter() - started
    )
    peak = torch.cuda.max_memory_allocated() / 2**30
    print(f"{way.__name__:6} {work!s:16} {speed:7.0f} tokens/s {peak:5.1f} GB  {settings}", flush=True)
    del update
    gc.collect()
    torch.cuda.empty_cache()


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}; work is (groups of 8, prompt tokens, longest completion)")
    for work in ((16, 128, 256), (2, 128, 2560), (4, 2048, 512)):
        measure(padded, work, micro_batch_tokens=8192)
        measure(ours, work, micro_batch_tokens=8192)
    measure(ours, (8, 128, 2560), micro_batch_tokens=8192)
    measure(ours, (2, 128, 2560), micro_batch_tokens=4096)
    measure(ours, (2, 128, 2560), micro_batch_tokens=8192, share_prefixes=False)
    measure(ours, (2, 128, 2560), micro_batch_tokens=8192, activation_checkpointing=True)
    measure(ours, (2, 128, 2560), micro_batch_tokens=8192, activation_checkpointing=True, lora={})
