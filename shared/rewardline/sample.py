"""A sample: one completion to score, with what its rewards need."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, WithJsonSchema

from rewardline.completion import messages
from rewardline.completion.calls import Schemas, tool_schemas
from rewardline.completion.episodes import read_episode
from rewardline.completion.marks import without_end_tokens
from rewardline.completion.messages import message_text as message_text
from rewardline.completion.messages import read_messages
from rewardline.completion.reasoning import DEFAULT_REASONING, Reasoning, find_pair, without_leading_space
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
    num_tokens: NonNegativeInt | None = None
    token_ids: list[int] | None = None
    info: dict[str, Any] = Field(default_factory=dict)
    """All other columns."""

    @property
    def text(self) -> str:
        """The whole of the last assistant turn as it was written, without its end-of-turn token."""
        if isinstance(self.completion, str):
            return without_end_tokens(self.completion)
        message = self._last_message()
        return message.reasoning_block + without_end_tokens(message.text)

    @property
    def final_text(self) -> str:
        """What follows the reasoning in `text`, without tool results; empty if the reasoning never ends."""
        if isinstance(self.completion, str):
            return after_reasoning(self.completion, self._reasoning, self._prompt_opens_reasoning)
        message = self._last_message()
        if message.reasoning:
            return without_leading_space(after_reasoning(message.text, self._reasoning, opened=False))
        return after_reasoning(message.text, self._reasoning, self._prompt_opens_reasoning)

    @property
    def turns(self) -> list[Turn]:
        """Each assistant turn, with its calls apart from its text. A completion that is text is one turn."""
        if isinstance(self.completion, str):
            return [self.last_turn]
        sources = (self.completion, len(self.completion), self.prompt, self.info.get("tools"))
        read: tuple[Any, list[Turn]] | None = getattr(self, "_turns_read", None)
        if read is None or read[0] != sources:
            read = sources, [turn for turn in completion_turns(self) if turn.role == "assistant"]
            object.__setattr__(self, "_turns_read", read)
        return read[1]

    @property
    def last_turn(self) -> Turn:
        """The graded turn. Raises `InvalidTask` if there is none, or if part of it is not text."""
        if isinstance(self.completion, str):
            return read_text(self.completion, self._schemas, self._reasoning, self._prompt_opens_reasoning)
        ending = self._last_messages()
        return read_episode(ending, self._schemas, self._reasoning, self._prompt_opens_reasoning)[0]

    def _last_message(self) -> messages.Message:
        return self._last_messages()[0]

    def _last_messages(self) -> list[messages.Message]:
        """The last assistant turn and what follows it."""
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
    def _prompt_opens_reasoning(self) -> bool:
        prompt, reasoning = self.prompt, self._reasoning
        if isinstance(prompt, list):
            prompt = message_text(prompt[-1]) if prompt and prompt[-1].get("role") == "assistant" else None
        return reasoning.opened or (prompt is not None and prompt.rstrip().endswith(reasoning.openers))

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
    if sample._prompt_opens_reasoning:
        return False
    try:
        text = sample.text
    except InvalidTask:
        return False
    pair = find_pair(text, sample._reasoning)
    return pair is not None and pair.opener not in text.partition(pair.closer)[0]


def prompt_turns(sample: Sample) -> list[Turn]:
    """Every message of the prompt. A prompt that is text is the user's."""
    if isinstance(sample.prompt, str):
        return [Turn(sample.prompt, sample.prompt, role="user")]
    return read_episode(read_messages(sample.prompt or []), sample._schemas, sample._reasoning, opened=False)


def completion_turns(sample: Sample) -> list[Turn]:
    """Every message of the completion: the assistant's turns, tool results and the user's replies."""
    if isinstance(sample.completion, str):
        return [sample.last_turn]
    episode = read_messages(sample.completion)
    return read_episode(episode, sample._schemas, sample._reasoning, sample._prompt_opens_reasoning)


def count_turns(sample: Sample) -> int:
    """`len(sample.turns)`, without reading any text."""
    if isinstance(sample.completion, str):
        return 1
    return sum(message.role == "assistant" for message in read_messages(sample.completion))


def cut_after_each_turn(sample: Sample) -> Iterator[Sample]:
    """For each assistant turn, the sample as if the episode had ended with it and its calls' results."""
    if isinstance(sample.completion, str):
        yield sample
        return
    ends: list[int] = []
    for message in read_messages(sample.completion):
        if message.role == "assistant":
            ends.append(message.end)
        elif message.role == "tool" and ends:
            ends[-1] = message.end
    for count, end in enumerate(ends[:-1], start=1):
        info = sample.info
        if isinstance(rewards := info.get("turn_rewards"), list) and len(rewards) == len(ends):
            info = info | {"turn_rewards": rewards[:count], "total_reward": None}
        yield sample.model_copy(
            update={"completion": sample.completion[:end], "finish_reason": None, "info": info}
        )
    if ends:
        yield sample
