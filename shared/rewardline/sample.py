"""A sample: one completion to score, with what its rewards need."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, WithJsonSchema

from rewardline.completion import messages
from rewardline.completion.chat_template import opened_mark
from rewardline.completion.episodes import read_episode
from rewardline.completion.marks import without_end_tokens
from rewardline.completion.messages import message_text as message_text
from rewardline.completion.messages import read_messages
from rewardline.completion.reasoning import DEFAULT_REASONING, Reasoning, find_pair, without_leading_space
from rewardline.completion.tools import Schemas, tool_schemas
from rewardline.completion.turns import Turn, after_reasoning, read_text
from rewardline.errors import InvalidTask


def _check_message(message: dict[str, Any]) -> dict[str, Any]:
    if message.get("role") is None and isinstance(message.get("type"), str) and message["type"] != "message":
        return message
    if not isinstance(message.get("role"), str):
        raise ValueError("a chat message needs a 'role', and any other item a 'type'")
    content = message.get("content")
    parts = isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text") or "", str) for part in content
    )
    if not (content is None or isinstance(content, str) or parts or message["role"] == "tool"):
        raise ValueError("a chat message's 'content' is text or a list of parts")
    return message


Message = Annotated[
    dict[str, Any],
    AfterValidator(_check_message),
    WithJsonSchema(
        {
            "type": "object",
            "anyOf": [{"required": ["role"]}, {"required": ["type"]}],
            "properties": {"role": {"type": "string"}, "type": {"type": "string"}},
        }
    ),
]


class Sample(BaseModel):
    """One completion to score, with whatever its rewards need."""

    __slots__ = ("_turns_read",)  # a slot, so that copies and pickles go without it

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    completion: str | list[Message]
    """Text, or an episode: chat messages, Responses items or Anthropic's content blocks."""
    prompt: str | list[Message] | None = None
    answer: Any = None
    """What a verifier checks against: a gold answer, tests, constraints."""
    id: str | int | None = None
    """Echoed in the result."""
    group: str | int | None = None
    """Ties together the completions of one prompt."""
    finish_reason: str | None = None
    """`length` if the last turn was cut off."""
    reasoning_opened: bool | None = Field(default=None, exclude_if=lambda value: value is None)
    """Whether the chat template opens the reasoning. Unless it is false, a turn that was cut off before any
    closing mark has no final text."""
    num_tokens: NonNegativeInt | None = None
    token_ids: list[int] | None = None
    info: dict[str, Any] = Field(default_factory=dict)
    """All other columns."""

    @property
    def text(self) -> str:
        """The whole of the graded turn as it was written, without its end-of-turn token."""
        if isinstance(self.completion, str):
            return without_end_tokens(self.completion)
        message = self._graded_messages()[0]
        return message.reasoning_block + without_end_tokens(message.text)

    @property
    def final_text(self) -> str:
        """What follows the reasoning in `text`, without tool results; empty if the reasoning never ends."""
        if isinstance(self.completion, str):
            return after_reasoning(self.completion, self._reasoning, self._starts_in_reasoning())
        message = self._graded_messages()[0]
        if message.reasoning:
            return without_leading_space(after_reasoning(message.text, self._reasoning, opened=False))
        return after_reasoning(message.text, self._reasoning, self._starts_in_reasoning(message))

    @property
    def turns(self) -> list[Turn]:
        """Each assistant turn, with its calls apart from its text. A completion that is text is one turn."""
        if isinstance(self.completion, str):
            return [self.last_turn]
        sources = (
            self.completion,
            len(self.completion),
            self._starts_in_reasoning(),
            self._opened,
            self.info.get("tools"),
        )
        read: tuple[Any, list[Turn]] | None = getattr(self, "_turns_read", None)
        if read is None or read[0] != sources:
            read = sources, [turn for turn in completion_turns(self) if turn.role == "assistant"]
            object.__setattr__(self, "_turns_read", read)
        return read[1]

    @property
    def last_turn(self) -> Turn:
        """The graded turn: the last that is not blank. Raises `InvalidTask` if there is none, or it holds media."""
        if isinstance(self.completion, str):
            return read_text(self.completion, self._schemas, self._reasoning, self._starts_in_reasoning())
        return read_episode(
            self._graded_messages(), self._schemas, self._reasoning, self._starts_in_reasoning
        )[0]

    def _graded_messages(self) -> list[messages.Message]:
        """The graded turn and what follows it."""
        assert isinstance(self.completion, list)
        ending = messages.from_last_turn(self.completion)
        if not ending:
            raise InvalidTask("the completion has no assistant turn")
        if ending[0].unreadable:
            raise InvalidTask(f"the graded turn holds a part that is not text: {ending[0].unreadable[0]}")
        return ending

    @property
    def _reasoning(self) -> Reasoning:
        return DEFAULT_REASONING

    @property
    def _opened(self) -> bool | None:
        """Whether the template opens the reasoning, by the sample, the config or the prompt. Any yes decides."""
        prompt, reasoning = self.prompt or "", self._reasoning
        if isinstance(prompt, list):
            prompt = message_text(prompt[-1]) if prompt[-1].get("role") == "assistant" else ""
        if self.reasoning_opened or reasoning.opened or opened_mark(prompt, reasoning):
            return True
        if False in (self.reasoning_opened, reasoning.opened) or prompt.rstrip().endswith(reasoning.closers):
            return False
        return None

    def _starts_in_reasoning(self, turn: messages.Message | None = None) -> bool:
        """Where the template is unknown, a turn that was cut off may be all reasoning, and is read as such."""
        if (opened := self._opened) is not None:
            return opened
        return self.finish_reason == "length" and (turn is None or turn.is_last_turn)

    @property
    def _schemas(self) -> Schemas:
        if (tools := self.info.get("tools")) is not None:
            with suppress(ValueError):  # a data set's `tools` column may mean something else
                return tool_schemas(tools)
        return {}


