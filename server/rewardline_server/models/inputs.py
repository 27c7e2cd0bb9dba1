"""A sample as the tokens that a classifier was trained on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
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
from rewardline_server.models.windows import window_positions

Fields = dict[str, list[int]]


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
        reads_last_token = is_decoder and not config.is_encoder_decoder
        return cls(
            tokenizer,
            form,
            settings.max_length or longest,
            settings.truncation,
            ignored_ending=getattr(config, "pad_token_id", None) if reads_last_token else None,
            reward_token=getattr(config, "reward_token_id", None),
            eos=tokenizer.eos_token if settings.add_eos else "",
        )

    def from_sample(self, sample: Sample, scope: str) -> Encoded:
        graded = graded_turn(sample, scope)
        before = [] if self.form == "completion" else only_text(prompt_turns(sample), "prompt")
        if self.form == "chat":
            ids = self._chat_ids([*before, *earlier_turns(sample), graded])
            return self._fit(
                {"input_ids": ids},
                repr(before),
                frame=lambda: self._chat_ids([*before, Turn("", "")]),
                truncated=lambda: {"input_ids": self._truncate_chat(ids)},
            )
        prompt = "\n".join(written_out(turn.text, turn.calls) for turn in before)
        if self.form == "pair" and not prompt:
            raise InvalidTask("this model scores a prompt and a completion, and the sample has no prompt")
        return self.from_text(written_out(graded.text, graded.calls), prompt)

    def from_text(self, completion: str, prompt: str = "") -> Encoded:
        def tokenize(text: str, **options: Any) -> Fields:
            # As lists, or an empty second text would be taken for none.
            batch = ([prompt], [text]) if self.form == "pair" else ([prompt + text + self.eos],)
            fields = self.tokenizer(*batch, return_attention_mask=False, verbose=False, **options)
            return {name: rows[0] for name, rows in fields.items()}

        return self._fit(
            tokenize(completion),
            prompt,
            frame=lambda: tokenize("")["input_ids"],
            truncated=lambda: tokenize(completion, truncation=True, max_length=self.max_length),
        )

    def _fit(
        self, fields: Fields, prompt: str, frame: Callable[[], list[int]], truncated: Callable[[], Fields]
    ) -> Encoded:
        """Applies `truncation` to an input over `max_length`. `frame` gives its ids without the completion."""
        length = len(fields["input_ids"])
        if length <= self.max_length:
            return self._encoded(fields, prompt, tokens=length, truncated=0)
        if self.truncation == "error":
            raise RewardlineError(f"the input has {length} tokens, and max_length is {self.max_length}")
        if self.truncation != "auto":
            return self._encoded(
                truncated(), prompt, tokens=self.max_length, truncated=length - self.max_length
            )
        windows = window_positions(fields["input_ids"], frame(), self.max_length)
        read = len(set().union(*windows))
        first, *later = (
            self._encoded(
                {name: [values[at] for at in window] for name, values in fields.items()},
                prompt,
                tokens=read,
                truncated=length - read,
                windows=len(windows),
            )
            for window in windows
        )
        return replace(first, later_windows=later)

    def _chat_ids(self, turns: list[Turn]) -> list[int]:
        ids = self._with_one_start_token(self._render(turns))
        if self.reward_token is None or ids[-1:] == [self.reward_token]:
            return ids
        return [*ids, self.reward_token]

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

    def _truncate_chat(self, ids: list[int]) -> list[int]:
        if self.truncation == "left":
            start = [ids[0]] if ids[0] == self.tokenizer.bos_token_id else []
            return start + ids[len(start) - self.max_length :]
        ending = [] if self.reward_token is None else [self.reward_token]
        return ids[: self.max_length - len(ending)] + ending

    def _encoded(self, fields: Fields, prompt: str, **details: int) -> Encoded:
        ids = fields["input_ids"]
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
