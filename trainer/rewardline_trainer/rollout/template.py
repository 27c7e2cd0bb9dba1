"""The chat template: the tokens of a prompt, and those that stand between two turns.

An episode's tokens are only ever appended to. What the policy sampled is never rendered or encoded again, so
what follows a turn is found by rendering a stand-in for that turn, and taking the text after it.
"""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from jinja2 import TemplateError
from transformers import AutoTokenizer

from rewardline import ConfigError
from rewardline.completion.calls import ToolCall
from rewardline.completion.chat_template import opened_mark
from rewardline.internal.json_text import encode
from rewardline.internal.text import as_text
from rewardline.sample import Message
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.generation.interface import Completion
from rewardline_trainer.model.loading import load_stop_ids

TEMPLATE_ERRORS = (TemplateError, TypeError, ValueError)
MAX_TOKEN_CHARACTERS = 64
"""A generous bound on a token's length, by which a text is known to be too long without encoding it."""
_STAND_IN = "rewardlinestandin"
_REMEDY = "set `chat_template` to a file that does, such as examples/agent/template.jinja for a ChatML model"


class Rendered(NamedTuple):
    """Tokens that end where the policy starts to write."""

    token_ids: list[int]
    opening: str = ""
    """The mark, such as `<think>`, with which the template opens the reasoning. Rewards see it as the turn's."""


