"""`reward_model` over HTTP, against transformers on the same texts in the same dtype."""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

import torch
from common import Row, read, uncached_service
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rewardline import AsyncClient, Client

ENCODER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUND = 64


def save_decoder(folder: Path) -> str:
    """SmolLM2 with a seeded scalar head."""
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(DECODER, num_labels=1, dtype=torch.float32)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(DECODER).save_pretrained(folder)
    return str(folder)


@contextmanager
def hosting(**params: Any) -> Iterator[str]:
    with uncached_service(default=[{"type": "reward_model", **params}]) as url:
        Client(url).score([{"prompt": "Warm", "completion": "up " * size} for size in (9, 49)])
        yield url


def timed(action: Callable[[], list[Any]]) -> tuple[float, torch.Tensor]:
    started = time.perf_counter()
    scores = action()
    return len(scores) / (time.perf_counter() - started), torch.tensor(scores)


async def singly(url: str, samples: list[Row]) -> list[float]:
    scores, left = [0.0] * len(samples), list(enumerate(samples))

    async def caller(client: AsyncClient) -> None:
        while left:
            at, sample = left.pop()
            scores[at] = (await client.score([sample])).scores[0]

    async with AsyncClient(url) as client:
        await asyncio.gather(*(caller(client) for _ in range(64)))
    return scores


def peak_flops() -> float:
    """The best of many square products, by BLAS and by oneDNN."""
    a, best = torch.randn(1024, 1024), 0.0
    packed = torch.ops.mkldnn._reorder_linear_weight(a, 1024)
    for multiply in (
        lambda: a @ a,
        lambda: torch.ops.mkldnn._linear_pointwise(a, packed, None, "none", [], ""),
    ) * 100:
        started = time.perf_counter()
        multiply()
        best = max(best, 2 * 1024**3 / (time.perf_counter() - started))
    return best


@torch.inference_mode()
def compare(name: str, samples: list[Row], options: argparse.Namespace) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
    chat = bool(tokenizer.chat_template)
    turns = ([*each["prompt"], {"role": "assistant", "content": each["completion"]}] for each in samples)
    texts = [
        tokenizer.apply_chat_template(each, tokenize=False) if chat else each[-1]["content"] for each in turns
    ]
    settings = {"padding": True, "truncation": True, "add_special_tokens": not chat, "return_tensors": "pt"}

    def in_batches(part: slice, size: int) -> list[float]:
        batches = (tokenizer(texts[part][at : at + size], **settings) for at in range(0, ROUND, size))
        return [score for batch in batches for score in model(**batch).logits[:, -1].tolist()]

    model(**tokenizer(texts[:2], **settings))
    with hosting(model=name, dtype="float32") as url:
        ways = (
            lambda part: in_batches(part, 32),
            lambda part: in_batches(part, 1),
            lambda part: Client(url).score(samples[part]).scores,
            lambda part: asyncio.run(singly(url, samples[part])),
        )
        # In turns, so that a drift in the machine's speed falls on all alike.
        parts = [slice(at, at + ROUND) for at in range(0, len(samples), ROUND)]
        runs = list(zip(*([timed(partial(way, part)) for way in ways] for part in parts), strict=True))
    padded, one_by_one, ours, clients = (harmonic_mean(speed for speed, _ in run) for run in runs)
    _, expected, scores, single_scores = (torch.cat([each for _, each in run]) for run in runs)
    lengths = tokenizer(texts, **settings)["attention_mask"].sum(1).double()
    config = model.config
    attention = (2 if chat else 4) * config.num_hidden_layers * config.hidden_size
    flops = (2 * model.num_parameters(exclude_embeddings=True) * lengths + attention * lengths**2).mean()
    print(
        f"{'decoder' if chat else 'encoder'}: {ours:.1f} samples/s, {ours / padded:.2f} times padded batches, "
        f"{ours / one_by_one:.2f} times one at a time; 64 clients keep {clients / ours:.0%}; "
        f"{ours * flops / peak_flops():.0%} of the peak; "
        f"largest gap {max((each - expected).abs().max() for each in (scores, single_scores)):.1e}"
    )
    with hosting(model=name, dtype="bfloat16") as url:
        gaps = (torch.tensor(Client(url).score(samples[:6]).scores) - expected[:6]).abs()
        print(
            f"  bf16: mean gap {gaps.mean():.3f}, largest {gaps.max():.3f}; the scores' spread is {expected.std():.2f}"
        )
    if chat and options.vllm_url:
        with hosting(model=name, backend="vllm", url=options.vllm_url) as url:
            theirs, scores = timed(lambda: Client(url).score(samples).scores)
        print(
            f"  vLLM's /classify: {theirs:.1f} samples/s, largest gap {(scores - expected).abs().max():.1e}"
        )


def compare_sharing(name: str) -> None:
    draw, words = (
        random.Random(0),
        " the of and to in is it that was for on are with as they be at one".split(" ")[1:],
    )
    # The chat template adds 30 tokens to the prompt and 2 to the completion.
    prompts = [" ".join(draw.choices(words, k=226)) for _ in range(3)]
    samples = [
        {"prompt": each, "completion": " ".join(draw.choices(words, k=126))}
        for each in prompts
        for _ in range(8)
    ]
    speeds = []
    for share in (True, False):
        with hosting(model=name, dtype="float32", share_prefixes=share) as url:
            speeds.append(timed(lambda url=url: Client(url).score(samples).scores)[0])
    print(f"groups of 8: {speeds[0]:.1f} samples/s, {speeds[0] / speeds[1]:.2f} times unshared")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["encoder", "decoder", "sharing"])
    parser.add_argument("--rounds", type=int, default=1, help="of 64 texts; the encoder gets twice as many")
    parser.add_argument("--save-decoder", type=Path, help="only save the decoder there, for vLLM to serve")
    parser.add_argument("--vllm-url")
    options = parser.parse_args()
    if options.save_decoder:
        save_decoder(options.save_decoder)
        return
    rows = read(options.data / "preferences.jsonl")
    samples = [
        {"prompt": row["prompt"], "completion": row[side]} for row in rows for side in ("chosen", "rejected")
    ]
    random.Random(0).shuffle(samples)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.only in (None, "encoder"):
            compare(ENCODER, samples[: 2 * ROUND * options.rounds], options)
        decoder = "" if options.only == "encoder" else save_decoder(folder / "decoder")
        if options.only in (None, "decoder"):
            compare(decoder, samples[: ROUND * options.rounds], options)
        if options.only in (None, "sharing"):
            compare_sharing(decoder)


if __name__ == "__main__":
    main()
