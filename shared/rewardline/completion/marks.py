"""The marks that model families write around reasoning, tool results and turns."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Pair(NamedTuple):
    opener: str
    closer: str


THINK = Pair("<think>", "</think>")
THINKING = Pair("<thinking>", "</thinking>")
KIMI_THINK = Pair("<|open|>think<|sep|>", "<|close|>think<|sep|>")  # K3
REASONING_PAIRS = (
    THINK,
    Pair("[THINK]", "[/THINK]"),  # Mistral
    Pair("<seed:think>", "</seed:think>"),  # Seed-OSS
    Pair("◁think▷", "◁/think▷"),  # Kimi
    Pair("<|channel>thought", "<channel|>"),  # Gemma 4
    Pair("<|START_THINKING|>", "<|END_THINKING|>"),  # Command
    Pair("<mm:think>", "</mm:think>"),  # MiniMax M3
    KIMI_THINK,
    THINKING,
)

TOOL_RESPONSE = Pair("<tool_response>", "</tool_response>")
RESULT_PAIRS = (
    TOOL_RESPONSE,
    Pair("<|tool_response>", "<tool_response|>"),  # Gemma 4
    Pair("<|tool_response_start|>", "<|tool_response_end|>"),  # LFM
    Pair("[TOOL_RESULTS]", "[/TOOL_RESULTS]"),  # Mistral
    Pair("<｜tool▁outputs▁begin｜>", "<｜tool▁outputs▁end｜>"),  # DeepSeek V3
    Pair("<｜tool▁output▁begin｜>", "<｜tool▁output▁end｜>"),  # DeepSeek V3.1
    Pair("<tool_result>", "</tool_result>"),  # DeepSeek V4
)

END_TOKENS = (
    *("<|im_end|>", "<|endoftext|>"),  # ChatML: Qwen, SmolLM, OLMo, Kimi
    *("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|eot|>", "<|eom|>"),  # Llama 3 and 4, Granite
    *("<end_of_turn>", "<turn|>", "<eos>", "<|tool_response>"),  # Gemma
    *("<｜end▁of▁sentence｜>", "<|EOT|>"),  # DeepSeek
    *("<|end|>", "<|return|>", "<|call|>"),  # Phi, gpt-oss
    *("<|user|>", "<|observation|>"),  # GLM ends a turn by opening the next
    *("<|END_RESPONSE|>", "<|END_OF_TURN_TOKEN|>"),  # Command
    *("<|end_message|>", "<|content_model_end_sampling|>"),  # Inkling
    *("<|close|>message<|sep|>", "<|end_of_msg|>"),  # Kimi K3
    "[e~[",  # MiniMax
    *("</s>", "<seed:eos>", "[|endofturn|]", "[EOS]", "<end_of_utterance>", "</assistant>"),
    *("<pad>", "[PAD]", "<|pad|>", "<|finetune_right_pad_id|>", "<｜▁pad▁｜>"),
)


class Marks:
    """Tells quickly whether a text holds any of some marks, which most texts do not."""

    def __init__(self, marks: Iterable[str]) -> None:
        by_initial: dict[str, list[str]] = {}
        for mark in marks:
            by_initial.setdefault(mark[0], []).append(re.escape(mark))
        # `re` skips ahead quickly only when all of a pattern's branches start with the same character.
        self._patterns = [(initial, re.compile("|".join(each))) for initial, each in by_initial.items()]

    def occur_in(self, text: str) -> bool:
        for initial, pattern in self._patterns:  # noqa: SIM110 (a generator would take twice as long)
            if initial in text and pattern.search(text):
                return True
        return False


def without_end_tokens(text: str) -> str:
    """Removes trailing end-of-turn and padding tokens. Space before the first is the policy's own, and stays."""
    end, at = len(text), len(text.rstrip())
    if not text.endswith((">", "]", "["), 0, at):
        return text
    while text.endswith(END_TOKENS, 0, at):
        end = at = at - next(len(token) for token in END_TOKENS if text.endswith(token, 0, at))
        while at and text[at - 1].isspace():
            at -= 1
    return text[:end]
