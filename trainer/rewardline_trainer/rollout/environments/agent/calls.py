"""An episode's calls to the policy, which form a tree, and the sequences that they are trained as."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rewardline.completion.reasoning import DEFAULT_REASONING
from rewardline.completion.turns import after_reasoning
from rewardline.sample import Message
from rewardline_trainer.generation.interface import Completion
from rewardline_trainer.rollout.environments.agent.apis.interface import Json, ModelReply
from rewardline_trainer.rollout.episode import TokenSequence
from rewardline_trainer.rollout.template import Rendered


class Content(NamedTuple):
    """A message without what agents change in passing: reasoning, ids, spacing and the spelling of JSON."""

    role: str
    text: str
    calls: list[tuple[str, Any]]

    @classmethod
    def of(cls, message: Message) -> "Content":
        text = message["content"]
        if message["role"] == "assistant":
            text = after_reasoning(text, DEFAULT_REASONING, opened=False)
        functions = [call["function"] for call in message.get("tool_calls", [])]
        return cls(message["role"], text.strip(), [(each["name"], each["arguments"]) for each in functions])


@dataclass(eq=False)
class Call:
    messages: list[Message]
    contents: list[Content]
    """One for each of `messages`."""
    tools: list[Json]
    parent: "Call | None"
    """The call whose tokens `prompt` starts with."""
    prompt: Rendered
    completion: Completion
    turn: Message
    """The reply as the service is to see it, reasoning included."""
    reply: ModelReply

    def is_extended_by(self, contents: Sequence[Content], tools: list[Json]) -> bool:
        """Whether a request holds this call's messages and then its reply."""
        size = len(self.contents)
        return (
            len(contents) > size
            and self.replied(contents[size])
            and contents[:size] == self.contents
            and _by_name(tools) == _by_name(self.tools)
        )

    def replied(self, content: Content) -> bool:
        """An agent may add the stop string to the reply's text, or keep only the reply's calls."""
        reply = self.reply
        if content.role != "assistant" or content.calls != [
            (call.name, call.arguments) for call in reply.calls
        ]:
            return False
        text = content.text.removesuffix((reply.stop or "").strip()).strip()
        return text == reply.text.strip() or bool(reply.calls and not text)

    @property
    def path(self) -> list["Call"]:
        """The calls that it extends, from the first, and then itself."""
        path = [self]
        while parent := path[-1].parent:
            path.append(parent)
        return path[::-1]


def final_call(calls: Sequence[Call], returned: str) -> Call:
    """The call that ends the conversation to be scored. `returned` is the text that the agent gave as its result.

    That is the call whose reply the agent returned, and otherwise the last. But in an agent that has tools,
    a lone question without them is a side call, such as for a title or a summary.
    """
    chosen = [call for call in calls if returned.strip() and call.reply.text.strip() == returned.strip()]
    if not chosen and any(call.tools for call in calls):
        chosen = [
            call for call in calls if call.tools or any(m["role"] == "assistant" for m in call.messages)
        ]
    return (chosen or calls)[-1]


def split_into_sequences(calls: Sequence[Call], final: Call) -> list[tuple[Call, TokenSequence]]:
    """Sequences in which each call is trained once, each with its last call. The last sequence is `final`'s."""
    trained: set[Call] = set()
    sequences = {}
    for last in (final, *reversed(calls)):
        if last not in trained:
            sequence = sequences[last] = TokenSequence()
            for call in last.path:
                if call not in trained:
                    sequence.add_turn(call.prompt.token_ids[len(sequence.token_ids) :], call.completion)
                    trained.add(call)
    return list(sequences.items())[::-1]


def conversation(last: Call, calls: Sequence[Call]) -> tuple[list[Message], list[Message]]:
    """The prompt and the completion that end with a call. The completion starts at the policy's first turn."""
    turns = {len(call.messages): call.turn for call in last.path}
    earlier = calls[: calls.index(last)]
    for index, content in enumerate(last.contents[: min(turns)]):
        # A rewritten history may keep turns of the policy's. A worked example that it copied is not one.
        for call in earlier:
            if call.replied(content) and content not in call.contents:
                turns[index] = call.turn
    messages = [
        _with_ids_of(message, turns[index]) if index in turns else message
        for index, message in enumerate(last.messages)
    ]
    return messages[: min(turns)], [*messages[min(turns) :], last.turn]


def _with_ids_of(sent: Message, turn: Message) -> Message:
    """The turn, with the ids by which the agent's results refer to its calls."""
    pairs = zip(turn.get("tool_calls", []), sent.get("tool_calls", []), strict=True)
    calls = [call | {"id": as_sent["id"]} for call, as_sent in pairs]
    return turn | {"tool_calls": calls} if calls else turn


def _by_name(tools: list[Json]) -> dict[str, Json]:
    return {tool["function"]["name"]: tool for tool in tools}
