import os

import pytest

os.environ.update(WANDB_MODE="disabled", RAY_USAGE_STATS_ENABLED="0", TOKENIZERS_PARALLELISM="false")

# It needs another release of verifiers, and so a run of its own.
collect_ignore = ["test_verifiers_v1.py"]


@pytest.fixture(scope="session")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
