import pytest
from transformers import AutoTokenizer

from rewardline.completion.chat_template import opened_mark, template_opens_reasoning
from tests.trainer import tiny

TEMPLATE = (
    "{% for m in messages %}{{ m.content }}{% endfor %}{% if add_generation_prompt %}assistant\n<think>\n"
    "{% if enable_thinking is false %}</think>\n{% endif %}{% endif %}"
)


def test_the_mark_that_a_prompt_leaves_open():
    prompts = ("Q<think>\n", "Q<mm:think>", "Q<think></think>", "Use <think> tags.")
    assert list(map(opened_mark, prompts)) == ["<think>", "<mm:think>", "", ""]


@pytest.mark.slow
def test_a_template_opens_the_reasoning_or_does_not_or_is_unknown(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny.save(tmp_path))
    tokenizer.chat_template = TEMPLATE
    assert template_opens_reasoning(tokenizer) is True
    assert template_opens_reasoning(tokenizer, enable_thinking=False) is False
    tokenizer.chat_template = None
    assert template_opens_reasoning(tokenizer) is None