class _MarkedSample(Sample):
    reasoning: Reasoning = Field(exclude=True)

    @property
    def _reasoning(self) -> Reasoning:
        return self.reasoning


def with_reasoning(sample: Sample, reasoning: Reasoning) -> Sample:
    """The sample, read with these marks. That holds for its copies and pickles too, but not for its JSON."""
    if reasoning == sample._reasoning:
        return sample
    fields: dict[str, Any] = {**vars(sample), "reasoning": reasoning}
    return _MarkedSample.model_construct(sample.model_fields_set, **fields)


def closes_unopened_reasoning(sample: Sample) -> bool:
    """Whether the sample seems to need `reasoning: opened`, and does not have it."""
    if sample._opened is not None:
        return False
    try:
        text = sample.text
    except InvalidTask:
        return False
    pair = find_pair(text, sample._reasoning)
    return pair is not None and pair.opener not in text.partition(pair.closer)[0]


def may_be_all_reasoning(sample: Sample) -> bool:
    """Whether the final text is empty only because the turn was cut off under an unknown template."""
    if sample.finish_reason != "length" or sample._opened is not None or sample.final_text:
        return False
    return bool(sample.model_copy(update={"reasoning_opened": False}).final_text)


def prompt_turns(sample: Sample) -> list[Turn]:
    """Every message of the prompt. A prompt that is text is the user's."""
    if isinstance(sample.prompt, str):
        return [Turn(sample.prompt, sample.prompt, role="user")]
    return read_episode(
        read_messages(sample.prompt or []), sample._schemas, sample._reasoning, lambda _: False
    )


def completion_turns(sample: Sample) -> list[Turn]:
    """Every message of the completion: the assistant's turns, tool results and the user's replies."""
    if isinstance(sample.completion, str):
        return [sample.last_turn]
    episode = read_messages(sample.completion)
    return read_episode(episode, sample._schemas, sample._reasoning, sample._starts_in_reasoning)


def count_turns(sample: Sample) -> int:
    """`len(sample.turns)`, without reading any text."""
    if isinstance(sample.completion, str):
        return 1
    return sum(message.role == "assistant" for message in read_messages(sample.completion))


def turn_ends(items: list[dict[str, Any]]) -> list[int]:
    """For each assistant turn, the number of items up to the end of it and its calls' results."""
    ends: list[int] = []
    for message in read_messages(items):
        if message.role == "assistant":
            ends.append(message.end)
        elif message.role == "tool" and ends:
            ends[-1] = message.end
    return ends


def cut_after_turn(sample: Sample, index: int) -> Sample:
    """The sample as if the episode had ended with this assistant turn and its calls' results."""
    if isinstance(sample.completion, str) or index == len(ends := turn_ends(sample.completion)) - 1:
        return sample
    info = sample.info
    if isinstance(rewards := info.get("turn_rewards"), list) and len(rewards) == len(ends):
        info = info | {"turn_rewards": rewards[: index + 1], "total_reward": None}
    completion = sample.completion[: ends[index]]
    return sample.model_copy(update={"completion": completion, "finish_reason": None, "info": info})
