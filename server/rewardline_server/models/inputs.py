"""A sample as the tokens that a classifier was trained on."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import transformers
from jinja2 import TemplateError

from rewardline import ConfigError, InvalidTask, RewardlineError, Sample
from rewardline.completion.turns import Turn
from rewardline.sample import prompt_turns
from rewardline_server.models.batcher import Encoded
from rewardline_server.models.conversation import (
    chat_message,
    earlier_turns,
    graded_turn,
    only_text,
    written_out,
)
from rewardline_server.models.settings import ClassifierSettings


@dataclass
class InputBuilder:
    tokenizer: Any
    form: str
    max_length: int
    truncation: str
    ignored_ending: int | None = None
    """transformers reads a decoder's score before any final padding tokens, even where padding is also EOS."""
    reward_token: int | None = None
    """InternLM2's reward models are read at a token of their own, which follows the conversation."""
    eos: str = ""
    """Ends a plain text. TRL trains its reward models so."""

    def __post_init__(self) -> None:
        self.tokenizer.truncation_side = "left" if self.truncation == "left" else "right"

    @classmethod
    def for_classifier(cls, settings: ClassifierSettings, config: Any) -> "InputBuilder":
        tokenizer = transformers.AutoTokenizer.from_pretrained(settings.model, **settings.source)
        is_decoder = not tokenizer.cls_token or bool(tokenizer.chat_template and not tokenizer.sep_token)
        form = _usual_form(tokenizer, config, is_decoder) if settings.input == "auto" else settings.input
        if form == "chat" and not tokenizer.chat_template:
            raise ConfigError(f"{settings.model} has no chat template", "input")
        if settings.add_eos and not (form == "text" and tokenizer.eos_token):
            raise ConfigError("needs `input: text`, and a tokenizer that has an EOS token", "add_eos")
        check_max_length(settings.max_length, config)
        longest = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", None) or 1 << 20)
        truncation = settings.truncation
        if truncation == "auto":
            truncation = "left" if form in ("chat", "text") else "right"
        reads_last_token = is_decoder and not config.is_encoder_decoder
        return cls(
            tokenizer,
            form,
            settings.max_length or longest,
            truncation,
            ignored_ending=getattr(config, "pad_token_id", None) if reads_last_token else None,
            reward_token=getattr(config, "reward_token_id", None),
            eos=tokenizer.eos_token if settings.add_eos else "",
        )

    def from_sample(self, sample: Sample, scope: str) -> Encoded:
        graded = graded_turn(sample, scope)
        before = [] if self.form == "completion" else only_text(prompt_turns(sample), "prompt")
        if self.form == "chat":
            return self._chat([*before, *earlier_turns(sample), graded], repr(before))
        prompt = "\n".join(written_out(turn.text, turn.calls) for turn in before)
        text = written_out(graded.text, graded.calls) + self.eos
        if self.form == "pair" and not prompt:
            raise InvalidTask("this model scores a prompt and a completion, and the sample has no prompt")
        texts = {"pair": (prompt, text), "text": (prompt + text,), "completion": (text,)}[self.form]
        return self.from_texts(*texts, prompt=prompt)

    def from_texts(self, *texts: str, prompt: str | None = None) -> Encoded:
        batch = [[text] for text in texts]  # as lists, or an empty second text would be taken for none
        fields = self.tokenizer(*batch, return_attention_mask=False, verbose=False)
        length = len(fields["input_ids"][0])
        if length > self.max_length:
            fields = self.tokenizer(
                *batch, return_attention_mask=False, truncation=True, max_length=self.max_length
            )
        return self._finish({name: rows[0] for name, rows in fields.items()}, length, prompt)

    def _chat(self, turns: list[Turn], prompt: str) -> Encoded:
        ids = self._with_one_start_token(self._render(turns))
        ending = [] if self.reward_token is None else [self.reward_token]
        if ids[-1:] == ending:
            ids = ids[:-1]
        kept = self._truncate(ids, self.max_length - len(ending))
        return self._finish({"input_ids": kept + ending}, len(ids) + len(ending), prompt)

    def _render(self, turns: list[Turn]) -> str:
        def render(calls_as_text: bool) -> str:
            messages = [chat_message(turn, calls_as_text) for turn in turns]
            return str(self.tokenizer.apply_chat_template(messages, tokenize=False))

        # A template may have no form for calls, and drop them. Llama 3's refuses two in one turn.
        if "tool_calls" in self.tokenizer.get_chat_template():
            with suppress(TemplateError, TypeError):
                return render(calls_as_text=False)
        try:
            return render(calls_as_text=True)
        except (TemplateError, TypeError) as error:
            raise InvalidTask(f"the model's chat template cannot render this sample: {error}") from None

    def _with_one_start_token(self, rendered: str) -> list[int]:
        """The template's start token, or the tokenizer's if the template writes none."""
        bos = self.tokenizer.bos_token
        tokenizer_adds_bos = bos and self.tokenizer.encode("")[:1] == [self.tokenizer.bos_token_id]
        if tokenizer_adds_bos and not rendered.startswith(bos):
            rendered = bos + rendered
        return list(self.tokenizer.encode(rendered, add_special_tokens=False, verbose=False))

    def _truncate(self, ids: list[int], length: int) -> list[int]:
        if len(ids) <= length or self.truncation != "left":
            return ids[:length]
        start = [ids[0]] if ids[0] == self.tokenizer.bos_token_id else []
        return start + ids[-(length - len(start)) :]

    def _finish(self, fields: dict[str, list[int]], length: int, prompt: str | None) -> Encoded:
        ids = fields["input_ids"]
        if length > len(ids) and self.truncation == "error":
            raise RewardlineError(f"the input has {length} tokens, and max_length is {self.max_length}")
        details: dict[str, Any] = {"tokens": len(ids), "truncated": length - len(ids)}
        if not ids:
            return Encoded({"input_ids": [self.tokenizer.eos_token_id]}, details, prompt)
        end = len(ids)
        while end > 1 and ids[end - 1] == self.ignored_ending:
            end -= 1
        return Encoded({name: values[:end] for name, values in fields.items()}, details, prompt)


def check_max_length(max_length: int | None, config: Any) -> None:
    positions = getattr(config, "max_position_embeddings", None)
    if max_length and positions and max_length > positions:
        raise ConfigError(f"the model has only {positions} positions", "max_length")


def _usual_form(tokenizer: Any, config: Any, is_decoder: bool) -> str:
    if tokenizer.chat_template:
        return "chat"
    if is_decoder:
        return "text"
    return "pair" if config.num_labels == 1 else "completion"
