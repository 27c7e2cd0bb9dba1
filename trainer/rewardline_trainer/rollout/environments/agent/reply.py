"""From sampled tokens to what an API returns: text, reasoning and calls."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rewardline.completion.calls import ToolCall
from rewardline.completion.reasoning import DEFAULT_REASONING, find_pair
from rewardline.completion.turns import after_reasoning, read_turn
from rewardline_trainer.generation.interface import Completion
from rewardline_trainer.rollout.environments.agent.apis.interface import Json


class Parts(NamedTuple):
    written: str
    """The turn as it was written, without the calls that are in `calls`."""
    reasoning: str
    text: str
    calls: list[ToolCall]
    malformed_calls: int


def read_parts(written: str, tools: list[Json]) -> Parts:
    """Calls stay in the text if no tools were offered, or if one of them cannot be read."""
    turn = read_turn(written, tools)
    malformed = sum(call.error is not None for call in turn.calls) if tools else 0
    reasoning = turn.text.rpartition(turn.final_text)[0] if turn.final_text else turn.text
    if pair := find_pair(reasoning, DEFAULT_REASONING):
        reasoning = reasoning.replace(pair.opener, "").replace(pair.closer, "").strip()
    else:
        reasoning = ""
    if tools and turn.calls and not malformed:
        return Parts(turn.text, reasoning, turn.final_text, turn.calls, 0)
    return Parts(written, reasoning, _visible(written), [], malformed)


def cut_at_stop(
    completion: Completion, stops: Sequence[str], decode: Callable[[Completion], str]
) -> tuple[Completion, str, str | None]:
    """The completion up to the token that ends the first stop string, its text before that string, and the string.

    A stop string in the reasoning does not count.
    """
    written = decode(completion)
    visible = _visible(written)
    start = max(written.rfind(visible), 0)
    found = [(at, stop) for stop in stops if stop and (at := written.find(stop, start)) >= 0]
    if not found:
        return completion, written, None
    at, stop = min(found)

    def first(count: int) -> Completion:
        return Completion(completion.token_ids[:count], completion.logprobs[:count], "length")

    counts = range(len(completion.token_ids))
    count = bisect_left(counts, True, key=lambda count: stop in decode(first(count))[at:])
    return first(count), written[:at], stop


def _visible(written: str) -> str:
    return after_reasoning(written, DEFAULT_REASONING, opened=False)
