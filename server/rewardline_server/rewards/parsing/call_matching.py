"""Pairs the calls that an answer expects with those that were made."""

from collections import Counter, deque
from dataclasses import replace
from typing import Any

from rewardline.completion.calls import ToolCall
from rewardline_server.rewards.parsing.expected_calls import (
    AnyOf,
    Fields,
    accepted_texts,
    is_exact,
    matches,
    value_key,
)


def count_right(expected: list[Any], made: list[ToolCall], ordered: bool) -> int:
    """The most expected calls that can each be given a made call of their own."""
    if any(call.untyped for call in made):
        texts = {each for pattern in expected for each in _text_arguments(pattern)}
        made = [_with_expected_types(call, texts) for call in made]
    calls = [[call.name, call.arguments] for call in made]
    if ordered:
        return sum(map(matches, expected, calls))

    wanted = Counter(value_key(pattern) for pattern in expected if is_exact(pattern))
    left = []
    for call in calls:
        key = value_key(call)
        if wanted[key]:
            wanted[key] -= 1
        else:
            left.append(call)
    return len(calls) - len(left) + _largest_matching([each for each in expected if not is_exact(each)], left)


def _largest_matching(patterns: list[Any], calls: list[Any]) -> int:
    """First come, first served would let a pattern with many choices take the only call that fits another."""
    free = dict(enumerate(calls))
    pattern_of: dict[int, int] = {}
    for first in range(len(patterns)):
        # Breadth first, for a chain of patterns that can each give its call up to the one before.
        queue: deque[tuple[int, dict[int, int]]] = deque([(first, {})])
        seen = set()
        while queue and free:
            index, moves = queue.popleft()
            found = next((at for at, call in free.items() if matches(patterns[index], call)), None)
            if found is not None:
                del free[found]
                pattern_of |= moves | {found: index}
                break
            for at, holder in pattern_of.items():
                if at not in seen and matches(patterns[index], calls[at]):
                    seen.add(at)
                    queue.append((holder, moves | {at: index}))
    return len(pattern_of)


def _text_arguments(pattern: Any) -> list[tuple[str, str, str]]:
    """The tool, the argument and the text, for each string that a call's pattern accepts."""
    if isinstance(pattern, AnyOf):
        return [each for option in pattern.options for each in _text_arguments(option)]
    names, arguments = pattern
    values = arguments.values if isinstance(arguments, Fields) else arguments
    texts = [(key, text) for key, value in values.items() for text in accepted_texts(value)]
    return [(name, key, text) for name in accepted_texts(names) for key, text in texts]


def _with_expected_types(call: ToolCall, texts: set[tuple[str, str, str]]) -> ToolCall:
    """With no quotes and no schema, `2` is as much the string as the number."""
    strings = {key: text for key, text in call.untyped.items() if (call.name, key, text) in texts}
    return replace(call, arguments=call.arguments | strings)