class ChatTemplate:
    def __init__(self, tokenizer: Any, stop_ids: frozenset[int], variables: dict[str, Any]) -> None:
        self.tokenizer, self.stop_ids, self._variables = tokenizer, stop_ids, variables
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special = _any_of([token for token in special if len(token) > 1])
        self._stops = _any_of([tokenizer.decode([token]) for token in stop_ids])

    @classmethod
    def load(cls, config: TrainConfig) -> "ChatTemplate":
        try:
            tokenizer: Any = AutoTokenizer.from_pretrained(config.model)
        except (OSError, ValueError) as error:
            raise ConfigError(f"{config.model!r} cannot be loaded: {error}", "model") from None
        if config.chat_template:
            try:
                with as_text(config.chat_template.open("rb")) as file:
                    tokenizer.chat_template = file.read()
            except (OSError, UnicodeError) as error:
                raise ConfigError(f"cannot be read: {error}", "chat_template") from None
        return cls(tokenizer, load_stop_ids(config.model, tokenizer), config.chat_template_kwargs)

    def prompt(self, messages: Sequence[Message], tools: list[dict[str, Any]] | None) -> Rendered:
        return self._encode(self._render(messages, tools))

    def between_turns(self, last_token: int, calls: Sequence[str], replies: Sequence[Message]) -> Rendered:
        """The tokens from a turn that ended in `last_token` and called these tools, up to the next turn."""
        # The stand-in for the turn has the first id, and some templates look a result's call up by it.
        replies = [
            each | {"tool_call_id": call_id(0)} if each["role"] == "tool" else each for each in replies
        ]
        turn = _stand_in(calls)
        alone = self._after_stand_in(turn, add_generation_prompt=False)
        text = self._after_stand_in([*turn, *replies])
        # Search only the text before the replies' content, which could itself hold a stop token.
        others = self._after_stand_in([*turn, *(reply | {"content": "\N{SNOWMAN}"} for reply in replies)])
        stop = self._stops.search(_common_start(text, others))
        if stop is None:
            return self._encode(text.removeprefix(_common_start(text, alone)) if calls else text)
        rendered = self._encode(text[stop.start() :])
        # Qwen's stop token closes the turn, whichever one was sampled. GLM's opens the next message.
        closes_the_turn = stop[0] in alone
        if last_token == rendered.token_ids[0] or (closes_the_turn and last_token in self.stop_ids):
            return Rendered(rendered.token_ids[1:], rendered.opening)
        return rendered

    def decode_turn(self, opening: str, completion: Completion) -> str:
        """The turn's text without its stop token. Other special tokens stay, as a model's `</think>` may be one."""
        ids = completion.token_ids[:-1] if completion.finish_reason == "stop" else completion.token_ids
        return opening + str(self.tokenizer.decode(ids))

    def as_plain_text(self, text: str, max_tokens: int) -> str:
        """A result, without its middle if it is too long, and with no special token that could forge a turn."""
        text = self.split_special_tokens(text.encode(errors="replace").decode())
        room = MAX_TOKEN_CHARACTERS * max_tokens
        is_cut = len(text) > 2 * room
        ids = self.tokenizer.encode(
            text[:room] + text[-room:] if is_cut else text, add_special_tokens=False, verbose=False
        )
        if is_cut or len(ids) > max_tokens:
            half = min(max_tokens - 8, len(ids)) // 2
            text = f"{self.tokenizer.decode(ids[:half])}\n[...]\n{self.tokenizer.decode(ids[-half:])}"
        return self.split_special_tokens(text)  # decoding writes one for an unknown character

    def split_special_tokens(self, text: str) -> str:
        """Put a space after the first character of each, so that it is tokenised as ordinary text."""
        return self._special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)

    def check_for_episodes(self, with_tools: bool) -> None:
        """Refuse a template that would hide a part of an episode from the policy."""
        if not self.tokenizer.chat_template:
            raise ConfigError(f"an environment needs a chat template; {_REMEDY}", "model")
        name, result = "rewardline_tool", "rewardline result"
        schema = {"name": name, "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
        reply = tool_message("call00000", name, result) if with_tools else {"role": "user", "content": result}
        try:
            question = [{"role": "user", "content": "a"}]
            if with_tools and name not in self._render(question, [{"type": "function", "function": schema}]):
                raise ConfigError(
                    f"the template does not show `tools` to the model; {_REMEDY}", "chat_template"
                )
            if result not in self._after_stand_in([*_stand_in([name] if with_tools else []), reply]):
                raise ValueError("it leaves out a reply")
        except TEMPLATE_ERRORS as error:
            raise ConfigError(
                f"the template does not render a whole episode ({error}); {_REMEDY}", "chat_template"
            ) from None

    def _render(
        self, messages: Sequence[Message], tools: Any = None, add_generation_prompt: bool = True
    ) -> str:
        variables = {"tools": tools} | self._variables
        text: str = self.tokenizer.apply_chat_template(
            list(messages), add_generation_prompt=add_generation_prompt, tokenize=False, **variables
        )
        return text

    def _after_stand_in(self, messages: Sequence[Message], add_generation_prompt: bool = True) -> str:
        _, found, after = self._render(messages, None, add_generation_prompt).partition(_STAND_IN)
        if not found:
            raise ValueError("it leaves out the assistant's turn or its calls")
        return after

    def _encode(self, text: str) -> Rendered:
        # The template has written any start token.
        token_ids = self.tokenizer.encode(text, add_special_tokens=False)
        return Rendered(token_ids, opened_mark(text))


def call_id(number: int) -> str:
    return f"call{number:05}"  # Mistral's templates want nine letters and digits


def listed_call(call: ToolCall) -> dict[str, Any]:
    """A call as an entry of a message's `tool_calls`."""
    function = {"name": call.name, "arguments": encode(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function}


def tool_message(call: str, name: str, content: str) -> Message:
    return {"role": "tool", "tool_call_id": call, "name": name, "content": content}


def _stand_in(calls: Sequence[str]) -> list[Message]:
    """A placeholder turn. Some templates allow only one call, and some print its name with the result."""
    turn: Message = {"role": "assistant", "content": "" if calls else _STAND_IN}
    if calls:
        function = {"name": calls[0], "arguments": {"a": _STAND_IN}}
        turn["tool_calls"] = [{"id": call_id(0), "type": "function", "function": function}]
    return [{"role": "user", "content": "a"}, turn]


def _common_start(first: str, second: str) -> str:
    return os.path.commonprefix([first, second])  # noqa: RUF071  (by character is what is wanted)


def _any_of(texts: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(filter(None, texts), key=len, reverse=True))) or "(?!)")
