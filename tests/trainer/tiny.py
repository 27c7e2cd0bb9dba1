"""A tiny real model, and the config of a run that teaches it to say "a"."""

import json
from collections import Counter

import torch
import transformers
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers

from rewardline.runs.format import RunFolder

WORDS = ["</s>", "<s>", *"abcdefgh", "user", "assistant"]
TEMPLATE = "<s> {% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}assistant"
SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "max_position_embeddings": 512,
    "initializer_range": 0.05,
    "tie_word_embeddings": True,
    "bos_token_id": 1,
    "eos_token_id": 0,
    "pad_token_id": 0,
}


def build(kind="llama", **changes):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **SIZES | changes)
    )


def save(folder, model=None, vocabulary=WORDS, template=TEMPLATE):
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(vocabulary)}, unk_token="h"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, bos_token="<s>", eos_token="</s>", pad_token="</s>", add_bos_token=True
    )
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    (model or build()).save_pretrained(folder)
    return folder


def write_run(folder, model, **changes):
    (folder / "data.jsonl").write_text(
        "".join(json.dumps({"prompt": f"{a} {b}"}) + "\n" for a in "bcd" for b in "efg")
    )
    config = {
        "model": str(model),
        "data": {"train": str(folder / "data.jsonl"), "eval": str(folder / "data.jsonl")},
        "output": str(folder / "run"),
        "device": "cpu",
        "dtype": "float32",
        "steps": 6,
        "max_new_tokens": 6,
        "learning_rate": 3e-3,
        "eval": {"samples": 4},
    }
    (folder / "train.yaml").write_text(json.dumps(config | changes))
    return folder / "train.yaml"


def read_metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def read_rollouts(run, step, kind="train"):
    return list(RunFolder(run).rollout_file(kind, step).read())


def trained_prompts(run):
    """How many groups of each prompt the run's steps took."""
    rollouts = (each for file in RunFolder(run).rollout_files("train") for each in file.read())
    return Counter({each.group_key: each.sample.prompt for each in rollouts}.values())


def weights(run):
    return load_file(run / "final/model.safetensors")


def plain_logprobs(model, prompt, completion, temperature=1.0):
    """The reference: one sequence alone, through the model's ordinary forward pass."""
    logits = model(input_ids=torch.tensor([prompt + completion], device=model.device)).logits[
        0, len(prompt) - 1 : -1
    ]
    return (logits / temperature).log_softmax(-1)[range(len(completion)), completion]
